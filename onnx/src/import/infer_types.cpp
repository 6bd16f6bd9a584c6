// Our tensors are wider than some of ONNX's types, so each value's own type is worked out from the graph.
#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> types) {
    return std::ranges::count(types, node.type) > 0;
}

/// Whether a result can lie outside the range of its operands' type.
bool can_overflow(const Node& node) {
    return is_one_of(
        node,
        {"Abs",       "Add",    "CumSum", "Div",      "Einsum",     "Gemm",      "MatMul",          "Mul",
         "Neg",       "Pow",    "PRelu",  "ReduceL1", "ReduceProd", "ReduceSum", "ReduceSumSquare", "ScatterElements",
         "ScatterND", "Shrink", "Sub",    "Sum"});
}

bool is_held_wider(ElementType type) {
    using enum ElementType;
    return std::ranges::count(std::array{int8, int16, int32, uint8, uint16, uint32, uint64}, type) > 0;
}

class TypeInference {
public:
    explicit TypeInference(Graph& graph) : graph_(graph) {}

    void visit(Block& block) {
        std::vector<Node> nodes;
        for (Node& node : block.nodes) {
            node.blocks.empty() ? type_outputs(node) : visit_blocks(node);
            nodes.push_back(std::move(node));
            if (can_overflow(nodes.back()) && is_held_wider(type_of(nodes.back().outputs[0]))) {
                nodes.push_back(wrap_result_of(nodes.back()));
            }
        }
        block.nodes = std::move(nodes);
    }

private:
    ElementType type_of(Slot slot) const { return slot == absent ? ElementType::unknown : graph_.variables[slot].type; }

    void set(Slot slot, ElementType type) {
        if (slot != absent && type_of(slot) == ElementType::unknown) {
            graph_.variables[slot].type = type;
        }
    }

    ElementType first_output_type(const Node& node) const {
        if (is_one_of(node, {"And", "Equal", "Greater", "GreaterOrEqual", "IsInf", "IsNaN", "Less", "LessOrEqual",
                             "Not", "Or", "Xor"})) {
            return ElementType::boolean;
        }
        if (is_one_of(node, {"ArgMax", "ArgMin", "NonZero", "SequenceLength", "Shape", "Size"})) {
            return ElementType::int64;
        }
        if (node.type == "QuantizeLinear") {
            const auto asked = static_cast<ElementType>(std::get<Index>(node.find("output_dtype")->value));
            return asked != ElementType::unknown ? asked
                   : node.input(2) != absent     ? type_of(node.input(2))
                                                 : ElementType::uint8;
        }
        const bool second =
            is_one_of(node, {"CastLike", "ConstantOfShape", "DequantizeLinear", "SequenceInsert", "Where"});
        return type_of(node.input(node.type == "OneHot" ? 2 : second ? 1 : 0));
    }

    /// Of later outputs, only Split's can be narrow integers.
    void type_outputs(const Node& node) {
        for (std::size_t i = 0; i < (node.type == "Split" ? node.outputs.size() : 1); ++i) {
            set(node.outputs[i], first_output_type(node));
        }
    }

    void visit_blocks(Node& node) {
        // A Loop's body returns its condition first.
        const std::size_t lead = node.type == "Loop" ? 1 : 0;
        const auto pass_on = [&](Slot from, Slot to) { set(to, type_of(from)); };
        for (Block& block : node.blocks) {
            if (lead > 0 && block.inputs.size() >= 2) {
                set(block.inputs[0], ElementType::int64);
                set(block.inputs[1], ElementType::boolean);
            }
            for_each_pair(node.inputs, 0, block.inputs, 0, pass_on);
            visit(block);
            for_each_pair(block.outputs, lead, node.outputs, 0, pass_on);
        }
    }

    /// Gives the node a new output, and returns the Cast from that to its old one.
    Node wrap_result_of(Node& node) {
        const Slot result = node.outputs[0];
        node.outputs[0] = graph_.add({graph_.variables[result].name});
        Node cast{
            "Cast", node.name, node.opset, {node.outputs[0]}, {result}, {{"to", static_cast<Index>(type_of(result))}}};
        cast.op = find_operator(cast.type);
        return cast;
    }

    Graph& graph_;
};

}  // namespace

void infer_types(Graph& graph) { TypeInference(graph).visit(graph.main); }

}  // namespace fluxnn::detail::onnx_import
