// The last node of a pattern becomes the fused one. Those before it stay only if something else reads them.
#include <cmath>
#include <numbers>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

class Matcher {
public:
    explicit Matcher(const Graph& graph) : graph_(graph), makers_(graph.variables.size()) {}

    void visit(Node& node) {
        if (node.outputs.size() == 1) {
            makers_[node.outputs[0]] = &node;
        }
        for (const auto pattern : {&Matcher::standardise, &Matcher::affine, &Matcher::gelu, &Matcher::sigmoid,
                                   &Matcher::attention, &Matcher::product_of_bytes}) {
            if (std::optional<Fused> fused = (this->*pattern)(node)) {
                node.op = find_operator(fused->type);
                node.inputs = std::move(fused->inputs);
                node.attributes = std::move(fused->attributes);
                return;
            }
        }
    }

private:
    struct Fused {
        std::string_view type;
        std::vector<Slot> inputs;
        std::vector<Attribute> attributes;
    };

    const Node* made_by(Slot slot, std::string_view type) const {
        return slot != absent && makers_[slot] != nullptr && makers_[slot]->op->name == type ? makers_[slot] : nullptr;
    }

    /// An input of the node that made this value, if that node is of this type.
    Slot operand(Slot slot, std::string_view type, std::size_t i = 0) const {
        return made_by(slot, type) != nullptr ? makers_[slot]->input(i) : absent;
    }

    /// NaN unless it is a constant with one element, which cannot add an axis to a list.
    double number(Slot slot) const {
        const Tensor& x = slot == absent ? Tensor() : graph_.variables[slot].constant;
        return !x.is_none() && x.size() == 1 && x.rank() <= 1 ? x.item<double>() : std::nan("");
    }

    /// For a sum or a product with a number: the other operand, and the number.
    std::pair<Slot, Slot> beside_number(Slot slot, std::string_view type) const {
        const Slot a = operand(slot, type, 0);
        const Slot b = operand(slot, type, 1);
        return !std::isnan(number(b))   ? std::pair(a, b)
               : !std::isnan(number(a)) ? std::pair(b, a)
                                        : std::pair(absent, absent);
    }

    /// What was multiplied or divided by a number to give this value, and the factor.
    std::pair<Slot, double> unscaled(Slot slot) const {
        if (const double divisor = number(operand(slot, "Div", 1)); std::isnormal(divisor)) {
            return {operand(slot, "Div"), 1 / divisor};
        }
        const auto [x, factor] = beside_number(slot, "Mul");
        return std::isnormal(number(factor)) ? std::pair(x, number(factor)) : std::pair(slot, 1.0);
    }

    /// Empty unless this is a mean over constant axes that keeps them.
    Integers mean_axes(Slot slot) const {
        const Node* mean = made_by(slot, "ReduceMean");
        if (mean == nullptr || mean->get<Index>("keepdims") == 0) {
            return {};
        }
        if (mean->input(1) == absent) {
            return mean->get<Integers>("axes");
        }
        const Tensor& axes = graph_.variables[mean->input(1)].constant;
        return axes.is_none() || axes.size() > max_rank ? Integers() : axes.to_vector<Index>();
    }

    /// d / sqrt(mean(d^2) + epsilon), where d = x - mean(x).
    std::optional<Fused> standardise(const Node& node) const {
        if (node.op->name != "Div") {
            return {};
        }
        const Slot centred = node.inputs[0];
        const Slot x = operand(centred, "Sub", 0);
        const Slot centre = operand(centred, "Sub", 1);
        const auto [variance, epsilon] = beside_number(operand(node.inputs[1], "Sqrt"), "Add");
        const Slot squares = operand(variance, "ReduceMean");
        const bool is_square = (operand(squares, "Pow") == centred && number(operand(squares, "Pow", 1)) == 2) ||
                               (operand(squares, "Mul", 0) == centred && operand(squares, "Mul", 1) == centred);
        const Integers axes = mean_axes(centre);
        if (!is_square || axes.empty() || axes != mean_axes(variance) || operand(centre, "ReduceMean") != x) {
            return {};
        }
        return Fused{" Standardise", {x}, {{"axes", axes}, {"epsilon", number(epsilon)}}};
    }

    /// That, times one weight, and then plus another.
    std::optional<Fused> affine(const Node& node) const {
        const std::size_t inputs_before = node.op->name == "Mul" ? 1 : node.op->name == "Add" ? 2 : 0;
        for (std::size_t i = 0; i < 2 && inputs_before > 0; ++i) {
            const Node* norm = made_by(node.inputs[i], " Standardise");
            if (norm != nullptr && norm->inputs.size() == inputs_before &&
                graph_.variables[node.inputs[1 - i]].is_weight) {
                Fused fused{norm->op->name, norm->inputs, norm->attributes};
                fused.inputs.push_back(node.inputs[1 - i]);
                return fused;
            }
        }
        return {};
    }

