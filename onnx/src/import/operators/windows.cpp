// Convolutions and pools. auto_pad is worked out from each input's lengths.
#include <fluxnn/convolution.hpp>
#include <fluxnn/pad.hpp>
#include <fluxnn/pooling.hpp>
#include <fluxnn/resampling.hpp>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// An attribute with one integer for each of `count` axes or sides.
Ints list_or(At at, std::string_view name, Index count, Index otherwise) {
    const Ints given = at.list(name);
    require(given.empty() || given.size() == count, "expected ", count, " ", name, ", got ", given);
    return given.empty() ? Ints::filled(count, otherwise) : given;
}

/// ONNX lists every "before", then every "after".
Ints explicit_pads(At at, Index rank) {
    const Ints pads = list_or(at, "pads", 2 * rank, 0);
    Ints sides = pads;
    for (Index side = 0; side < 2 * rank; ++side) {
        sides[side] = pads[side / 2 + side % 2 * rank];
    }
    return sides;
}

bool pads_to_same(At at) { return at.word("auto_pad").starts_with("SAME"); }

Padding padding_of(At at, Index rank) {
    check_spatial_rank("", at.shape(0), rank);
    if (pads_to_same(at)) {
        return SamePad{at.word("auto_pad") == "SAME_UPPER" ? Side::after : Side::before, at.shape(0).from(2)};
    }
    return at.word("auto_pad") == "VALID" ? Ints(0) : explicit_pads(at, rank);
}

Window conv_window(At at, const Padding& pad) {
    const Ints kernel = at.shape(1).from(2);
    require<ShapeError>(!at.has("kernel_shape") || Ints(at.list("kernel_shape")) == kernel, "kernel_shape is ",
                        Ints(at.list("kernel_shape")), ", and the weight has shape ", at.shape(1));
    return {"", kernel, list_or(at, "strides", kernel.size(), 1), pad, list_or(at, "dilations", kernel.size(), 1)};
}

Index spatial_rank(At at) {
    require<ShapeError>(at.rank(1) > 2, "expected a weight with a kernel, got shape ", at.shape(1));
    return at.rank(1) - 2;
}

Tensor convolution(At at) {
    return conv(at[0], at[1], at[2], identity, conv_window(at, padding_of(at, spatial_rank(at))), at.integer("group"));
}

Tensor transposed_convolution(At at) {
    const Index rank = spatial_rank(at);
    const Padding given = padding_of(at, rank);
    Ints outpad = per_axis("", "output_padding", list_or(at, "output_padding", rank, 0), rank, 0);
    if (!given.is_rule() && !at.has("output_shape")) {
        return conv_transpose(at[0], at[1], at[2], identity, conv_window(at, given), outpad, at.integer("group"));
    }
    const Window plain = conv_window(at, 0);
    const Geometry unpadded = transposed_geometry("", plain, outpad, at.shape(0));
    const Ints asked = at.list("output_shape");
    Ints pads;
    for (Index axis = 0; axis < rank; ++axis) {
        const Index wanted = asked.empty() ? at.shape(0)[axis + 2] * plain.stride()[axis] : asked[axis - rank];
        require(wanted > 0 && wanted <= max_window_value, "cannot give ", wanted, " elements on axis ", axis + 2);
        const Index excess = std::max<Index>(unpadded.axes[axis].input - wanted, 0);
        pads.push_back(at.word("auto_pad") == "SAME_UPPER" ? excess / 2 : excess - excess / 2);
        pads.push_back(excess - pads[-1]);
        outpad[axis] += wanted + excess - unpadded.axes[axis].input;
    }
    return conv_transpose(at[0], at[1], at[2], identity, conv_window(at, pads), outpad, at.integer("group"));
}

Window pool_window_of(At at) {
    const Ints kernel = at.list("kernel_shape");
    const Index rank = kernel.size();
    // ONNX's formulas for auto_pad give the same lengths with ceil_mode as without.
    return pool_window("", kernel, list_or(at, "strides", rank, 1), padding_of(at, rank),
                       list_or(at, "dilations", rank, 1), at.flag("ceil_mode") && at.word("auto_pad") == "NOTSET");
}

/// The place in `x` of the first largest element of each window. That is where the pool's gradient goes, but windows
/// may share an element, so each tap is compared in turn.
Tensor places_of_maxima(At at, In x, In maxima, const Window& window) {
    Ints order = axes_from(0, x.rank());
    if (at.flag("storage_order")) {
        std::reverse(order.begin() + 2, order.end());
    }
    const Shape stored = permutedims(x, order).shape();
    const Tensor places = permutedims(reshape(arange(x.size(), at.options(DType::int64)), stored), order);
    const Geometry geometry = window_geometry("", window, x.shape());
    Tensor found = full(maxima.shape(), -1, options_of(places));
    for (Index tap = geometry.taps() - 1; tap >= 0; --tap) {
        Tensor values = ignore_derivatives(x);
        Tensor own = places;
        for (Index axis = geometry.rank - 1, rest = tap; axis >= 0; rest /= geometry.axes[axis--].kernel) {
            const AxisGeometry& along = geometry.axes[axis];
            Integers read;
            for (Index output = 0; output < along.output; ++output) {
                // A tap in the padding stands for the nearest one inside the input.
                const AxisPixels inside = along.pixels(output);
                read.push_back(inside.first +
                               std::clamp<Index>(rest % along.kernel - inside.first_tap, 0, inside.count - 1) *
                                   inside.step);
            }
            const Tensor positions = at.table({along.output}, read);
            values = take(values, axis + 2, positions);
            own = take(own, axis + 2, positions);
        }
        found = where((values == maxima) | isnan(values), own, found);
    }
    return found;
}

