// RNN, GRU and LSTM. The usual cells go to the recurrence op, and the others are composed step by step.
#include <fluxnn/activations.hpp>
#include <fluxnn/internal/recurrence.hpp>
#include <fluxnn/products.hpp>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

struct Squash {
    std::string_view name;
    Tensor (*apply)(In x, double alpha, double beta);
    int numbers = 0;  ///< how many of alpha and beta it takes
    double alpha = 1;
    double beta = 0;
};

constexpr std::array<Squash, 11> squashes{{
    {"sigmoid", [](In x, double, double) { return sigmoid(x); }},
    {"tanh", [](In x, double, double) { return tanh(x); }},
    {"relu", [](In x, double, double) { return relu(x); }},
    {"softsign", [](In x, double, double) { return softsign(x); }},
    {"softplus", [](In x, double, double) { return softplus(x); }},
    {"elu", [](In x, double alpha, double) { return elu(x, alpha); }, 1},
    {"leakyrelu", [](In x, double alpha, double) { return leakyrelu(x, alpha); }, 1, 0.01},
    {"thresholdedrelu", [](In x, double alpha, double) { return trelu(x, alpha); }, 1},
    {"affine", [](In x, double alpha, double beta) { return x * alpha + beta; }, 2},
    {"scaledtanh", [](In x, double alpha, double beta) { return tanh(x * beta) * alpha; }, 2, 1, 1},
    {"hardsigmoid", [](In x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }, 2, 0.2, 0.5},
}};

/// What differs between the three operators.
struct Cell {
    CellKind kind;
    Ints gates;  ///< ONNX's place for each gate, in our order
    Words activations;
};

/// Those of every direction, one after another.
std::vector<Squash> activations_of(At at, const Cell& cell, Index directions) {
    const auto names = at.list<Words>("activations");
    const std::size_t count = directions * cell.activations.size();
    require(names.empty() || names.size() >= count, "expected ", count, " activations, got ", names.size());
    const auto alphas = at.list<Floats>("activation_alpha");
    const auto betas = at.list<Floats>("activation_beta");
    std::vector<Squash> chosen;
    for (std::size_t i = 0, alpha = 0, beta = 0; i < count; ++i) {
        std::string name = names.empty() ? cell.activations[i % cell.activations.size()] : names[i];
        std::ranges::transform(name, name.begin(), [](char c) { return static_cast<char>(c | ' '); });
        const auto found = std::ranges::find(squashes, name, &Squash::name);
        require(found != squashes.end(), "the activation ", quote(name), " is not supported");
        Squash& squash = chosen.emplace_back(*found);
        squash.alpha = squash.numbers > 0 && alpha < alphas.size() ? alphas[alpha++] : squash.alpha;
        squash.beta = squash.numbers > 1 && beta < betas.size() ? betas[beta++] : squash.beta;
    }
    return chosen;
}

/// One direction of a node, with its gates in our order.
struct Direction {
    Tensor squash(std::size_t i, In x) const {
        const Squash& f = activations[i];
        return f.apply(at.has("clip") && i < 2 ? clamp(x, -at.number("clip"), at.number("clip")) : x, f.alpha, f.beta);
    }

    /// The next hidden state and memory, from the input's share of the gates.
    std::pair<Tensor, Tensor> step(In input, In hidden, In memory) const {
        const Tensor recurrent = linear(hidden, given.weight, given.bias);
        if (given.cell == CellKind::lstm) {
            const Tensors gates = chunk(input + recurrent, 4, 1);
            const auto gate = [&](Index i, Index peephole, In cell) {
                return squash(0, peepholes.empty() ? gates[i] : gates[i] + peepholes[peephole] * cell);
            };
            const Tensor admitted = gate(0, 0, memory);
            const Tensor kept = at.flag("input_forget") ? 1 - admitted : gate(1, 2, memory);
            const Tensor next = kept * memory + admitted * squash(1, gates[2]);
            return {gate(3, 1, next) * squash(2, next), next};
        }
        if (given.cell != CellKind::gru) {
            return {squash(0, input + recurrent), {}};
        }
        const Tensors outer = chunk(input, 3, 1);
        const Tensors inner = chunk(recurrent, 3, 1);
        const Tensor reset = squash(0, outer[0] + inner[0]);
        const Tensor share = at.flag("linear_before_reset")
                                 ? reset * inner[2]
                                 : chunk(linear(reset * hidden, given.weight, given.bias), 3, 1)[2];
        const Tensor candidate = squash(1, outer[2] + share);
        return {candidate + squash(0, outer[1] + inner[1]) * (hidden - candidate), {}};
    }

