// Recurrent cells, and the layers that run them along (N, T, features). Equations and parameter names are PyTorch's.
#pragma once

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/dense.hpp>
#include <fluxnn/dropout.hpp>
#include <fluxnn/scan.hpp>

namespace fluxnn {

/// A cell takes `bias` and the initialisers, and refuses the options that only a layer can honour.
struct RecurrentOptions {
    std::int64_t layers = 1;     ///< levels, each of which reads the outputs of the one below
    bool bidirectional = false;  ///< each level also runs backwards, which doubles its outputs
    double dropout = 0;          ///< in training, on the outputs of every level but the last
    bool bias = true;
    Init init_kernel = glorot_uniform;            ///< for `weight_ih`
    Init init_recurrent_kernel = glorot_uniform;  ///< for `weight_hh`
    Rng rng{};                                    ///< for the dropout
};

struct SequenceOptions {
    /// int64 (N), each from 0 to T. What follows a sequence's end changes nothing, its outputs there are 0, and its
    /// last state is that at its end.
    Tensor lengths{};
};

namespace detail {

/// The parameters of a cell, with its gates one after another on the first axis.
struct Gates {
    Tensor weight_ih;  ///< (gates * out, in)
    Tensor weight_hh;  ///< (gates * out, out)
    Tensor bias_ih;
    Tensor bias_hh;
};

/// The calls of a built-in cell.
template <class Cell, class CellState = Tensor>
struct CellCalls : Gates {
    using State = CellState;

    std::pair<Tensor, State> operator()(const Tensor& x, const State& state = {}) const;
    std::string describe() const;

private:
    friend Cell;
    CellCalls(InOut size, std::int64_t gates, const RecurrentOptions& options);
};

}  // namespace detail

// A cell takes one step's input (N, in) and a state, and returns (output, next state). Each part of a state is
// (N, out), or (out) for the whole batch, or none for zeros.

/// h = activation(W x + b + U h + c).
struct RNNCell : detail::CellCalls<RNNCell> {
    explicit RNNCell(InOut size, const RecurrentOptions& options = {}) : RNNCell(size, tanh, options) {}
    RNNCell(InOut size, Activation activation, const RecurrentOptions& options = {});
    FLUXNN_LAYER(RNNCell, weight_ih, weight_hh, bias_ih, bias_hh)

    Activation activation;
};

/// Long short-term memory. Its gates are input, forget, cell and output, and its state is (h, c).
struct LSTMCell : detail::CellCalls<LSTMCell, std::pair<Tensor, Tensor>> {
    explicit LSTMCell(InOut size, const RecurrentOptions& options = {}) : CellCalls(size, 4, options) {}
    FLUXNN_LAYER(LSTMCell, weight_ih, weight_hh, bias_ih, bias_hh)
};

/// The gated recurrent unit. Its gates are reset, update and candidate, and the reset gate scales `bias_hh` too.
struct GRUCell : detail::CellCalls<GRUCell> {
    explicit GRUCell(InOut size, const RecurrentOptions& options = {}) : CellCalls(size, 3, options) {}
    FLUXNN_LAYER(GRUCell, weight_ih, weight_hh, bias_ih, bias_hh)
};

/// The unit of Cho et al.'s third version, and of Keras with `reset_after=False`. It is a GRUCell whose reset gate
/// scales the state before the product with `weight_hh`.
struct GRUv3Cell : detail::CellCalls<GRUv3Cell> {
    explicit GRUv3Cell(InOut size, const RecurrentOptions& options = {}) : CellCalls(size, 3, options) {}
    FLUXNN_LAYER(GRUv3Cell, weight_ih, weight_hh, bias_ih, bias_hh)
};

namespace detail {

/// The calls of a layer that runs along axis 1. Its `run` leaves the last state in `last`, unless that is null.
template <class Derived, class State>
struct SequenceCalls {
    /// Every step's output.
    Tensor operator()(const Tensor& x, const State& state = {}, const SequenceOptions& options = {}) const {
        return static_cast<const Derived&>(*this).run(x, state, options, nullptr);
    }
    /// The same, and the state after the last step.
    std::pair<Tensor, State> with_state(const Tensor& x, const State& state = {},
                                        const SequenceOptions& options = {}) const {
        State last{};
        Tensor outputs = static_cast<const Derived&>(*this).run(x, state, options, &last);
        return {std::move(outputs), std::move(last)};
    }

