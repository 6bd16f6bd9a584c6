// Recurrent cells, and the layers that run them along (N, T, features). Equations and parameter names are PyTorch's.
#pragma once

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/dense.hpp>
#include <fluxnn/dropout.hpp>
#include <fluxnn/scan.hpp>

namespace fluxnn {

/// The options of the recurrent layers' and cells' constructors. A cell takes `bias` and the initialisers, and refuses
/// the options that only a layer can honour.
struct RecurrentOptions {
    std::int64_t layers = 1;     ///< how many levels, at most 4,096, each of which reads the outputs of the one below
    bool bidirectional = false;  ///< each level also runs backwards, which doubles its outputs
    double dropout = 0;          ///< the probability of dropout in training, on the outputs of every level but the last
    bool bias = true;            ///< whether each cell learns `bias_ih` and `bias_hh`, which start as zeros
    Init init_kernel = glorot_uniform;            ///< makes the first values of `weight_ih`
    Init init_recurrent_kernel = glorot_uniform;  ///< makes the first values of `weight_hh`
    Rng rng{};                                    ///< the dropout's generator; the default one unless given
};

/// The options of one call of a recurrent layer.
struct SequenceOptions {
    /// The steps of each sequence: int64 (N), each from 0 to T, or none for T. What follows a sequence's end changes
    /// nothing, its outputs there are 0, and its last state is that at its end.
    Tensor lengths{};
};

/// The parameters of a built-in recurrent cell, with its gates one after another on the first axis.
struct CellWeights {
    Tensor weight_ih;  ///< maps the input to the gates: (gates * out, in)
    Tensor weight_hh;  ///< maps the hidden state to the gates: (gates * out, out)
    Tensor bias_ih;    ///< added to the product with `weight_ih`: (gates * out), or none
    Tensor bias_hh;    ///< added to the product with `weight_hh`: (gates * out), or none
};

/// The base of RNNCell, LSTMCell, GRUCell and GRUv3Cell, which gives them their parameters and their call.
template <class Cell, class CellState = Tensor>
struct RecurrentCell : CellWeights {
    /// What one step hands to the next: the hidden state h or, for an LSTMCell, the pair (h, c).
    using State = CellState;

    /// Takes one step's input (N, in) and a state, and returns the output (N, out) and the next state. Each part of a
    /// state is (N, out), or (out) for the whole batch, or none for zeros.
    std::pair<Tensor, State> operator()(const Tensor& x, const State& state = {}) const;
    /// The constructor call that the cell prints as.
    std::string describe() const;

private:
    friend Cell;
    RecurrentCell(InOut size, std::int64_t gates, const RecurrentOptions& options);
};

/// One step of a plain recurrent network: `h = activation(weight_ih x + bias_ih + weight_hh h + bias_hh)`.
///
/// ```cpp
/// const RNNCell cell({4, 8}, relu);
/// const auto [y, h] = cell(randn({2, 4}));
/// const Tensor next = cell(randn({2, 4}), h).first;  // {2, 8}
/// ```
struct RNNCell : RecurrentCell<RNNCell> {
    /// Makes a cell with `{in, out}` features whose activation is `tanh`.
    explicit RNNCell(InOut size, const RecurrentOptions& options = {}) : RNNCell(size, tanh, options) {}
    /// Makes a cell with `{in, out}` features and the given activation.
    RNNCell(InOut size, Activation activation, const RecurrentOptions& options = {});
    FLUXNN_LAYER(RNNCell, weight_ih, weight_hh, bias_ih, bias_hh)

