#include <fluxnn/convolution.hpp>
#include <fluxnn/pooling.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

const char* name_of(PoolKind kind) { return kind == PoolKind::max ? "maxpool" : "meanpool"; }

/// Pooling is linear in `values` once `x` has chosen the maxima, so the pass and its adjoint are each other's rule.
/// `x` is none for a mean. The adjoint reads the `argmax`, where the back end has kept any, and not `x`.
Tensor pool_pass(bool adjoint, const Tensor& given_values, const Tensor& x, Tensor argmax, const PoolGeometry& geometry,
                 Layout layout) {
    const char* op = name_of(geometry.kind);
    const Tensor values = in_layout(given_values, layout);
    const Shape& shape = values.shape();
    const Shape result =
        adjoint ? geometry.window.input_shape(shape[0], shape[1]) : geometry.window.output_shape(shape[0], shape[1]);
    Tensor y = empty(result, values.dtype(), values.device(), layout);
    if (adjoint) {
        emit(op, op::PoolGradient{geometry}, y, {values, argmax.is_none() ? x : argmax});
    } else if (!x.is_none() && x.id() == values.id() && has_data(y) && is_tracked({&x, 1})) {
        argmax = backend_of(y).room_for_argmax(y, geometry.window);
        emit(op, op::Pool{geometry}, {y, argmax}, {values, x});
    } else {
        emit(op, op::Pool{geometry}, y, {values, x});
    }
    return record_unary(op, std::move(y), values, [adjoint, geometry, layout, argmax, x = Saved(x)](In dy) {
        return pool_pass(!adjoint, dy, *x, argmax, geometry, layout);
    });
}

Tensor pool(const Tensor& x, const PoolGeometry& geometry) {
    const Layout layout = preferred_layout(x);
    const Tensor image = in_layout(x, layout);
    return pool_pass(false, image, geometry.kind == PoolKind::max ? image : Tensor(), {}, geometry, layout);
}

void check_pool_input(const char* op, const Tensor& x, Index spatial_rank) {
    check_image(op, x, spatial_rank, x.rank() > 1 ? x.shape()[1] : 0);
}

Tensor sliding_pool(const Tensor& x, const Window& window, PoolKind kind) {
    const char* op = name_of(kind);
    check_pool_input(op, x, window.rank());
    const Geometry geometry = window_geometry(op, window, x.shape());
    for (int i = 0; i < geometry.rank; ++i) {
        // With padding shorter than the window, only taps further apart than the input is long can all miss it.
        const AxisGeometry& axis = geometry.axes[i];
        for (Index output = 0; axis.dilation > axis.input && output < axis.output; ++output) {
            if (axis.pixels(output).count == 0) {
                throw ShapeError(op, text("window ", output, " on axis ", i + 2, " of shape ", x.shape(),
                                          " holds nothing but padding. Use a smaller dilation or a larger input."));
            }
        }
    }
    return pool(x, {geometry, kind});
}

Tensor adaptive_pool(const Tensor& x, const Ints& given_output, PoolKind kind) {
    const char* op = name_of(kind);
    const Ints output = adaptive_output(op, given_output);
    check_pool_input(op, x, output.size());
    Geometry geometry{static_cast<int>(output.size())};
    for (int i = 0; i < geometry.rank; ++i) {
        if (x.shape()[i + 2] > max_window_value) {
            throw ShapeError(op, text("an adaptive pool takes at most ", max_window_value,
                                      " elements on an axis, got shape ", x.shape()));
        }
        geometry.axes[i] = {.input = x.shape()[i + 2], .output = output[i], .adaptive = true};
    }
    return pool(x, {geometry, kind});
}

}  // namespace

Window detail::pool_window(std::string_view caller, const Ints& window, const Ints& stride, const Padding& pad,
                           const Ints& dilation, bool ceil_mode) {
    const Window resolved(caller, window, stride.empty() ? window : stride, pad, dilation, ceil_mode);
    for (Index side = 0; side < resolved.pad().size(); ++side) {
        if (resolved.pad()[side] >= resolved.span(side / 2)) {
            throw ArgumentError(caller, text("padding must be shorter than the window, which spans ",
                                             resolved.span(side / 2), " elements; got ", resolved.pad()[side]));
        }
    }
    return resolved;
}

Ints detail::adaptive_output(std::string_view caller, const Ints& output) {
    if (output.empty() || output.size() > max_spatial_rank) {
        throw ArgumentError(caller, text("expected an output size with 1, 2 or 3 axes, got ", output));
    }
    return per_axis(caller, "the output size", output, output.size(), 1);
}

Tensor detail::maxpool(const Tensor& x, const Window& window) { return sliding_pool(x, window, PoolKind::max); }

Tensor detail::meanpool(const Tensor& x, const Window& window, bool count_include_pad) {
    return sliding_pool(x, window, count_include_pad ? PoolKind::mean_with_padding : PoolKind::mean_without_padding);
}

Tensor maxpool(const Tensor& x, const Extents& window, const MaxPoolOptions& options) {
    return detail::maxpool(x, pool_window("maxpool", window, options));
}

Tensor meanpool(const Tensor& x, const Extents& window, const MeanPoolOptions& options) {
    return detail::meanpool(x, pool_window("meanpool", window, options), options.count_include_pad);
}

Tensor adaptive_maxpool(const Tensor& x, const Extents& output) {
    return adaptive_pool(x, output.lengths, PoolKind::max);
}
Tensor adaptive_meanpool(const Tensor& x, const Extents& output) {
    return adaptive_pool(x, output.lengths, PoolKind::mean_without_padding);
}

}  // namespace fluxnn