Tensors max_pool(At at) {
    const Tensor given = at[0];
    const Tensor x = is_floating(given.dtype()) ? given : f64(given);
    const Window window = pool_window_of(at);
    const Tensor maxima = maxpool(x, window);
    return {cast(maxima, given.dtype()), at.wants(1) ? places_of_maxima(at, x, maxima, window) : Tensor()};
}

Tensor max_unpool(At at) {
    const Ints kernel = at.list("kernel_shape");
    const Window window("", kernel, list_or(at, "strides", kernel.size(), 1), explicit_pads(at, kernel.size()), 1);
    const Tensor x = at[0];
    const Geometry geometry = transposed_geometry("", window, Ints::filled(kernel.size(), 0), x.shape());
    const Shape shape = geometry.input_shape(x.shape()[0], x.shape()[1]);
    require(!at.has(2) || Shape(at.integers(2)) == shape, "runtimes disagree on an output_shape other than ", shape);
    const Tensor places = reshape(at[1], {x.size()});
    return reshape(scatter(ScatterOp::replace, reshape(x, {x.size()}), 0, places, element_count(shape)), shape);
}

/// The pth root of the sum that `add_up` makes of the pth powers.
template <class AddUp>
Tensor pooled_norm(At at, const AddUp& add_up) {
    const auto p = static_cast<double>(at.integer("p"));
    require(p >= 1, "p must be at least 1, got ", p);
    const Tensor sums = add_up(raised(abs(at[0]), p));
    return p == 2 ? norm_from_squares(sums) : raised(sums, 1 / p);
}

Tensor lp_pool(At at) {
    const Window window = pool_window_of(at);
    return pooled_norm(at, [&](In powers) {
        // The zeros around the input also cover what ceil_mode hangs over it, so every window has all its taps.
        const Geometry geometry = window_geometry("", window, powers.shape());
        Ints widths;
        for (const AxisGeometry& axis : std::span(geometry.axes).first(geometry.rank)) {
            widths.push_back(axis.before);
            widths.push_back(
                std::max<Index>((axis.output - 1) * axis.stride + axis.span() - axis.before - axis.input, 0));
        }
        const Window unpadded("", window.kernel(), window.stride(), 0, window.dilation());
        return meanpool(pad_from(powers, 2, widths, {}), unpadded, true) * geometry.taps();
    });
}

Ints spatial_axes(In x) {
    require<ShapeError>(x.rank() >= 2, "expected (N, C, spatial...), got shape ", x.shape());
    return axes_from(2, x.rank());
}

template <Tensor (*pool)(In, const Extents&), Tensor (*reduce)(In, const Ints&, ReduceOptions)>
Tensor global_pool(In x) {
    const Ints axes = spatial_axes(x);
    return axes.empty() || axes.size() > max_spatial_rank ? reduce(x, axes, keep)
                                                          : pool(x, Ints::filled(axes.size(), 1));
}

/// tf2onnx writes a LayerNorm's means so. As reductions they need no other layout, and join the ops around them.
Tensor global_mean(In x) {
    return x.rank() == 3 && x.size() > 0 ? mean(x, {2}, keep) : global_pool<adaptive_meanpool, mean>(x);
}

Tensor columns_to_image(At at) {
    const Ints size = at.integers(1);
    const Index rank = size.size();
    return fold(at[0], size, at.integers(2),
                {list_or(at, "strides", rank, 1), explicit_pads(at, rank), list_or(at, "dilations", rank, 1)});
}

}  // namespace

#define FLUXNN_WINDOW "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations:ints pads:ints strides:ints "
#define FLUXNN_POOL FLUXNN_WINDOW "ceil_mode=0|1 kernel_shape:ints! "

Operators window_operators() {
    return {
        {"Conv", "data weight weight?", FLUXNN_WINDOW "group=1 kernel_shape:ints", convolution},
        {"ConvTranspose", "data weight weight?",
         FLUXNN_WINDOW "group=1 kernel_shape:ints output_padding:ints output_shape:ints", transposed_convolution},
        {"MaxPool", "data", FLUXNN_POOL "storage_order=0|1", max_pool},
        {"AveragePool", "data", FLUXNN_POOL "count_include_pad=0|1",
         [](At at) { return meanpool(at[0], pool_window_of(at), at.flag("count_include_pad")); }},
        {"LpPool", "data", FLUXNN_POOL "p=2", lp_pool},
        {"GlobalMaxPool", global_pool<adaptive_maxpool, max>},
        {"GlobalAveragePool", global_mean},
        {"GlobalLpPool", "data", "p=2",
         [](At at) { return pooled_norm(at, [](In x) { return sum(x, spatial_axes(x), keep); }); }},
        {"MaxUnpool", "data data host?", "kernel_shape:ints! pads:ints strides:ints", max_unpool},
        {"Col2Im", "data host host", "dilations:ints pads:ints strides:ints", columns_to_image},
    };
}

}  // namespace fluxnn::detail::onnx_import