    Activation activation;  ///< the function that gives the next state from the sum of the products and biases
};

/// One step of long short-term memory. Its gates are input, forget, cell and output, and its state is (h, c).
///
/// ```cpp
/// const LSTMCell cell({4, 8});
/// const auto [y, state] = cell(randn({2, 4}));
/// const Tensor next = cell(randn({2, 4}), state).first;  // {2, 8}
/// ```
struct LSTMCell : RecurrentCell<LSTMCell, std::pair<Tensor, Tensor>> {
    /// Makes a cell with `{in, out}` features, whose weights have `4 out` rows.
    explicit LSTMCell(InOut size, const RecurrentOptions& options = {}) : RecurrentCell(size, 4, options) {}
    FLUXNN_LAYER(LSTMCell, weight_ih, weight_hh, bias_ih, bias_hh)
};

/// One step of the gated recurrent unit. Its gates are reset, update and candidate, and the reset gate scales `bias_hh`
/// too.
///
/// ```cpp
/// const GRUCell cell({4, 8});
/// const auto [y, h] = cell(randn({2, 4}));
/// const Tensor next = cell(randn({2, 4}), h).first;  // {2, 8}
/// ```
struct GRUCell : RecurrentCell<GRUCell> {
    /// Makes a cell with `{in, out}` features, whose weights have `3 out` rows.
    explicit GRUCell(InOut size, const RecurrentOptions& options = {}) : RecurrentCell(size, 3, options) {}
    FLUXNN_LAYER(GRUCell, weight_ih, weight_hh, bias_ih, bias_hh)
};

/// One step of the unit of Cho et al.'s third version, and of Keras with `reset_after=False`. It is a GRUCell whose
/// reset gate scales the state before the product with `weight_hh`.
///
/// ```cpp
/// const GRUv3Cell cell({4, 8});
/// const auto [y, h] = cell(randn({2, 4}));
/// const Tensor next = cell(randn({2, 4}), h).first;  // {2, 8}
/// ```
struct GRUv3Cell : RecurrentCell<GRUv3Cell> {
    /// Makes a cell with `{in, out}` features, whose weights have `3 out` rows.
    explicit GRUv3Cell(InOut size, const RecurrentOptions& options = {}) : RecurrentCell(size, 3, options) {}
    FLUXNN_LAYER(GRUv3Cell, weight_ih, weight_hh, bias_ih, bias_hh)
};

/// The base of RNN, LSTM, GRU, GRUv3 and Recurrence, which gives them their calls along axis 1. It calls the derived
/// type's `run`, which leaves the last state in `last`, unless that is null.
template <class Derived, class State>
struct SequenceLayer {
    /// Runs along axis 1 of (N, T, ...) from `state`, and returns every step's output. A state that is left out is
    /// zeros, or for a custom cell its `initialstates` or else none.
    Tensor operator()(const Tensor& x, const State& state = {}, const SequenceOptions& options = {}) const {
        return static_cast<const Derived&>(*this).run(x, state, options, nullptr);
    }
    /// Runs along axis 1 of (N, T, ...) from `state`, and returns every step's output and the state after the last
    /// step. A state that is left out is zeros, or for a custom cell its `initialstates` or else none.
    std::pair<Tensor, State> with_state(const Tensor& x, const State& state = {},
                                        const SequenceOptions& options = {}) const {
        State last{};
        Tensor outputs = static_cast<const Derived&>(*this).run(x, state, options, &last);
        return {std::move(outputs), std::move(last)};
    }

    // Templates, so that a bare {} is a state.

