// The facts about an op that depend on its settings or its operands.
#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/storage.hpp>

namespace fluxnn::detail {
namespace {

template <class Test>
AxisSet result_axes_where(const OpCall& call, const Test& holds) {
    AxisSet axes;
    for (Index axis = 0; axis < call.result().rank(); ++axis) {
        axes = holds(axis) ? axes.with(axis) : axes;
    }
    return axes;
}

AxisSet all_result_axes(const OpCall& call) { return AxisSet::below(call.result().rank()); }

AxisSet windowed_axes(const OpCall& call, const Geometry& window) {
    return result_axes_where(call, [&](Index axis) { return axis >= 2 && !is_pointwise(window.axes[axis - 2]); });
}

/// Of multiplying `count` vectors by a matrix or a filter.
double product_flops(Index count, const Tensor& weight) {
    return 2.0 * static_cast<double>(count) * static_cast<double>(weight.size());
}

}  // namespace

namespace op {

AxisSet Matmul::mixed_axes(const OpCall& call) { return AxisSet::of({call.result().rank() - 1}); }
AxisSet Pool::mixed_axes(const OpCall& call) const { return windowed_axes(call, geometry.window); }
AxisSet PoolGradient::mixed_axes(const OpCall& call) const { return windowed_axes(call, geometry.window); }
AxisSet BatchNorm::mixed_axes(const OpCall& call) { return all_result_axes(call).without(1); }
AxisSet BatchNormGradient::mixed_axes(const OpCall& call) { return BatchNorm::mixed_axes(call); }
AxisSet Recur::mixed_axes(const OpCall& call) { return all_result_axes(call).without(0); }
AxisSet RecurGradient::mixed_axes(const OpCall& call) { return Recur::mixed_axes(call); }
AxisSet Attend::mixed_axes(const OpCall& call) {
    const AxisSet in_a_sample = all_result_axes(call).without(0);
    return call.inputs[keys].shape()[1] == call.inputs[queries].shape()[1] ? in_a_sample.without(1) : in_a_sample;
}
AxisSet AttendGradient::mixed_axes(const OpCall& call) { return Attend::mixed_axes(call); }
AxisSet SliceGradient::mixed_axes(const OpCall& /*call*/) const { return AxisSet::of({slice.axis}); }

AxisSet Convolve::mixed_axes(const OpCall& call) const {
    return pass == Pass::filter ? all_result_axes(call) : windowed_axes(call, geometry.window).with(1);
}

AxisSet PadConstant::mixed_axes(const OpCall& call) const {
    return result_axes_where(call, [&](Index axis) { return widths[2 * axis] != 0 || widths[2 * axis + 1] != 0; });
}

AxisSet Permute::mixed_axes(const OpCall& call) const {
    return result_axes_where(call, [&](Index axis) { return order[axis] != axis; });
}

/// All from the first whose length changes.
AxisSet Reshape::mixed_axes(const OpCall& call) {
    const Shape& shape = call.result().shape();
    const Index unchanged = std::ranges::mismatch(shape, call.inputs[0].shape()).in1 - shape.begin();
    return result_axes_where(call, [&](Index axis) { return axis >= unchanged; });
}

double Matmul::flops(const OpCall& call) { return product_flops(call.inputs[a].shape()[-1], call.result()); }

double Convolve::flops(const OpCall& call) const {
    return product_flops(call.inputs[image].shape()[0] * geometry.window.output_pixels(),
                         pass == Pass::filter ? call.result() : call.inputs[weight]);
}

double Recur::flops(const OpCall& call) {
    const Shape& shape = call.inputs[inputs].shape();
    return product_flops(shape[2], call.result());
}

double RecurGradient::flops(const OpCall& call) {
    return product_flops(call.inputs[weight].shape()[0], call.inputs[d_outputs]);
}

AxisSet WeightProduct::mixed_axes(const OpCall& call) const { return windowed_axes(call, window).with(1); }

double WeightProduct::flops(const OpCall& call) const {
    return product_flops(call.inputs[x].shape()[1] * window.taps(), call.result());
}

}  // namespace op

Tensor empty_heads(const Shape& shape, const Tensor& like) {
    return is_on_shapes(like)
               ? empty(shape, like.dtype(), like.device())
               : permuted_view(empty({shape[0], shape[2], shape[1], shape[3]}, like.dtype(), like.device()),
                               {0, 2, 1, 3});
}

Tensor with_plain_rows(const Tensor& x) {
    const bool are_plain =
        is_on_shapes(x) || x.size() == 0 || (x.strides()[3] == 1 && !x.data().storage->is_borrowed());
    return are_plain ? x : copy_of(x, x.dtype(), Layout::channels_first);
}

const op::Facts& facts_of(const Op& any) {
    return std::visit([]<class Kind>(const Kind&) -> const op::Facts& { return Kind::facts; }, any);
}

AxisSet OpCall::mixed_axes() const {
    using op::Mixes;
    return std::visit(
        [&]<class Kind>(const Kind& how) {
            if constexpr (Kind::facts.mixes == Mixes::axis) {
                return AxisSet().with(how.axis);
            } else if constexpr (Kind::facts.mixes == Mixes::axes) {
                return how.axes;
            } else if constexpr (Kind::facts.mixes == Mixes::computed) {
                return how.mixed_axes(*this);
            } else {
                return Kind::facts.mixes == Mixes::everything ? all_result_axes(*this) : AxisSet();
            }
        },
        op);
}

bool OpCall::can_fail() const {
    using op::Fails;
    return std::visit(
        []<class Kind>(const Kind& how) {
            if constexpr (Kind::facts.fails == Fails::unless_checked) {
                return !how.checked;
            } else {
                return Kind::facts.fails == Fails::maybe;
            }
        },
        op);
}

double OpCall::flops() const {
    return std::visit(
        [&](const auto& how) {
            if constexpr (requires { how.flops(*this); }) {
                return how.flops(*this);
            } else {
                return 0.0;
            }
        },
        op);
}

}  // namespace fluxnn::detail
