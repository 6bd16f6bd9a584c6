#include "saving/weight_folding.hpp"

#include <fluxnn/internal/passes.hpp>

namespace fluxnn::detail {
namespace {

/// Where a value's channels are after a view, or -1 if they no longer have an axis of their own.
Index axis_after(const Node& view, Index axis) {
    if (const auto* permute = view.as<op::Permute>()) {
        return std::ranges::find(permute->order, axis) - permute->order.begin();
    }
    const Shape& from = view.inputs[0].shape();
    const Shape& to = view.outputs[0].shape();
    for (Index own = to.size() - 1; own >= 0; --own) {
        if (to[own] == from[axis] && element_count(to.from(own)) == element_count(from.from(axis))) {
            return own;
        }
    }
    return -1;
}

class WeightFolder {
public:
    WeightFolder(LabelledGraph& labelled, ConstantPool& pool)
        : labelled_(labelled), graph_(labelled.graph), pool_(pool), uses_(graph_.uses()) {
        for_each_present(graph_.outputs, [&](const Tensor& y) { uses_[buffer_of(y)].readers.push_back(-1); });
    }

    void run() {
        for (Node& head : graph_.nodes) {
            auto* product = std::get_if<op::Matmul>(&head.op);
            auto* convolve = std::get_if<op::Convolve>(&head.op);
            const bool is_forward = convolve != nullptr && convolve->pass == ConvPass::forward;
            if ((!is_forward && (product == nullptr || head.inputs[1].rank() != 2)) ||
                stable(head.outputs[0]) != nullptr) {
                continue;
            }
            is_forward ? take_in_padding(head, convolve->geometry.window) : void();
            head.inputs.resize(3);
            Known* weight = stable(head.inputs[1]);
            if (weight == nullptr || weight->source_bytes == 0) {
                continue;
            }
            if (product != nullptr && !std::exchange(product->b_is_weight, true)) {
                const Shape& shape = weight->like.shape();
                head.inputs[1] = add(op::Permute{{1, 0}}, {weight}, {shape[1], shape[0]});
            }
            if (head.inputs[2].is_none() || stable(head.inputs[2]) != nullptr) {
                take_in_followers(head, product != nullptr ? product->relu : convolve->relu);
            }
        }
    }

private:
    Known* stable(const Tensor& x) const {
        return pool_.is_stable(labelled_.known_of(x)) ? labelled_.known_of(x) : nullptr;
    }

    Tensor add(const Op& op, const std::vector<Known*>& inputs, const Shape& shape) {
        return labelled_.add(pool_.derived(op, inputs, shape));
    }

    void take_in_padding(Node& head, Geometry& window) const {
        const std::vector<std::int32_t>& writers = uses_[buffer_of(head.inputs[0])].writers;
        const auto* pad = writers.empty() ? nullptr : graph_.nodes[writers[0]].as<op::PadConstant>();
        if (pad == nullptr || pad->value.value.as<double>() != 0 || graph_.nodes[writers[0]].inputs[0].size() == 0 ||
            std::any_of(pad->widths.begin(), pad->widths.begin() + 4, std::identity())) {
            return;
        }
        head.inputs[0] = graph_.nodes[writers[0]].inputs[0];
        for (int i = 0; i < window.rank; ++i) {
            window.axes[i].before += pad->widths[4 + 2 * i];
            window.axes[i].after += pad->widths[5 + 2 * i];
        }
    }

    /// Each op that is taken in becomes a reshape that changes nothing.
    void take_in_followers(Node& head, bool& relu) {
        Tensor x = head.outputs[0];
        for (Index axis = 1; !relu && axis >= 0;) {
            const std::vector<std::int32_t>& readers = uses_[buffer_of(x)].readers;
            if (readers.size() != 1 || readers[0] < 0) {
                return;
            }
            Node& next = graph_.nodes[readers[0]];
            if (is_any_of<op::Reshape, op::Permute>(next.op)) {
                axis = axis_after(next, axis);
            } else if (relu = next.op == Op(op::Unary{UnaryOp::relu}); relu || take_in(head, next, x, axis)) {
                next = {next.name, op::Reshape{}, next.outputs, {x}};
            } else {
                return;
            }
            x = next.outputs[0];
        }
    }

    bool take_in(Node& head, const Node& next, const Tensor& x, Index axis) {
        const auto* binary = next.as<op::Binary>();
        if (binary == nullptr || !are_alike(next.outputs[0], x)) {
            return false;
        }
        const bool scales = binary->kind == BinaryOp::multiply || binary->kind == BinaryOp::divide;
        const bool commutes = binary->kind == BinaryOp::multiply || binary->kind == BinaryOp::add;
        const bool comes_first = is_same_view(next.inputs[0], x);
        Known* by = stable(next.inputs[comes_first ? 1 : 0]);
        const bool is_affine = commutes || (comes_first && (scales || binary->kind == BinaryOp::subtract));
        if (by == nullptr || !is_affine) {
            return false;
        }
        const Index count = by->like.size();
        const Index own_axis = axis - x.rank() + by->like.rank();
        if (count != 1 && (own_axis < 0 || by->like.shape()[own_axis] != count || count == 0)) {
            return false;
        }
        Known* weight = stable(head.inputs[1]);
        Known* bias = stable(head.inputs[2]);
        const Shape& shape = weight->like.shape();
        Known* vector = pool_.derived(op::Reshape{}, {by}, {count});
        if (scales) {
            Known* column = pool_.derived(op::Reshape{}, {by}, with_length(Ints::filled(shape.size(), 1), 0, count));
            weight = pool_.derived(*binary, {weight, column}, shape);
        } else if (bias == nullptr) {
            bias = pool_.zeros({shape[0]}, x.dtype());
        }
        bias = bias != nullptr ? pool_.derived(*binary, {bias, vector}, {shape[0]}) : nullptr;
        // Beyond this, a sum's terms could overflow where the sum does not, or be flushed to 0.
        constexpr double moderate = 0x1p40;
        const auto is_moderate = [&](Known* known) { return known == nullptr || known->sizes().second <= moderate; };
        if (!is_moderate(bias) ||
            (scales && (!is_moderate(by) || by->sizes().first < 1 / moderate || !is_moderate(weight)))) {
            return false;
        }
        head.inputs = {head.inputs[0], labelled_.add(weight), bias != nullptr ? labelled_.add(bias) : Tensor()};
        return true;
    }

    LabelledGraph& labelled_;
    Graph& graph_;
    ConstantPool& pool_;
    std::vector<Graph::Uses> uses_;  ///< an output has the reader -1
};

}  // namespace

void fold_into_weights(LabelledGraph& labelled, ConstantPool& pool) { WeightFolder(labelled, pool).run(); }

}  // namespace fluxnn::detail
