// Convolutions and pools. Padding is always explicit, because runtimes disagree on auto_pad and ceil_mode.
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/kernel_options.hpp>

#include "mappings.hpp"

namespace fluxnn::detail::onnx_export {
namespace {

std::span<const AxisGeometry> axes_of(const Geometry& geometry) {
    return std::span(geometry.axes).first(geometry.rank);
}

Integers each_axis(const Geometry& geometry, Index AxisGeometry::*field) {
    Integers values;
    for (const AxisGeometry& axis : axes_of(geometry)) {
        values.push_back(axis.*field);
    }
    return values;
}

Attributes window_attributes(const Geometry& geometry) {
    Integers pads = each_axis(geometry, &AxisGeometry::before);
    std::ranges::copy(each_axis(geometry, &AxisGeometry::after), std::back_inserter(pads));
    return {{"kernel_shape", each_axis(geometry, &AxisGeometry::kernel)},
            {"strides", each_axis(geometry, &AxisGeometry::stride)},
            {"pads", pads}};
}

/// ONNX Runtime wants an output padding below the stride. A zero after the input stands for each whole stride.
Name transposed(const op::Convolve& how, const Site& at, Attributes attributes) {
    Integers outpad;
    Integers zeros(at.shape.size() + 2);
    for (const AxisGeometry& axis : axes_of(how.geometry.window)) {
        outpad.push_back(-overhang(axis) % axis.stride);
        zeros.push_back(-overhang(axis) / axis.stride);
    }
    std::vector<Name> in = at.in;
    if (std::ranges::max(zeros) > 0) {
        in[0] = at.graph.add("Pad", {in[0], at.graph.integers(zeros)});
    }
    attributes.push_back({"output_padding", outpad});
    return at.graph.add("ConvTranspose", in, attributes);
}

/// The same windows with neither ceil mode nor adaptive bins, if ONNX's pools can take them.
std::optional<Geometry> as_onnx_pool(Geometry geometry, PoolKind kind) {
    for (AxisGeometry& axis : std::span(geometry.axes).first(geometry.rank)) {
        if (axis.adaptive) {
            if (axis.input % axis.output != 0) {
                return std::nullopt;
            }
            axis.kernel = axis.stride = axis.input / axis.output;
        }
        const Index extra = std::max<Index>(overhang(axis), 0);
        axis.after += extra;
        if (std::max(axis.before, axis.after) >= axis.kernel || (kind != PoolKind::max && axis.dilation > 1) ||
            (kind == PoolKind::mean_with_padding && extra > 0)) {
            return std::nullopt;
        }
    }
    return geometry;
}

/// Any windows on one axis: gathers their elements along a new axis, and reduces that.
Name pooled_by_gather(const Site& at, const Name& x, Index axis, const PoolGeometry& pool) {
    const AxisGeometry& windows = pool.window.axes[axis - 2];
    const PoolKind kind = pool.kind;
    if (at.shape_of(0)[axis].varies()) {
        at.graph.refuse_length();
    }
    Index widest = 1;
    for (Index output = 0; output < windows.output; ++output) {
        widest = std::max(widest, windows.pixels(output).count);
    }
    Integers positions;
    std::vector<std::uint8_t> is_inside;
    Integers divisors;
    for (Index output = 0; output < windows.output; ++output) {
        const AxisPixels pixels = windows.pixels(output);
        for (Index tap = 0; tap < widest; ++tap) {
            // A narrower window repeats its last element, which a maximum ignores and a mean masks.
            positions.push_back(pixels.first + std::min(tap, pixels.count - 1) * pixels.step);
            is_inside.push_back(tap < pixels.count ? 1 : 0);
        }
        divisors.push_back(counted_pixels(pixels, kind));
    }
    Writer& graph = at.graph;
    const Name taps =
        graph.add("Gather", {x, graph.constant(tensor<Index>({windows.output, widest}, positions))}, {{"axis", axis}});
    if (kind == PoolKind::max) {
        return graph.add("ReduceMax", {taps}, {{"axes", Integers{axis + 1}}, {"keepdims", 0}});
    }
    const DType dtype = at.dtype;
    Shape shape = Ints::filled(std::ssize(at.shape) - axis, 1);
    shape[0] = windows.output;
    const Name counts = graph.cast(graph.constant(tensor<Index>(shape, divisors)), dtype);
    shape.insert(1, widest);
    const Name inside =
        graph.add("Where", {graph.constant(tensor<bool>(shape, is_inside)), taps, graph.scalar(0, dtype)});
    return graph.add("Div", {graph.add("ReduceSum", {inside, graph.integers({axis + 1})}, {{"keepdims", 0}}), counts});
}

}  // namespace

Name translate(const op::Convolve& how, const Site& at) {
    if (how.pass == op::Convolve::Pass::filter) {
        refuse(at.node.name, " has no ONNX mapping");
    }
    Attributes attributes = window_attributes(how.geometry.window);
    attributes.push_back({"dilations", each_axis(how.geometry.window, &AxisGeometry::dilation)});
    attributes.push_back({"group", how.geometry.groups});
    const bool is_forward = how.pass == op::Convolve::Pass::forward;
    return activated(at, how.relu,
                     is_forward ? at.graph.add("Conv", at.in, attributes) : transposed(how, at, attributes));
}

Name translate(const op::Pool& how, const Site& at) {
    const auto& [given, kind] = how.geometry;
    if (kind == PoolKind::max && at.in[0] != at.in[1]) {
        refuse("the second derivative of maxpool has no ONNX mapping");
    }
    if (given.axes[0].adaptive && given.output_pixels() == 1) {
        return at.graph.add(kind == PoolKind::max ? "GlobalMaxPool" : "GlobalAveragePool", {at.in[0]});
    }
    if (const std::optional<Geometry> geometry = as_onnx_pool(given, kind)) {
        Attributes attributes = window_attributes(*geometry);
        if (kind == PoolKind::max) {
            attributes.push_back({"dilations", each_axis(*geometry, &AxisGeometry::dilation)});
        } else {
            attributes.push_back({"count_include_pad", kind == PoolKind::mean_with_padding ? 1 : 0});
        }
        return at.graph.add(kind == PoolKind::max ? "MaxPool" : "AveragePool", {at.in[0]}, attributes);
    }
    Name y = at.in[0];
    for (Index axis = 2; axis < std::ssize(at.shape); ++axis) {
        y = pooled_by_gather(at, y, axis, how.geometry);
    }
    return y;
}

}  // namespace fluxnn::detail::onnx_export
