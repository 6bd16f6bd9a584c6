#include <fluxnn/anomaly.hpp>
#include <fluxnn/internal/recurrence.hpp>
#include <fluxnn/recurrent.hpp>

#include "common.hpp"
#include "lengths.hpp"

namespace fluxnn {

using namespace detail;

namespace {

using HiddenAndCell = LSTMCell::State;

template <class Cell>
constexpr std::string_view layer_name = std::same_as<Cell, RNNCell>    ? "RNN"
                                        : std::same_as<Cell, LSTMCell> ? "LSTM"
                                        : std::same_as<Cell, GRUCell>  ? "GRU"
                                                                       : "GRUv3";

Index input_size(const CellWeights& cell) { return cell.weight_ih.shape()[1]; }
Index output_size(const CellWeights& cell) { return cell.weight_hh.shape()[1]; }

/// The memory is none, but for an LSTM.
HiddenAndCell parts_of(const Tensor& state) { return {state, {}}; }
HiddenAndCell parts_of(const HiddenAndCell& state) { return state; }

template <class Cell>
Cell::State state_from(const Tensor& hidden, const Tensor& memory) {
    return Flat(std::pair{hidden, memory}).as<typename Cell::State>();
}

void check_input(const CellWeights& cell, const Tensor& x, Index rank) {
    if (x.rank() != rank || x.shape()[-1] != input_size(cell)) {
        throw ShapeError("cell",
                         text("expected ", rank == 2 ? "(N, " : "(N, T, ", input_size(cell), "), got shape ", x.shape(),
                              x.rank() == rank - 1 ? ". For one observation use unsqueeze(x, 0)." : ""));
    }
    check_alike("cell", x, cell.weight_ih);
}

const char* hint_for(const Tensor& state) {
    return state.dtype() == DType::int64 ? ". Pass lengths as {.lengths = n}." : "";
}

/// The state as (N, out), whichever way it was given.
Tensor full_state(const CellWeights& cell, const Tensor& x, const Tensor& state) {
    const Shape shape{x.shape()[0], output_size(cell)};
    if (state.is_none()) {
        return zeros(shape, options_of(x));
    }
    if (state.shape() != shape && state.shape() != shape.from(1)) {
        throw ShapeError("cell", text("expected a state of shape ", shape, " or ", shape.from(1), ", got ",
                                      state.shape(), hint_for(state)));
    }
    check_alike("cell", x, state);
    return state.shape() == shape ? state : broadcast_to(state, shape);
}

HiddenAndCell full_state(const CellWeights& cell, const Tensor& x, const HiddenAndCell& state) {
    return {full_state(cell, x, state.first), full_state(cell, x, state.second)};
}

/// One cell's part of the state of a layer that has several. `states` is (cells, N, out).
Tensor share_of(const Tensor& state, Index cell, const Shape& states) {
    if (state.is_none()) {
        return state;
    }
    const Shape for_all{states[0], 1, states[2]};
    if (state.shape() != states && state.shape() != for_all) {
        throw ShapeError(
            "cell", text("expected a state of shape ", states, " or ", for_all,
                         ", whose first axis is for the levels and directions, got ", state.shape(), hint_for(state)));
    }
    const Tensor own = selectdim(state, 0, cell);
    return state.shape() == states ? own : squeeze(own, 0);
}

HiddenAndCell share_of(const HiddenAndCell& state, Index cell, const Shape& states) {
    return {share_of(state.first, cell, states), share_of(state.second, cell, states)};
}

Tensor stacked(const Tensors& states) { return stack(states); }

HiddenAndCell stacked(const std::vector<HiddenAndCell>& states) {
    return {stack(transformed(states, &HiddenAndCell::first)), stack(transformed(states, &HiddenAndCell::second))};
}

Tensor from_input(const CellWeights& cell, const Tensor& x) { return linear(x, cell.weight_ih, cell.bias_ih); }

/// None for a cell that no kernel knows.
std::optional<CellKind> kind_of(const RNNCell& cell) {
    return cell.activation.is(tanh)   ? CellKind::tanh
           : cell.activation.is(relu) ? std::optional(CellKind::relu)
                                      : std::nullopt;
}
std::optional<CellKind> kind_of(const LSTMCell& /*cell*/) { return CellKind::lstm; }
std::optional<CellKind> kind_of(const GRUCell& /*cell*/) { return CellKind::gru; }
std::optional<CellKind> kind_of(const GRUv3Cell& /*cell*/) { return std::nullopt; }

template <class Cell>
CellStep step_of(const Cell& cell) {
    return usual_step(kind_of(cell).value_or(CellKind::tanh), cell.weight_hh, cell.bias_hh);
}

CellStep step_of(const RNNCell& cell) {
    return [&cell](const Tensor& input, Tensor& h, Tensor& /*memory*/) {
        h = cell.activation(input + linear(h, cell.weight_hh, cell.bias_hh));
    };
}

CellStep step_of(const GRUv3Cell& cell) {
    return [&cell](const Tensor& input, Tensor& h, Tensor& /*memory*/) {
        const Index width = output_size(cell);
        const auto share = [&](const Tensor& state, Index begin, Index end) {
            const Tensor bias = cell.bias_hh.is_none() ? Tensor() : slice(cell.bias_hh, 0, begin, end);
            return slice(input, 1, begin, end) + linear(state, slice(cell.weight_hh, 0, begin, end), bias);
        };
        const Tensors gates = chunk(sigmoid(share(h, 0, 2 * width)), 2, 1);
        const Tensor candidate = tanh(share(gates[0] * h, 2 * width, to_end));
        h = candidate + gates[1] * (h - candidate);
    };
}

/// Every step's output. `state` becomes the last one, if that is wanted.
template <class Cell>
Tensor run_sequence(const Cell& cell, const Tensor& x, typename Cell::State& state, const Tensor& lengths, bool reverse,
                    bool wants_state) {
    const auto [hidden, memory] = parts_of(full_state(cell, x, state));
    const std::optional<CellKind> kind = kind_of(cell);
    // One product gives the input's share of the gates for all steps.
    const RecurrentOperands given{kind.value_or(CellKind::tanh),
                                  from_input(cell, x),
                                  cell.weight_hh,
                                  cell.bias_hh,
                                  hidden,
                                  memory,
                                  lengths,
                                  reverse};
    const Recurred result = kind ? recur(given, wants_state) : recur_in_steps(given, step_of(cell));
    state = state_from<Cell>(result.hidden, result.memory);
    return result.outputs;
}

/// The call up to its options.
template <class Cell>
Call call_of(const Cell& cell, std::string_view suffix) {
    Call call(text(layer_name<Cell>, suffix));
    call.list({input_size(cell), output_size(cell)});
    if constexpr (std::same_as<Cell, RNNCell>) {
        if (!cell.activation.is(tanh)) {
            call.argument(cell.activation.name());
        }
    }
    return call;
}

/// One of the cells of a layer with these options, which it checks.
template <class Cell>
Cell cell_of_layer(InOut size, const Activation& activation, const RecurrentOptions& options) {
    constexpr std::string_view name = layer_name<Cell>;
    check_sizes(name, {size.in, size.out});
    check_at_least(name, "layers", options.layers, 1);
    check_can_make(name, options.layers, "layers", 4096);
    check_fraction(name, "dropout", options.dropout);
    const RecurrentOptions own{.bias = options.bias,
                               .init_kernel = options.init_kernel,
                               .init_recurrent_kernel = options.init_recurrent_kernel};
    if constexpr (std::same_as<Cell, RNNCell>) {
        return Cell(size, activation, own);
    } else {
        return Cell(size, own);
    }
}

}  // namespace

std::pair<Tensor, Flat> detail::run_cell(const ScanStep& cell, const Tensor& x, const Tensor& given_lengths, Flat state,
                                         const std::function<Flat(const Tensor&)>& initial_state) {
    constexpr std::string_view name = "Recurrence";
    if (x.rank() < 2 || x.shape()[1] == 0) {
        throw ShapeError(name, text("expected (N, T, ...) with at least one step, got shape ", x.shape()));
    }
    const Tensor lengths = checked_lengths(name, "the lengths", given_lengths, x);
    const Tensor values = without_padding(x, lengths);
    if (initial_state && std::ranges::all_of(state.tensors, &Tensor::is_none)) {
        state = initial_state(selectdim(values, 1, 0));
    }
    return scan_within_lengths(cell, values, lengths, std::move(state), false);
}

template <class Cell, class State>
RecurrentCell<Cell, State>::RecurrentCell(InOut size, Index gates, const RecurrentOptions& options) {
    const std::string name = text(layer_name<Cell>, "Cell");
    check_sizes(name, {size.in, size.out});
    if (options.layers != 1 || options.bidirectional || options.dropout != 0) {
        throw ArgumentError(name, "a cell takes one step, so layers, bidirectional and dropout are for its layer");
    }
    const Index rows = element_count({gates, size.out});
    weight_ih = options.init_kernel({rows, size.in});
    weight_hh = options.init_recurrent_kernel({rows, size.out});
    check_alike(name, weight_ih, weight_hh);
    bias_ih = initial_bias(options.bias, rows, weight_ih);
    bias_hh = initial_bias(options.bias, rows, weight_ih);
}

template <class Cell, class State>
std::pair<Tensor, State> RecurrentCell<Cell, State>::operator()(const Tensor& x, const State& state) const {
    const Cell& cell = static_cast<const Cell&>(*this);
    return run_layer(cell, [&] {
        check_input(cell, x, 2);
        auto [h, c] = parts_of(full_state(cell, x, state));
        step_of(cell)(from_input(cell, x), h, c);
        return std::pair{h, state_from<Cell>(h, c)};
    });
}

template <class Cell, class State>
std::string RecurrentCell<Cell, State>::describe() const {
    return call_of(static_cast<const Cell&>(*this), "Cell").bias(bias_ih);
}

template struct RecurrentCell<RNNCell>;
template struct RecurrentCell<LSTMCell, HiddenAndCell>;
template struct RecurrentCell<GRUCell>;
template struct RecurrentCell<GRUv3Cell>;

RNNCell::RNNCell(InOut size, Activation activation, const RecurrentOptions& options)
    : RecurrentCell(size, 1, options), activation(std::move(activation)) {}

template <class Cell>
RecurrentLayer<Cell>::RecurrentLayer(const RecurrentOptions& options, InOut size, const Activation& activation)
    : cell(cell_of_layer<Cell>(size, activation, options)), bidirectional(options.bidirectional) {
    const Index directions = bidirectional ? 2 : 1;
    for (Index i = 1; i < options.layers * directions; ++i) {
        const Index in = i < directions ? size.in : directions * size.out;
        later_cells.push_back(cell_of_layer<Cell>({in, size.out}, activation, options));
    }
    if (options.dropout > 0) {
        dropout = Dropout(options.dropout, {.rng = options.rng});
    }
}

template <class Cell>
Tensor RecurrentLayer<Cell>::run(const Tensor& x, const State& first, const SequenceOptions& options,
                                 State* last) const {
    return run_layer(*this, [&] {
        check_input(cell, x, 3);
        const Index count = 1 + std::ssize(later_cells);
        if (bidirectional && count % 2 != 0) {
            throw ArgumentError("cell", text("two directions need an even number of cells, but there are ", count));
        }
        const Tensor lengths = checked_lengths("cell", "the lengths", options.lengths, x);
        // A NaN in the padding reaches no output, but it would reach the weights' gradients, or raise a false alarm.
        Tensor values = is_training() || DetectAnomaly::is_enabled() ? without_padding(x, lengths) : x;
        Tensor forwards;
        std::vector<State> states(memory_size(count));
        for (Index i = 0; i < count; ++i) {
            const Cell& own = i == 0 ? cell : later_cells[i - 1];
            const bool reverse = bidirectional && i % 2 == 1;
            if (dropout && i > 0 && !reverse) {
                values = (*dropout)(values);
            }
            states[i] = count == 1 ? first : share_of(first, i, {count, x.shape()[0], output_size(own)});
            const Tensor outputs = run_sequence(own, values, states[i], lengths, reverse, last != nullptr);
            if (reverse) {
                values = cat({forwards, outputs}, 2);
            } else {
                (bidirectional ? forwards : values) = outputs;
            }
        }
        if (last != nullptr) {
            *last = count == 1 ? states[0] : stacked(states);
        }
        return values;
    });
}

template <class Cell>
std::string RecurrentLayer<Cell>::describe() const {
    return call_of(cell, "")
        .option("layers", (1 + later_cells.size()) / (bidirectional ? 2 : 1), 1)
        .option("bidirectional", bidirectional, false)
        .option("dropout", dropout ? dropout->p : 0, 0)
        .bias(cell.bias_ih);
}

template <class Cell>
void RecurrentLayer<Cell>::fluxnn_walk(Walker& walker) {
    walker.layer(layer_info(*this, layer_name<Cell>));
    const std::size_t directions = bidirectional ? 2 : 1;
    for (std::size_t i = 0; i <= later_cells.size(); ++i) {
        Cell& own = i == 0 ? cell : later_cells[i - 1];
        const std::string suffix = "_l" + std::to_string(i / directions) + (i % directions == 1 ? "_reverse" : "");
        const auto walk = [&](std::string name, Tensor& value) { walk_child(walker, {name += suffix}, value); };
        walk("weight_ih", own.weight_ih);
        walk("weight_hh", own.weight_hh);
        walk("bias_ih", own.bias_ih);
        walk("bias_hh", own.bias_hh);
    }
    if (dropout) {
        walk_child(walker, {"dropout"}, *dropout);
    }
}

template struct RecurrentLayer<RNNCell>;
template struct RecurrentLayer<LSTMCell>;
template struct RecurrentLayer<GRUCell>;
template struct RecurrentLayer<GRUv3Cell>;

}  // namespace fluxnn