    /// Returns every step's output from the initial state, with options: `layer(x, {.lengths = n})`.
    template <class = void>
    Tensor operator()(const Tensor& x, const SequenceOptions& options) const {
        return (*this)(x, State{}, options);
    }
    /// Returns every step's output and the last state, from the initial state and with options such as `lengths`.
    template <class = void>
    std::pair<Tensor, State> with_state(const Tensor& x, const SequenceOptions& options) const {
        return with_state(x, State{}, options);
    }

private:
    friend Derived;
    SequenceLayer() = default;
};

/// Runs built-in cells along axis 1, one for each level and direction: the type behind RNN, LSTM, GRU and GRUv3. It
/// maps (N, T, in) to (N, T, out), or to (N, T, 2 out) if it is bidirectional. Its parameters have PyTorch's paths,
/// such as `weight_ih_l1_reverse`.
///
/// ```cpp
/// const LSTM tagger({4, 8}, {.layers = 2, .bidirectional = true});
/// const Tensor lengths = tensor<std::int64_t>({2}, {5, 3});
/// const auto [tags, state] = tagger.with_state(randn({2, 5, 4}), {.lengths = lengths});
/// const Tensor h = state.first;  // {4, 2, 8}
/// ```
template <class Cell>
struct RecurrentLayer
    : SequenceLayer<RecurrentLayer<Cell>, typename Cell::State> {  // NOLINT(readability-redundant-typename)
    /// The hidden state h or, for an LSTM, the pair (h, c). Each part of a state is (N, out), or (out) for the whole
    /// batch, or none for zeros. With several levels or directions, each part is (levels * directions, N, out), where
    /// N may be 1.
    using State = Cell::State;

    /// Makes a layer with `{in, out}` features. An RNN's activation is then `tanh`.
    explicit RecurrentLayer(InOut size, const RecurrentOptions& options = {}) : RecurrentLayer(options, size, tanh) {}
    /// Makes an RNN with `{in, out}` features and the given activation. The gated layers take none.
    template <std::same_as<RNNCell> = Cell>
    RecurrentLayer(InOut size, const Activation& activation, const RecurrentOptions& options = {})
        : RecurrentLayer(options, size, activation) {}

    /// The constructor call that the layer prints as.
    std::string describe() const;
    /// Shows `walker` the cells' parameters under PyTorch's names, such as `weight_ih_l0`, and then the dropout.
    void fluxnn_walk(Walker& walker);

    Cell cell;                       ///< the first level's forward cell
    std::vector<Cell> later_cells;   ///< the other cells, level by level, each forward cell before its backward one
    bool bidirectional;              ///< whether each level has a second cell that runs backwards
    std::optional<Dropout> dropout;  ///< the dropout between levels; empty if its probability is 0

private:
    friend SequenceLayer<RecurrentLayer, State>;

    RecurrentLayer(const RecurrentOptions& options, InOut size, const Activation& activation);
    Tensor run(const Tensor& x, const State& first, const SequenceOptions& options, State* last) const;
};

extern template struct RecurrentLayer<RNNCell>;
extern template struct RecurrentLayer<LSTMCell>;
extern template struct RecurrentLayer<GRUCell>;
extern template struct RecurrentLayer<GRUv3Cell>;

namespace detail {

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

/// A plain recurrent layer from (N, T, in) to (N, T, out), or to (N, T, 2 out) if it is bidirectional. Its parameters
/// have PyTorch's paths, such as `weight_ih_l1_reverse`. With several levels or directions, the state has a first axis
/// for them.
///
/// ```cpp
/// const RNN layer({4, 8}, relu);
/// const Tensor y = layer(randn({2, 5, 4}));  // {2, 5, 8}
/// ```
using RNN = RecurrentLayer<RNNCell>;
/// A long short-term memory layer from (N, T, in) to (N, T, out), or to (N, T, 2 out) if it is bidirectional. Its
/// parameters have PyTorch's paths, such as `weight_ih_l1_reverse`. Its state is (h, c); with several levels or
/// directions, each part has a first axis for them.
///
/// ```cpp
/// const LSTM layer({4, 8});
/// const auto [y, state] = layer.with_state(randn({2, 5, 4}));
/// const Tensor later = layer(randn({2, 3, 4}), state);  // {2, 3, 8}
/// ```
using LSTM = RecurrentLayer<LSTMCell>;
/// A layer of gated recurrent units from (N, T, in) to (N, T, out), or to (N, T, 2 out) if it is bidirectional. Its
/// parameters have PyTorch's paths, such as `weight_ih_l1_reverse`. With several levels or directions, the state has a
/// first axis for them.
///
/// ```cpp
/// const GRU tagger({4, 8}, {.layers = 2, .bidirectional = true});
/// const Tensor lengths = tensor<std::int64_t>({2}, {5, 3});
/// const Tensor tags = tagger(randn({2, 5, 4}), {.lengths = lengths});  // {2, 5, 16}
/// ```
using GRU = RecurrentLayer<GRUCell>;
/// A GRU whose reset gate scales the state before its product, as with Keras's `reset_after=False`. It maps (N, T, in)
/// to (N, T, out), or to (N, T, 2 out) if it is bidirectional. Its parameters have PyTorch's paths, such as
/// `weight_ih_l1_reverse`. With several levels or directions, the state has a first axis for them.
///
/// ```cpp
/// const GRUv3 layer({4, 8});
/// const Tensor y = layer(randn({2, 5, 4}));  // {2, 5, 8}
/// ```
using GRUv3 = RecurrentLayer<GRUv3Cell>;

/// Runs any cell along axis 1 of (N, T, ...), and is called as an LSTM is. The cell maps (input, state) to the pair
/// (output, next state). A state is a Tensor, or the cell's `State`: a pair, tuple or vector of tensors. If none is
/// given, the first step gets the cell's `initialstates(x)` for that step's input or, without such a member, "none". It
/// is a `scan`, so the cell must be a function of its arguments.
///
/// ```cpp
/// const Recurrence layer(LSTMCell({3, 4}));
/// const Tensor y = layer(randn({2, 5, 3}));  // {2, 5, 4}
/// ```
template <class Cell>
struct Recurrence : SequenceLayer<Recurrence<Cell>, typename detail::StateOf<Cell>::Type> {
    /// What one step hands to the next: the cell's `State`, or a Tensor if it declares none.
    using State = detail::StateOf<Cell>::Type;

    /// Makes a layer that runs `cell`, and shares its parameters.
    explicit Recurrence(Cell cell) : cell(std::move(cell)) {}

    FLUXNN_LAYER(Recurrence, cell)

    Cell cell;  ///< maps one step's input and a state to the output and the next state

private:
    friend SequenceLayer<Recurrence, State>;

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