    // Templates, so that a bare {} is a state.
    template <class = void>
    Tensor operator()(const Tensor& x, const SequenceOptions& options) const {
        return (*this)(x, State{}, options);
    }
    template <class = void>
    std::pair<Tensor, State> with_state(const Tensor& x, const SequenceOptions& options) const {
        return with_state(x, State{}, options);
    }

private:
    friend Derived;
    SequenceCalls() = default;
};

/// Runs built-in cells along axis 1: one for each level and direction.
template <class Cell>
struct Recurrent : SequenceCalls<Recurrent<Cell>, typename Cell::State> {  // NOLINT(readability-redundant-typename)
    using State = Cell::State;

    explicit Recurrent(InOut size, const RecurrentOptions& options = {}) : Recurrent(options, size, tanh) {}
    template <std::same_as<RNNCell> = Cell>
    Recurrent(InOut size, const Activation& activation, const RecurrentOptions& options = {})
        : Recurrent(options, size, activation) {}

    std::string describe() const;
    void fluxnn_walk(Walker& walker);

    Cell cell;                      ///< the first level's, forwards
    std::vector<Cell> later_cells;  ///< level by level, each forward cell before its backward one
    bool bidirectional;
    std::optional<Dropout> dropout;

private:
    friend SequenceCalls<Recurrent, State>;

    Recurrent(const RecurrentOptions& options, InOut size, const Activation& activation);
    Tensor run(const Tensor& x, const State& first, const SequenceOptions& options, State* last) const;
};

extern template struct Recurrent<RNNCell>;
extern template struct Recurrent<LSTMCell>;
extern template struct Recurrent<GRUCell>;
extern template struct Recurrent<GRUv3Cell>;

/// What a Recurrence does. `initial_state` may be empty.
std::pair<Tensor, Flat> run_cell(const ScanStep& cell, const Tensor& x, const Tensor& lengths, Flat state,
                                 const std::function<Flat(const Tensor&)>& initial_state);

template <class Cell>
struct StateOf {
    using Type = Tensor;
};

template <class Cell>
    requires requires { typename Cell::State; }
struct StateOf<Cell> {
    using Type = Cell::State;
};

}  // namespace detail

/// Layers from (N, T, in) to (N, T, out), or to (N, T, 2 out) if they are bidirectional. Their parameters have
/// PyTorch's paths, such as `weight_ih_l1_reverse`. With several levels or directions, each part of a state has a first
/// axis for them.
///
///     const LSTM tagger({50, 64}, {.layers = 2, .bidirectional = true});
///     const Tensor tags = tagger(words, {.lengths = lengths});
///     const auto [same_tags, state] = tagger.with_state(words, {.lengths = lengths});
using RNN = detail::Recurrent<RNNCell>;
using LSTM = detail::Recurrent<LSTMCell>;
using GRU = detail::Recurrent<GRUCell>;
using GRUv3 = detail::Recurrent<GRUv3Cell>;

/// Runs any cell along axis 1 of (N, T, ...), and is called as an LSTM is. The cell maps (input, state) to the pair
/// (output, next state). A state is a Tensor, or the cell's `State`: a pair, tuple or vector of tensors. If none is
/// given, the first step gets the cell's `initialstates(x)` for that step's input or, without such a member, "none".
/// It is a `scan`, so the cell must be a function of its arguments.
///
///     const Recurrence layer(LSTMCell({3, 4}));
template <class Cell>
struct Recurrence : detail::SequenceCalls<Recurrence<Cell>, typename detail::StateOf<Cell>::Type> {
    using State = detail::StateOf<Cell>::Type;

    explicit Recurrence(Cell cell) : cell(std::move(cell)) {}

    FLUXNN_LAYER(Recurrence, cell)

    Cell cell;

private:
    friend detail::SequenceCalls<Recurrence, State>;

    Tensor run(const Tensor& x, const State& state, const SequenceOptions& options, State* last) const {
        using detail::Flat;
        const auto step = [&](const Flat& input, const Flat& before) {
            const auto [output, next] = cell(input.tensors[0], before.as<State>());
            return std::pair{Flat(output), Flat(State(next))};
        };
        std::function<Flat(const Tensor&)> initial_state;
        if constexpr (requires { State(cell.initialstates(x)); }) {
            initial_state = [&](const Tensor& input) { return Flat(State(cell.initialstates(input))); };
        }
        const auto [outputs, end] = detail::run_cell(step, x, options.lengths, Flat(state), initial_state);
        if (last != nullptr) {
            *last = end.template as<State>();
        }
        return outputs;
    }
};

}  // namespace fluxnn
