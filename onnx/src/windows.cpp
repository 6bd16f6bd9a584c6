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

std::vector<Attribute> window_attributes(const Geometry& geometry) {
    Integers pads = each_axis(geometry, &AxisGeometry::before);
    std::ranges::copy(each_axis(geometry, &AxisGeometry::after), std::back_inserter(pads));
    return {{"kernel_shape", each_axis(geometry, &AxisGeometry::kernel)},
            {"strides", each_axis(geometry, &AxisGeometry::stride)},
            {"pads", pads}};
}

/// How far the last window reaches past the padded input. Negative if it stops short.
Index overhang(const AxisGeometry& axis) {
    return (axis.output - 1) * axis.stride + axis.span() - axis.before - axis.input - axis.after;
}

std::vector<Attribute> conv_attributes(const Op& op) {
    const Geometry& geometry = op.arguments().geometry;
    std::vector<Attribute> attributes = window_attributes(geometry);
    attributes.push_back({"dilations", each_axis(geometry, &AxisGeometry::dilation)});
    attributes.push_back({"group", op.integer(0)});
    return attributes;
}

Name convolved(const Op& op) { return activated(op, op.graph.add("Conv", op.in, conv_attributes(op))); }

Name transposed(const Op& op) {
    // ONNX Runtime wants an output padding below the stride. A zero after the input stands for each whole stride.
    Integers outpad;
    Integers zeros(op.self.shape.size() + 2);
    for (const AxisGeometry& axis : axes_of(op.arguments().geometry)) {
        outpad.push_back(-overhang(axis) % axis.stride);
        zeros.push_back(-overhang(axis) / axis.stride);
    }
    std::vector<Name> in = op.in;
    if (std::ranges::max(zeros) > 0) {
        in[0] = op.graph.add("Pad", {in[0], op.graph.integers(zeros)});
    }
    std::vector<Attribute> attributes = conv_attributes(op);
    attributes.push_back({"output_padding", outpad});
    return activated(op, op.graph.add("ConvTranspose", in, attributes));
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

/// Any windows on one axis: gathers their real cells along a new axis, and reduces that.
Name pooled_by_gather(const Op& op, const Name& x, Index axis, PoolKind kind) {
    const AxisGeometry& windows = op.arguments().geometry.axes[axis - 2];
    Index widest = 1;
    for (Index output = 0; output < windows.output; ++output) {
        widest = std::max(widest, windows.cells(output).count);
    }
    Integers positions;
    std::vector<std::uint8_t> is_real;
    Integers divisors;
    for (Index output = 0; output < windows.output; ++output) {
        const Cells cells = windows.cells(output);
        for (Index tap = 0; tap < widest; ++tap) {
            // A narrower window repeats its last cell, which a maximum ignores and a mean masks.
            positions.push_back(cells.first + std::min(tap, cells.count - 1) * cells.step);
            is_real.push_back(tap < cells.count ? 1 : 0);
        }
        divisors.push_back(counted_cells(cells, kind));
    }
    Graph& graph = op.graph;
    const Name taps =
        graph.add("Gather", {x, graph.constant(tensor<Index>({windows.output, widest}, positions))}, {{"axis", axis}});
    if (kind == PoolKind::max) {
        return graph.add("ReduceMax", {taps}, {{"axes", Integers{axis + 1}}, {"keepdims", 0}});
    }
    const DType dtype = op.self.step.dtype;
    Shape shape = Ints::filled(std::ssize(op.self.shape) - axis, 1);
    shape[0] = windows.output;
    const Name counts = graph.cast(graph.constant(tensor<Index>(shape, divisors)), dtype);
    shape.insert(1, widest);
    const Name real = graph.add("Where", {graph.constant(tensor<bool>(shape, is_real)), taps, graph.scalar(0, dtype)});
    return graph.add("Div", {graph.add("ReduceSum", {real, graph.integers({axis + 1})}, {{"keepdims", 0}}), counts});
}

Name pooled(const Op& op) {
    const auto kind = static_cast<PoolKind>(op.integer(0));
    const Geometry& given = op.arguments().geometry;
    if (given.axes[0].adaptive && given.output_cells() == 1) {
        return op.graph.add(kind == PoolKind::max ? "GlobalMaxPool" : "GlobalAveragePool", op.in);
    }
    if (const std::optional<Geometry> geometry = as_onnx_pool(given, kind)) {
        std::vector<Attribute> attributes = window_attributes(*geometry);
        if (kind == PoolKind::max) {
            attributes.push_back({"dilations", each_axis(*geometry, &AxisGeometry::dilation)});
        } else {
            attributes.push_back({"count_include_pad", kind == PoolKind::mean_with_padding ? 1 : 0});
        }
        return op.graph.add(kind == PoolKind::max ? "MaxPool" : "AveragePool", op.in, attributes);
    }
    Name y = op.in[0];
    for (Index axis = 2; axis < std::ssize(op.self.shape); ++axis) {
        y = pooled_by_gather(op, y, axis, kind);
    }
    return y;
}

}  // namespace

Mappings window_mappings() {
    return {
        {"conv", convolved},
        {"conv transpose", transposed},
        {"maxpool", pooled},
        {"meanpool", pooled},
    };
}

}  // namespace fluxnn::detail::onnx_export