    Recurred run(const Cell& cell) {
        const bool is_relu = cell.kind == CellKind::tanh && activations[0].name == "relu";
        given.cell = is_relu ? CellKind::relu : cell.kind;
        if ((is_relu || std::ranges::equal(activations, cell.activations, {}, &Squash::name)) && !at.has("clip") &&
            peepholes.empty() && !at.flag("input_forget") &&
            (cell.kind != CellKind::gru || at.flag("linear_before_reset"))) {
            return recur(given, at.wants(1) || at.wants(2));
        }
        return recur_in_steps(given, [&](In input, Tensor& hidden, Tensor& memory) {
            std::tie(hidden, memory) = step(input, hidden, memory);
        });
    }

    const Site& at;
    RecurrentOperands given;
    std::span<const Squash> activations;
    Tensors peepholes;
};

Tensors recurrent(At at) {
    const Cell cell = at.node.type == "RNN"   ? Cell{CellKind::tanh, {0}, {"tanh"}}
                      : at.node.type == "GRU" ? Cell{CellKind::gru, {1, 0, 2}, {"sigmoid", "tanh"}}
                                              : Cell{CellKind::lstm, {0, 2, 3, 1}, {"sigmoid", "tanh", "tanh"}};
    const Index directions = at.word("direction") == "bidirectional" ? 2 : 1;
    const Index batch_axis = at.flag("layout") ? 0 : 1;
    require<ShapeError>(at.rank(0) == 3 && at.rank(2) == 3, "expected an input and weights with 3 axes");
    const Tensor x = permutedims(at[0], {batch_axis, 1 - batch_axis, 2});
    const Index batch = x.shape()[0];
    const Index width = at.has("hidden_size") ? at.integer("hidden_size") : at.shape(2)[2];
    const Index rows = element_count({cell.gates.size(), width});
    const Shape states = batch_axis == 0 ? Shape{batch, directions, width} : Shape{directions, batch, width};
    const std::array<std::pair<std::string_view, Shape>, 7> expected{{{"W", {directions, rows, x.shape()[2]}},
                                                                      {"R", {directions, rows, width}},
                                                                      {"B", {directions, 2 * rows}},
                                                                      {"sequence_lens", {batch}},
                                                                      {"initial_h", states},
                                                                      {"initial_c", states},
                                                                      {"P", {directions, 3 * width}}}};
    for (std::size_t i = 1; const auto& [name, shape] : expected) {
        check_shape("", name, at[i], shape);
        common_device("", x.device(), at[i]);
        if (at.has(i)) {
            check_dtype("", name, at[i], i == 4 ? DType::int64 : x.dtype());
        }
        ++i;
    }
    const auto in_our_order = [&](In gates) {
        const Tensors parts = chunk(gates, cell.gates.size());
        Tensors ordered;
        std::ranges::for_each(cell.gates, [&](Index place) { ordered.push_back(parts[place]); });
        return cat(ordered, 0);
    };
    const std::vector<Squash> activations = activations_of(at, cell, directions);
    std::array<Tensors, 3> results;
    for (Index direction = 0; direction < directions; ++direction) {
        const auto own = [&](std::size_t i) { return selectdim(at[i], 0, direction); };
        const auto bias = [&](Index half) { return at.has(3) ? in_our_order(chunk(own(3), 2)[half]) : Tensor(); };
        const auto state = [&](std::size_t i) {
            return at.has(i) ? selectdim(at[i], 1 - batch_axis, direction) : zeros({batch, width}, options_of(x));
        };
        Direction own_way{at,
                          {cell.kind, linear(x, in_our_order(own(1)), bias(0)), in_our_order(own(2)), bias(1), state(5),
                           cell.kind == CellKind::lstm ? state(6) : Tensor(), at[4],
                           direction == 1 || at.word("direction") == "reverse"},
                          std::span(activations).subspan(direction * cell.activations.size(), cell.activations.size()),
                          at.has(7) ? chunk(own(7), 3) : Tensors()};
        const Recurred result = own_way.run(cell);
        results[0].push_back(result.outputs);
        results[1].push_back(result.hidden);
        results[2].push_back(result.memory);
    }
    const auto stacked = [](const Tensors& parts, Index axis) {
        return parts[0].is_none() ? parts[0] : parts.size() == 1 ? unsqueeze(parts[0], axis) : stack(parts, axis);
    };
    const Tensor outputs = stacked(results[0], 2);
    return {batch_axis == 0 ? outputs : permutedims(outputs, {1, 2, 0, 3}), stacked(results[1], 1 - batch_axis),
            stacked(results[2], 1 - batch_axis)};
}

}  // namespace

Operators recurrent_operators() {
    constexpr std::string_view inputs = "data weight weight weight? data? data?";
    constexpr std::string_view attributes =
        "activation_alpha:floats activation_beta:floats activations:words clip:float hidden_size:int input_forget=0|1 "
        "direction=forward|reverse|bidirectional layout=0|1 linear_before_reset=0";
    return {
        {"RNN", inputs, attributes, recurrent},
        {"GRU", inputs, attributes, recurrent},
        {"LSTM", "data weight weight weight? data? data? data? weight?", attributes, recurrent},
    };
}

}  // namespace fluxnn::detail::onnx_import
