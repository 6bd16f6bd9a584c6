// One direction of a recurrent layer, as one RNN, GRU or LSTM node.
#include "mappings.hpp"

namespace fluxnn::detail::onnx_export {
namespace {

/// Our place for each gate, in ONNX's order.
Integers onnx_gates(CellKind cell) {
    return cell == CellKind::lstm ? Integers{0, 3, 1, 2} : cell == CellKind::gru ? Integers{1, 0, 2} : Integers{0};
}

/// The product that gave the input's share of the gates, which ONNX's node computes itself.
const Node& projection_for(const Site& at) {
    Tensor x = at.node.inputs[op::Recur::inputs];
    while (const Node* view = at.match.made_by<op::Reshape>(x)) {
        x = view->inputs[0];
    }
    const Node* product = at.match.made_by(op::Matmul{.b_is_weight = true}, x);
    if (product == nullptr) {
        refuse(at.node.name, " without an input weight has no ONNX mapping");
    }
    return *product;
}

bool is_zero(const Site& at, std::size_t input) {
    const Node* fill = at.match.made_by(op::Fill{0}, at.node.inputs[input]);
    return fill != nullptr && !at.graph.dynamic.number(*fill).varies();
}

}  // namespace

Name translate(const op::Recur& how, const Site& at) {
    Writer& graph = at.graph;
    const Integers gates = onnx_gates(how.cell);
    const Index rows = at.node.inputs[1].shape()[0];
    const Index width = at.node.inputs[1].shape()[1];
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
        return given(i).empty() || is_zero(at, i) ? Name() : graph.add("Unsqueeze", {at.in[i], graph.integers({0})});
    };

    const Node& projection = projection_for(at);
    const auto projected = [&](std::size_t i) { return at.name_of(projection.call().inputs[i]); };
    const Index features = projection.inputs[1].shape()[1];
    const Name x = graph.reshape(projected(0), {at.shape[0], at.shape[1], features});
    const Name lengths = given(op::Recur::lengths);
    const std::vector<Name> operands{
        graph.add("Transpose", {x}, {{"perm", Integers{1, 0, 2}}}),
        reordered(projected(1), {1, rows, features}),
        reordered(at.in[1], {1, rows, width}),
        graph.add("Concat", {bias(projected(2)), bias(given(2))}, {{"axis", 1}}),
        lengths.empty() ? Name() : graph.add("Cast", {lengths}, {{"to", Index{proto::TensorProto::INT32}}}),
        state(3),
        state(4)};
    Attributes attributes{{"hidden_size", width}, {"direction", how.reverse ? "reverse" : "forward"}};
    if (how.cell == CellKind::gru) {
        attributes.push_back({"linear_before_reset", 1});
    } else if (how.cell == CellKind::relu) {
        attributes.push_back({"activations", std::vector<std::string>{"Relu"}});
    }
    const char* type = how.cell == CellKind::lstm ? "LSTM" : how.cell == CellKind::gru ? "GRU" : "RNN";
    const auto results = graph.add(type, operands, attributes, std::vector<Name>(how.cell == CellKind::lstm ? 3 : 2));

    const Name outputs = graph.add("Squeeze", {results[0], graph.integers({1})});
    const Name y = graph.add("Transpose", {outputs}, {{"perm", Integers{1, 0, 2}}});
    for (std::size_t i = 1; i < results.size(); ++i) {
        Name last = graph.add("Squeeze", {results[i], graph.integers({0})});
        // An empty sequence keeps its first state, where ONNX Runtime gives zeros.
        if (!lengths.empty() && !is_zero(at, 2 + i)) {
            const Name column = graph.add("Unsqueeze", {lengths, graph.integers({1})});
            last = graph.add("Where", {graph.add("Equal", {column, graph.integers({0})}), at.in[2 + i], last});
        }
        at.define(at.node.call().outputs[i], last);
    }
    return y;
}

}  // namespace fluxnn::detail::onnx_export
