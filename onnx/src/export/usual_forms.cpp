// The functions that runtimes have one kernel for, written in the form that they know. What our own spelling of them
// leaves unread is dropped from the file.
#include <numbers>

#include "mappings.hpp"

namespace fluxnn::detail::onnx_export {
namespace {

/// The number that `x` is filled with, if that is the same at every length.
std::optional<double> number_in(const Site& at, const Tensor& x) {
    const Node* fill = at.match.made_by<op::Fill>(x);
    return fill != nullptr && x.size() == 1 && !at.graph.dynamic.number(*fill).varies()
               ? std::optional(fill->as<op::Fill>()->value.as<double>())
               : std::nullopt;
}

/// The other operand, if `y` is this op of one and of that number. Otherwise none.
Tensor operand_of(const Site& at, const Tensor& y, BinaryOp kind, double number) {
    const Node* node = at.match.made_by(op::Binary{kind}, y);
    return node != nullptr && number_in(at, node->inputs[1]) == number ? node->inputs[0] : Tensor();
}

/// r * (erfc(r * -sqrt(1/2)) * 0.5), with r = maximum(x, -40), becomes x * (erf(x / sqrt(2)) + 1) * 0.5.
Name gelu_form(const Site& at) {
    const Tensor& raised = at.node.inputs[0];
    const Node* erfc =
        at.match.made_by(op::Unary{UnaryOp::erfc}, operand_of(at, at.node.inputs[1], BinaryOp::multiply, 0.5));
    const Tensor x = operand_of(at, raised, BinaryOp::maximum, -40);
    if (erfc == nullptr || x.is_none() ||
        !is_same_view(operand_of(at, erfc->inputs[0], BinaryOp::multiply, -1 / std::numbers::sqrt2), raised)) {
        return "";
    }
    Writer& graph = at.graph;
    const Name erf = graph.add("Erf", {graph.add("Div", {at.name_of(x), at.number(std::numbers::sqrt2)})});
    return graph.add("Mul", {graph.add("Mul", {at.name_of(x), graph.add("Add", {erf, at.number(1)})}), at.number(0.5)});
}

/// (x - mean) * (1 / sqrt(variance + eps)) * weight, over the last axes, becomes a LayerNormalization.
Name layer_norm_form(const Site& at, const Node& scaled, const Name& bias) {
    const Matcher& match = at.match;
    const Node* standard = match.made_by(op::Binary{BinaryOp::multiply}, scaled.inputs[0]);
    const Node* centred = standard ? match.made_by(op::Binary{BinaryOp::subtract}, standard->inputs[0]) : nullptr;
    const Node* inverse = centred ? match.made_by(op::Binary{BinaryOp::divide}, standard->inputs[1]) : nullptr;
    const Node* root = inverse ? match.made_by(op::Unary{UnaryOp::sqrt}, inverse->inputs[1]) : nullptr;
    const Node* guarded = root ? match.made_by(op::Binary{BinaryOp::add}, root->inputs[0]) : nullptr;
    const Node* moments = guarded ? match.made_by<op::Evaluate>(guarded->inputs[0]) : nullptr;
    if (moments == nullptr || at.dtype != DType::float32) {
        return "";
    }
    const Tensor& x = moments->inputs[0];
    const Ints axes = moments->as<op::Evaluate>()->axes.list();
    const std::optional<double> eps = number_in(at, guarded->inputs[1]);
    const Lengths shape = at.graph.dynamic.shape(x);
    const bool is_it = eps && number_in(at, inverse->inputs[0]) == 1 && is_same_view(centred->inputs[0], x) &&
                       is_same_view(centred->inputs[1], moments->outputs[0]) &&
                       is_same_view(guarded->inputs[0], moments->outputs[1]) && !axes.empty() &&
                       axes[0] + axes.size() == x.rank() &&
                       at.graph.dynamic.shape(scaled.inputs[1]) == Lengths(shape.begin() + axes[0], shape.end());
    return is_it ? at.graph.add("LayerNormalization", {at.name_of(x), at.name_of(scaled.inputs[1]), bias},
                                {{"axis", axes[0] - x.rank()}, {"epsilon", *eps}})
                 : "";
}

/// The reshapes that make rows of a sequence for a Dense layer go, so that a runtime sees a MatMul and an Add.
Name linear_form(const Site& at) {
    const Node* product = at.match.made_by<op::Matmul>(at.node.inputs[0]);
    const Node* rows = product != nullptr ? at.match.made_by<op::Reshape>(product->inputs[0]) : nullptr;
    if (rows == nullptr || product->inputs[1].rank() != 2 || at.shape.size() < 3) {
        return "";
    }
    Lengths shape = at.graph.dynamic.shape(rows->inputs[0]);
    if (shape.empty() || shape.back() != at.graph.dynamic.shape(product->inputs[0]).back()) {
        return "";
    }
    shape.back() = at.graph.dynamic.shape(product->outputs[0]).back();
    if (shape != at.shape) {
        return "";
    }
    const op::Matmul& how = *product->as<op::Matmul>();
    const Name weight = at.name_of(product->inputs[1]);
    const Name y = at.graph.add(
        "MatMul", {at.name_of(rows->inputs[0]), how.b_is_weight ? at.graph.add("Transpose", {weight}) : weight});
    const Name bias = at.name_of(product->call().inputs[2]);
    return activated(at, how.relu, bias.empty() ? y : at.graph.add("Add", {y, bias}));
}

}  // namespace

Name usual_form(const Site& at) {
    if (at.node.op == Op(op::Binary{BinaryOp::multiply})) {
        const Name gelu = gelu_form(at);
        return gelu.empty() ? layer_norm_form(at, at.node, "") : gelu;
    }
    if (at.node.op == Op(op::Binary{BinaryOp::add})) {
        const Node* scaled = at.match.made_by(op::Binary{BinaryOp::multiply}, at.node.inputs[0]);
        const bool fits = scaled != nullptr && at.shape_of(1) == at.graph.dynamic.shape(scaled->inputs[1]);
        return fits ? layer_norm_form(at, *scaled, at.in[1]) : "";
    }
    return at.node.as<op::Reshape>() ? linear_form(at) : "";
}

}  // namespace fluxnn::detail::onnx_export
