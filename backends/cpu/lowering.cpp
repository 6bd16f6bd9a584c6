// The ops that the CPU's tuned back end does as other ones.
#include <fluxnn/internal/backend.hpp>

#include <ranges>

#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu {
namespace {

/// A register tile's sums get only so long before they lose digits. A deeper product is a sum of shallower ones.
bool split_deep_product(const OpCall& call, const op::Matmul& how) {
    constexpr Index piece = 4096;
    const Tensor& y = call.outputs[0];
    const Index depth = call.inputs[op::Matmul::a].shape()[-1];
    if (depth <= 4 * piece) {
        return false;
    }
    const Tensor b = right_factor(how, call);
    const Index rows = y.shape()[-2];
    const Index columns = y.shape()[-1];
    // The pieces' results take no more memory than the larger operand.
    const Index length = std::max(piece, 4 * std::min(rows, columns));
    const Index whole = depth / length;
    for (Index batch = 0; batch < (y.rank() == 3 ? y.shape()[0] : 1); ++batch) {
        const Tensor parts = empty({ceil_div(depth, length), rows, columns}, y.dtype(), y.device());
        const auto multiply = [&](Index first, Index count, Index part_depth) {
            const auto pieces_of = [&](const Tensor& x, Shape shape, Index axis) {
                shape[axis] = part_depth;
                const Index step = length * x.strides()[axis];
                return strided_view(x, shape, {step, x.strides()[-2], x.strides()[-1]},
                                    first * step + (x.rank() == 3 ? batch * x.strides()[0] : 0));
            };
            emit(call.name, op::Matmul{}, sliced_view(parts, 0, first, count),
                 {pieces_of(call.inputs[op::Matmul::a], {count, rows, 0}, -1), pieces_of(b, {count, 0, columns}, -2)});
        };
        multiply(0, whole, length);
        multiply(whole, parts.shape()[0] - whole, depth - whole * length);
        emit(call.name, op::Reduce{ReduceOp::sum, AxisSet::of({0})}, y.rank() == 3 ? sliced_view(y, 0, batch, 1) : y,
             parts);
    }
    if (!call.inputs[op::Matmul::bias].is_none()) {
        emit(call.name, op::Binary{BinaryOp::add}, y, {y, call.inputs[op::Matmul::bias]});
    }
    if (how.relu) {
        emit(call.name, op::Unary{UnaryOp::relu}, y, y);
    }
    return true;
}

/// These kernels load whole vectors, which may run past the end of the inputs from `first` on. Borrowed memory has no
/// slack for that, and is copied.
bool copy_borrowed(const OpCall& call, std::size_t first) {
    const auto is_borrowed = [](const Tensor& x) { return !x.is_none() && x.data().storage->is_borrowed(); };
    if (std::ranges::none_of(call.inputs | std::views::drop(first), is_borrowed)) {
        return false;
    }
    std::vector<Tensor> inputs(call.inputs.begin(), call.inputs.end());
    for (std::size_t i = first; i < inputs.size(); ++i) {
        if (is_borrowed(inputs[i])) {
            const bool repeats_first = i > 0 && first == 0 && inputs[i].id() == call.inputs[0].id();
            inputs[i] = repeats_first ? inputs[0] : copy_of(inputs[i], inputs[i].dtype(), inputs[i].layout());
        }
    }
    emit(call.name, call.op, call.outputs, inputs);
    return true;
}

/// A convolution that sums nothing, from one pixel of one channel, can join a fused formula as the product that it is.
bool multiply_instead(const OpCall& call, const op::Convolve& how) {
    const Tensor& y = call.outputs[0];
    if (how.pass != ConvPass::forward || call.inputs[op::Convolve::image].shape()[1] != 1 ||
        !call.inputs[op::Convolve::bias].is_none() || how.relu ||
        !std::ranges::all_of(how.geometry.window.axes, is_pointwise)) {
        return false;
    }
    Shape factors = Ints::filled(y.rank(), 1);
    factors[1] = y.shape()[1];
    emit(call.name, op::Binary{BinaryOp::multiply}, y,
         {call.inputs[op::Convolve::image], reshaped(call.inputs[op::Convolve::weight], factors)});
    return true;
}

/// Register tiles have a vector of output channels, which a few would leave nearly empty. At stride 1, such a
/// convolution is the adjoint of one with many, whose kernel is this one's turned round.
bool take_adjoint(const OpCall& call, const op::Convolve& how) {
    const bool of_filter = how.pass == ConvPass::filter;
    const Tensor& x = call.inputs[op::Convolve::image];
    const Tensor& weight = of_filter ? call.outputs[0] : call.inputs[op::Convolve::weight];
    const Index outputs = weight.shape()[0];
    constexpr Index least_samples = 8;  // for the forward pass to go by col2im
    if (how.pass == ConvPass::data || how.geometry.groups > 1 || outputs > 4 || weight.shape()[1] < 4 * outputs ||
        (!of_filter && (x.shape()[0] < least_samples || how.geometry.window.taps() == 1))) {
        return false;
    }
    op::Convolve adjoint{of_filter ? ConvPass::filter : ConvPass::data, how.geometry, how.relu};
    for (AxisGeometry& axis : adjoint.geometry.window.axes) {
        if (axis.stride != 1 || std::max(axis.before, axis.after) >= axis.span() ||
            std::min(axis.before, axis.after) < 0 ||
            axis.output != axis.input + axis.before + axis.after - axis.span() + 1) {
            return false;
        }
        axis = {axis.output,
                axis.input,
                axis.kernel,
                1,
                axis.dilation,
                axis.span() - 1 - axis.before,
                axis.span() - 1 - axis.after};
    }
    const auto turned = [](Tensor w) {
        Ints order{1, 0};
        for (Index axis = 2; axis < w.rank(); ++axis) {
            w = sliced_view(w, axis, w.shape()[axis] - 1, w.shape()[axis], -1);
            order.push_back(axis);
        }
        return permuted_view(w, order);
    };
    const Tensor other = empty(turned(weight).shape(), weight.dtype(), weight.device());
    if (of_filter) {
        emit(call.name, adjoint, other, {call.inputs[op::Convolve::filter_dy], x});
        emit(call.name, op::Copy{}, weight, turned(other));
    } else {
        emit(call.name, op::Copy{}, other, turned(weight));
        emit(call.name, adjoint, call.outputs, {x, other, call.inputs[op::Convolve::bias]});
    }
    return true;
}

/// Whole rows are added many times as fast as single values, but only if they lie as those of the result do.
bool line_up_rows(const OpCall& call, const op::ScatterAdd& how) {
    const Tensor& values = call.inputs[op::ScatterAdd::values];
    const Tensor& index = call.inputs[op::ScatterAdd::index];
    const Layout layout = call.outputs[0].layout();
    if (index.size() != index.shape()[how.axis] || is_dense(values, layout) ||
        (values.rank() == 2 && has_whole_rows(values, how.axis))) {
        return false;
    }
    emit(call.name, how, call.outputs,
         {copy_of(values, values.dtype(), layout), index, call.inputs[op::ScatterAdd::y]});
    return true;
}

/// The plain kernels want a result with the reduced axes kept, and would make that view in every run.
bool keep_axes(const OpCall& call, AxisSet axes) {
    const Tensor kept = with_kept_axes(call.outputs[0], call.inputs[0], axes);
    if (kept.rank() == call.outputs[0].rank()) {
        return false;
    }
    emit(call.name, call.op, kept, call.inputs[0]);
    return true;
}

}  // namespace

bool TunedBackend::lower(const OpCall& call) {
    if (const auto* product = call.as<op::Matmul>()) {
        return split_deep_product(call, *product) || copy_borrowed(call, op::Matmul::bias);
    }
    if (const auto* convolve = call.as<op::Convolve>()) {
        return multiply_instead(call, *convolve) || take_adjoint(call, *convolve) || copy_borrowed(call, 0);
    }
    if (const auto* scatter = call.as<op::ScatterAdd>()) {
        return line_up_rows(call, *scatter);
    }
    if (const auto* extreme = call.as<op::ArgExtreme>()) {
        return keep_axes(call, AxisSet::of({extreme->axis}));
    }
    if (const auto* reduce = call.as<op::Reduce>(); reduce != nullptr && !is_floating(call.result().dtype())) {
        return keep_axes(call, reduce->axes);
    }
    if (call.as<op::Pool>() || call.as<op::PoolGradient>()) {
        return copy_borrowed(call, 0);
    }
    return lower_to_formulas(call);
}

}  // namespace fluxnn::detail::cpu
