#include <fluxnn/internal/recurrence.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/recurrent.hpp>
#include <fluxnn/shapes.hpp>

#include "option_checks.hpp"

namespace fluxnn {

using namespace detail;

namespace {

using HiddenAndCell = LSTMCell::State;

template <class Cell>
constexpr std::string_view layer_name = std::same_as<Cell, RNNCell>    ? "RNN"
                                        : std::same_as<Cell, LSTMCell> ? "LSTM"
                                                                       : "GRU";

Index input_size(const Gates& cell) { return cell.weight_ih.shape()[1]; }
Index output_size(const Gates& cell) { return cell.weight_hh.shape()[1]; }

const Tensor& hidden(const Tensor& state) { return state; }
const Tensor& hidden(const HiddenAndCell& state) { return state.first; }

void check_input(const Gates& cell, const Tensor& x, Index rank) {
    if (x.rank() != rank || x.shape()[-1] != input_size(cell)) {
        throw ShapeError("cell",
                         text("expected ", rank == 2 ? "(N, " : "(N, T, ", input_size(cell), "), got shape ", x.shape(),
                              x.rank() == rank - 1 ? ". For one observation use unsqueeze(x, 0)." : ""));
    }
    check_alike("cell", x, cell.weight_ih);
}

/// The state as (N, out), whichever way it was given.
Tensor full_state(const Gates& cell, const Tensor& x, const Tensor& state) {
    const Shape shape{x.shape()[0], output_size(cell)};
    if (state.is_none()) {
        return zeros(shape, options_of(x));
    }
    if (state.shape() != shape && state.shape() != shape.from(1)) {
        throw ShapeError("cell",
                         text("expected a state of shape ", shape, " or ", shape.from(1), ", got ", state.shape()));
    }
    check_alike("cell", x, state);
    return state.shape() == shape ? state : broadcast_to(state, shape);
}

HiddenAndCell full_state(const Gates& cell, const Tensor& x, const HiddenAndCell& state) {
    return {full_state(cell, x, state.first), full_state(cell, x, state.second)};
}

using detail::has_data;
bool has_data(const HiddenAndCell& state) { return has_data(state.first) && has_data(state.second); }

Tensor from_input(const Gates& cell, const Tensor& x) { return linear(x, cell.weight_ih, cell.bias_ih); }
Tensor from_hidden(const Gates& cell, const Tensor& h) { return linear(h, cell.weight_hh, cell.bias_hh); }

// The next state, from the input's share of the gates.

Tensor advance(const RNNCell& cell, const Tensor& input, const Tensor& h) {
    return cell.activation(input + from_hidden(cell, h));
}

HiddenAndCell advance(const LSTMCell& cell, const Tensor& input, const HiddenAndCell& state) {
    const Tensors gates = chunk(input + from_hidden(cell, state.first), 4, 1);
    const Tensor c = sigmoid(gates[1]) * state.second + sigmoid(gates[0]) * tanh(gates[2]);
    return {sigmoid(gates[3]) * tanh(c), c};
}

Tensor advance(const GRUCell& cell, const Tensor& input, const Tensor& h) {
    const Tensors outer = chunk(input, 3, 1);
    const Tensors inner = chunk(from_hidden(cell, h), 3, 1);
    const Tensor candidate = tanh(outer[2] + sigmoid(outer[0] + inner[0]) * inner[2]);
    return candidate + sigmoid(outer[1] + inner[1]) * (h - candidate);
}

template <class Cell>
std::pair<Tensor, typename Cell::State> one_step(const Cell& cell, const Tensor& x, const typename Cell::State& state) {
    return run_layer(cell, [&] {
        check_input(cell, x, 2);
        const auto next = advance(cell, from_input(cell, x), full_state(cell, x, state));
        return std::pair{hidden(next), next};
    });
}

/// None for an activation that no kernel knows.
std::optional<CellKind> kind_of(const RNNCell& cell) {
    return cell.activation.is(tanh)   ? CellKind::tanh
           : cell.activation.is(relu) ? std::optional(CellKind::relu)
                                      : std::nullopt;
}
std::optional<CellKind> kind_of(const LSTMCell& /*cell*/) { return CellKind::lstm; }
std::optional<CellKind> kind_of(const GRUCell& /*cell*/) { return CellKind::gru; }

/// A cell's public members may have been replaced. If they do not fit, the composed steps say how.
bool fits_the_kernel(const Gates& cell, CellKind kind, const Tensor& inputs) {
    const Index gates = (kind == CellKind::lstm ? 4 : kind == CellKind::gru ? 3 : 1) * output_size(cell);
    const auto is = [&](const Tensor& x, const Shape& shape) {
        return x.shape() == shape && x.dtype() == inputs.dtype() &&
               (x.device() == inputs.device() || !has_data(inputs));
    };
    return can_recur(inputs) && inputs.shape()[2] == gates && is(cell.weight_hh, {gates, output_size(cell)}) &&
           (cell.bias_hh.is_none() || is(cell.bias_hh, {gates}));
}

/// Every step's output. The last state goes to `last`, unless that is null.
template <class Cell>
Tensor run_sequence(const Cell& cell, const Tensor& x, const typename Cell::State& first, typename Cell::State* last) {
    check_input(cell, x, 3);
    auto state = full_state(cell, x, first);
    const Tensor inputs = from_input(cell, x);  // one product serves all steps
    Tensor outputs;
    if (const auto kind = kind_of(cell);
        kind && (has_data(state) || !has_data(inputs)) && fits_the_kernel(cell, *kind, inputs)) {
        Recurrence recurrence{*kind, inputs, cell.weight_hh, cell.bias_hh, hidden(state)};
        if constexpr (std::same_as<Cell, LSTMCell>) {
            recurrence.memory = state.second;
        }
        const Recurred result = recur(recurrence, last != nullptr);
        outputs = result.outputs;
        if constexpr (std::same_as<Cell, LSTMCell>) {
            state = {result.hidden, result.memory};
        } else {
            state = result.hidden;
        }
    } else {
        Tensors steps;
        for (const Tensor& input : unstack(inputs, 1)) {
            state = advance(cell, input, state);
            steps.push_back(hidden(state));
        }
        outputs = steps.empty() ? zeros({x.shape()[0], 0, output_size(cell)}, options_of(x)) : stack(steps, 1);
    }
    if (last != nullptr) {
        *last = std::move(state);
    }
    return outputs;
}

template <class Cell>
std::string description(const Cell& cell, std::string_view suffix) {
    Call call(text(layer_name<Cell>, suffix));
    call.list({input_size(cell), output_size(cell)});
    if constexpr (std::same_as<Cell, RNNCell>) {
        if (!cell.activation.is(tanh)) {
            call.argument(cell.activation.name());
        }
    }
    return call.option("bias", !cell.bias_ih.is_none(), true);
}

}  // namespace

Gates::Gates(std::string_view name, InOut size, Index gates, const RecurrentOptions& options) {
    check_sizes(name, {size.in, size.out});
    const Index rows = element_count({gates, size.out});
    weight_ih = options.init_kernel({rows, size.in});
    weight_hh = options.init_recurrent_kernel({rows, size.out});
    check_alike(name, weight_ih, weight_hh);
    bias_ih = initial_bias(options.bias, rows, weight_ih);
    bias_hh = initial_bias(options.bias, rows, weight_ih);
}

RNNCell::RNNCell(InOut size, Activation activation, const RecurrentOptions& options)
    : Gates("RNNCell", size, 1, options), activation(std::move(activation)) {}

std::pair<Tensor, Tensor> RNNCell::operator()(const Tensor& x, const State& state) const {
    return one_step(*this, x, state);
}

std::pair<Tensor, HiddenAndCell> LSTMCell::operator()(const Tensor& x, const State& state) const {
    return one_step(*this, x, state);
}

std::pair<Tensor, Tensor> GRUCell::operator()(const Tensor& x, const State& state) const {
    return one_step(*this, x, state);
}

std::string RNNCell::describe() const { return description(*this, "Cell"); }
std::string LSTMCell::describe() const { return description(*this, "Cell"); }
std::string GRUCell::describe() const { return description(*this, "Cell"); }

template <class Cell>
Tensor Recurrent<Cell>::operator()(const Tensor& x, const State& state) const {
    return run_layer(*this, [&] { return run_sequence(cell, x, state, nullptr); });
}

template <class Cell>
auto Recurrent<Cell>::with_state(const Tensor& x, const State& state) const -> std::pair<Tensor, State> {
    State last;
    Tensor outputs = run_layer(*this, [&] { return run_sequence(cell, x, state, &last); });
    return {std::move(outputs), std::move(last)};
}

template <class Cell>
std::string Recurrent<Cell>::describe() const {
    return description(cell, "");
}

template <class Cell>
void Recurrent<Cell>::fluxnn_walk(Walker& walker) {
    walk_layer(walker, *this, layer_name<Cell>, "weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0", cell.weight_ih,
               cell.weight_hh, cell.bias_ih, cell.bias_hh);
}

template struct detail::Recurrent<RNNCell>;
template struct detail::Recurrent<LSTMCell>;
template struct detail::Recurrent<GRUCell>;

}  // namespace fluxnn
