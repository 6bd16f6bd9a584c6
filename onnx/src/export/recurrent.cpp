// One direction of a recurrent layer, as one RNN, GRU or LSTM node.
#include "mappings.hpp"

namespace fluxnn::detail::onnx_export {
namespace {

/// Our place for each gate, in ONNX's order.
Integers onnx_gates(CellKind cell) {
    return cell == CellKind::lstm ? Integers{0, 3, 1, 2} : cell == CellKind::gru ? Integers{1, 0, 2} : Integers{0};
}

/// The product that gave the input's share of the gates, which ONNX's node computes itself.
const Instruction& projection_for(const Site& at) {
    const Instruction* source = &at.input(0);
    while (source->step.as<op::Reshape>() != nullptr) {
        source = &at.program.instructions[source->step.inputs[0]];
    }
    const auto* product = source->step.as<op::Matmul>();
    if (product == nullptr || !product->b_is_weight || product->relu) {
        refuse(at.self.step.name, " without an input weight has no ONNX mapping");
    }
    return *source;
}

bool is_zero(const Instruction& instruction) {
    const auto* fill = instruction.step.as<op::Fill>();
    return fill != nullptr && !instruction.number.varies() && fill->value.as<double>() == 0;
}

}  // namespace

Name translate(const op::Recur& how, const Site& at) {
    Graph& graph = at.graph;
    const Integers gates = onnx_gates(how.cell);
    const Index rows = at.input(1).step.shape[0];
    const Index width = at.input(1).step.shape[1];
    const auto given = [&](std::size_t i) { return i < at.in.size() ? at.in[i] : Name(); };
    // A runtime works these out once, and the file keeps our weights under their paths.
    const auto reordered = [&](const Name& x, const Lengths& shape) {
        const Name blocks = graph.add("Reshape", {x, graph.integers({std::ssize(gates), -1})});
        return graph.reshape(graph.add("Gather", {blocks, graph.integers(gates)}), shape);
    };
    const auto bias = [&](const Name& x) {
        return x.empty() ? graph.add("Expand", {at.number(0), graph.integers({1, rows})}) : reordered(x, {1, rows});
    };
    const auto state = [&](std::size_t i) {
        return given(i).empty() || is_zero(at.input(i)) ? Name()
                                                        : graph.add("Unsqueeze", {at.in[i], graph.integers({0})});
    };

    const Step& projection = projection_for(at).step;
    const auto projected = [&](std::size_t i) {
        return i < projection.inputs.size() && projection.inputs[i] != absent ? at.names[projection.inputs[i]] : Name();
    };
    const Index features = at.program.instructions[projection.inputs[1]].step.shape[1];
    const Name x = graph.reshape(projected(0), {at.self.shape[0], at.self.shape[1], features});
    Node node{how.cell == CellKind::lstm  ? "LSTM"
              : how.cell == CellKind::gru ? "GRU"
                                          : "RNN",
              {graph.add("Transpose", {x}, {{"perm", Integers{1, 0, 2}}}), reordered(projected(1), {1, rows, features}),
               reordered(at.in[1], {1, rows, width}),
               graph.add("Concat", {bias(projected(2)), bias(given(2))}, {{"axis", 1}}),
               given(5).empty() ? Name() : graph.add("Cast", {at.in[5]}, {{"to", onnx_int32}}), state(3), state(4)},
              {},
              {{"hidden_size", width}, {"direction", how.reverse ? "reverse" : "forward"}}};
    if (how.cell == CellKind::gru) {
        node.attributes.push_back({"linear_before_reset", 1});
    } else if (how.cell == CellKind::relu) {
        node.attributes.push_back({"activations", std::vector<std::string>{"Relu"}});
    }
    const std::vector<Name> results = graph.add(std::move(node), how.cell == CellKind::lstm ? 3 : 2);

    const Name outputs = graph.add("Squeeze", {results[0], graph.integers({1})});
    const Name y = graph.add("Transpose", {outputs}, {{"perm", Integers{1, 0, 2}}});
    for (std::size_t i = 1; i < results.size(); ++i) {
        Name last = graph.add("Squeeze", {results[i], graph.integers({0})});
        // An empty sequence keeps its first state, where ONNX Runtime gives zeros.
        if (!given(5).empty() && !is_zero(at.input(2 + i))) {
            const Name lengths = graph.add("Unsqueeze", {at.in[5], graph.integers({1})});
            last = graph.add("Where", {graph.add("Equal", {lengths, graph.integers({0})}), at.in[2 + i], last});
        }
        graph.further_results[y].push_back(last);
    }
    return y;
}

}  // namespace fluxnn::detail::onnx_export
