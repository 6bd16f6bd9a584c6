// Our tensors are wider than some of ONNX's types, so each value's own type is worked out from the graph.
#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> types) {
    return std::ranges::count(types, node.type) > 0;
}

/// Whether a result can lie outside the range of its operands' type.
bool can_overflow(const Node& node) {
    return is_one_of(node, {"Abs",
                            "Add",
                            "BitShift",
                            "BitwiseNot",
                            "CumSum",
                            "Div",
                            "Einsum",
                            "Gemm",
                            "MatMul",
                            "Mul",
                            "Neg",
                            "Pow",
                            "PRelu",
                            "ReduceL1",
                            "ReduceProd",
                            "ReduceSum",
                            "ReduceSumSquare",
                            "ScatterElements",
                            "ScatterND",
                            "Shrink",
                            "Sub",
                            "Sum"});
}

bool is_held_wider(ElementType type) {
    using enum ElementType;
    return std::ranges::count(std::array{int8, int16, int32, uint8, uint16, uint32, uint64}, type) > 0;
}

ElementType type_of(const Graph& graph, Slot slot) {
    return slot == absent ? ElementType::unknown : graph.variables[slot].type;
}

ElementType first_output_type(const Graph& graph, const Node& node) {
    if (is_one_of(node, {"And", "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual", "Not",
                         "Or", "Xor"})) {
        return ElementType::boolean;
    }
    if (is_one_of(node, {"ArgMax", "ArgMin", "NonZero", "SequenceLength", "Shape", "Size"})) {
        return ElementType::int64;
    }
    for (const std::string_view name : {"to", "dtype", "output_dtype"}) {
        const Attribute* given = node.find(name);
        if (const Index* asked = given != nullptr ? std::get_if<Index>(&given->value) : nullptr;
            asked != nullptr && *asked != 0) {
            return static_cast<ElementType>(*asked);
        }
    }
    if (is_one_of(node, {"QuantizeLinear", "DynamicQuantizeLinear"})) {
        return node.input(2) != absent ? type_of(graph, node.input(2)) : ElementType::uint8;
    }
    if (node.type == "MatMulInteger") {
        return ElementType::int32;
    }
    const bool second = is_one_of(node, {"CastLike", "ConstantOfShape", "DequantizeLinear", "SequenceInsert", "Where"});
    return type_of(graph, node.input(node.type == "OneHot" ? 2 : second ? 1 : 0));
}

void infer_block(Graph& graph, Block& block) {
    const auto set = [&](Slot slot, ElementType type) {
        if (slot != absent && type_of(graph, slot) == ElementType::unknown) {
            graph.variables[slot].type = type;
        }
    };
    const auto pass_on = [&](Slot from, Slot to) { set(to, type_of(graph, from)); };
    for (Node& node : std::exchange(block.nodes, {})) {
        // Of later outputs, only Split's and a zero point can be narrow integers.
        for (std::size_t i = 0; node.blocks.empty() && i < (node.type == "Split" ? node.outputs.size() : 1); ++i) {
            set(node.outputs[i], first_output_type(graph, node));
        }
        if (node.type == "DynamicQuantizeLinear" && node.outputs.size() == 3) {
            set(node.outputs[1], ElementType::float32);
            set(node.outputs[2], ElementType::uint8);
        }
        // A Loop's body returns its condition first.
        const std::size_t lead = node.type == "Loop" ? 1 : 0;
        for (Block& inner : node.blocks) {
            if (lead > 0 && inner.inputs.size() >= 2) {
                set(inner.inputs[0], ElementType::int64);
                set(inner.inputs[1], ElementType::boolean);
            }
            for_each_pair(node.inputs, 0, inner.inputs, 0, pass_on);
            infer_block(graph, inner);
            for_each_pair(inner.outputs, lead, node.outputs, 0, pass_on);
        }
        Node& kept = block.nodes.emplace_back(std::move(node));
        // The node gets a new output, from which a Cast makes its old one.
        if (const Slot result = kept.outputs[0]; can_overflow(kept) && is_held_wider(type_of(graph, result))) {
            kept.outputs[0] = graph.add({graph.variables[result].name});
            const Attribute to{"to", static_cast<Index>(type_of(graph, result))};
            block.nodes.push_back(
                {"Cast", kept.name, kept.opset, {kept.outputs[0]}, {result}, {to}, {}, find_operator("Cast")});
        }
    }
}

}  // namespace

void infer_types(Graph& graph) { infer_block(graph, graph.main); }

}  // namespace fluxnn::detail::onnx_import