    /// x (1 + erf(x / sqrt(2))) / 2, with its three factors in any order.
    std::optional<Fused> gelu(const Node& node) const {
        for (std::size_t i = 0; i < 2 && node.op->name == "Mul"; ++i) {
            const std::array factors{operand(node.inputs[i], "Mul", 0), operand(node.inputs[i], "Mul", 1),
                                     node.inputs[1 - i]};
            for (const Slot gate : factors) {
                const auto [error, one] = beside_number(gate, "Add");
                const auto [x, rate] = unscaled(operand(error, "Erf"));
                if (number(one) == 1 && std::abs(rate * std::numbers::sqrt2 - 1) < 2e-7 &&
                    std::ranges::count(factors, x) == 1 &&
                    std::ranges::any_of(factors, [&](Slot factor) { return number(factor) == 0.5; })) {
                    return Fused{"Gelu", {x}, {{"approximate", "none"}}};
                }
            }
        }
        return {};
    }

    /// 1 / (exp(-x) + 1), as export writes it. Spelled out, its derivative is NaN where the exponential overflows.
    std::optional<Fused> sigmoid(const Node& node) const {
        const auto [odds, one] = beside_number(node.op->name == "Reciprocal" ? node.inputs[0] : absent, "Add");
        const Slot x = operand(operand(odds, "Exp"), "Neg");
        return x != absent && number(one) == 1 ? std::optional(Fused{"Sigmoid", {x}, {}}) : std::nullopt;
    }

    std::optional<Fused> product_of_bytes(const Node& node) const {
        const bool gives_floats =
            node.op->name == "Cast" && node.get<Index>("to") == static_cast<Index>(ElementType::float32);
        const Node* product = made_by(gives_floats ? node.inputs[0] : absent, "MatMulInteger");
        return product != nullptr ? std::optional(Fused{" ProductOfBytes", product->inputs, {}}) : std::nullopt;
    }

    /// For the scores before their softmax: the queries, the keys, and for each a factor, which is absent or may turn
    /// out to be a number.
    std::optional<Fused> scaled_product(Slot slot) const {
        const auto [product, scale] = unscaled(slot);
        if (made_by(product, "MatMul") == nullptr) {
            return {};
        }
        Fused fused{" Attend", std::vector<Slot>(7, absent), {{"scale", scale}}};
        for (const std::size_t i : {0, 1}) {
            const Slot given = operand(product, "MatMul", i);
            fused.inputs[i] = made_by(given, "Mul") != nullptr ? operand(given, "Mul") : given;
            fused.inputs[3 + i] = operand(given, "Mul", 1);
        }
        return fused;
    }

    /// softmax(queries keys * scale + bias) values. A `Where` may hide scores in place of the bias.
    std::optional<Fused> attention(const Node& node) const {
        Slot scores = node.op->name == "MatMul" ? node.inputs[0] : absent;
        // PyTorch zeroes the rows that see no key, as our softmax does by itself.
        if (const Slot plain = operand(scores, "Where", 2);
            operand(operand(scores, "Where"), "IsNaN") == plain && number(operand(scores, "Where", 1)) == 0) {
            scores = plain;
        }
        const Node* softmax = made_by(scores, "Softmax");
        if (softmax == nullptr) {
            return {};
        }
        const Slot logits = softmax->inputs[0];
        const bool hides = number(operand(logits, "Where", 1)) == -infinity;
        const std::array<std::array<Slot, 3>, 4> forms{{
            {logits, absent, absent},
            {operand(logits, "Add", 0), operand(logits, "Add", 1), absent},
            {operand(logits, "Add", 1), operand(logits, "Add", 0), absent},
            {hides ? operand(logits, "Where", 2) : absent, absent, operand(logits, "Where")},
        }};
        for (const auto& [product, bias, hidden] : forms) {
            if (std::optional<Fused> fused = scaled_product(product)) {
                fused->inputs[2] = node.inputs[1];
                fused->inputs[5] = bias;
                fused->inputs[6] = hidden;
                if (softmax->find("axis") != nullptr) {
                    fused->attributes.push_back(*softmax->find("axis"));
                }
                return fused;
            }
        }
        return {};
    }

    const Graph& graph_;
    std::vector<const Node*> makers_;
};

}  // namespace

void fuse_patterns(Graph& graph) {
    Matcher matcher(graph);
    for_each_node(graph.main, [&](Node& node) { matcher.visit(node); });
}

}  // namespace fluxnn::detail::onnx_import
