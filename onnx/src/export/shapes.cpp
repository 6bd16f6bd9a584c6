// Ops that make, move and pick elements.
#include <fluxnn/creation.hpp>
#include <fluxnn/pad.hpp>
#include <fluxnn/shapes.hpp>

#include "mappings.hpp"

namespace fluxnn::detail::onnx_export {
namespace {

Name expanded(Writer& graph, const Name& x, const Lengths& from, const Lengths& to) {
    return from == to ? x : graph.add("Expand", {x, graph.lengths(to)});
}

/// ONNX Runtime before 1.32 folds a Pad of zeros into the padding of a pool after it, where they no longer count.
Name joined_to_zeros(const op::PadConstant& how, const Site& at) {
    Writer& graph = at.graph;
    Name y = at.in[0];
    Lengths shape = at.shape_of(0);
    for (Index axis = 0; axis < std::ssize(shape); ++axis) {
        std::vector<Name> parts{y};
        for (const Index side : {0, 1}) {
            if (const Index width = how.widths[2 * axis + side]; width > 0) {
                shape[axis] = {width};
                parts.insert(side == 0 ? parts.begin() : parts.end(), expanded(graph, at.number(0), {}, shape));
            }
        }
        shape[axis] = at.shape[axis];
        if (parts.size() > 1) {
            y = graph.add("Concat", parts, {{"axis", axis}});
        }
    }
    return y;
}

/// An index map as a list, for a length that is dynamic.
Name computed_positions(const op::IndexMap& how, const Site& at) {
    Writer& graph = at.graph;
    const Length length = at.length();
    const auto along = std::ranges::find_if(at.shape, [](const Length& axis) { return axis != Length(1); });
    const Length count = along == at.shape.end() ? Length(1) : *along;
    Name places =
        graph.add("Range", {graph.scalar(-how.before), graph.scalar(count.plus(-how.before)), graph.scalar(1)});
    if (count == length) {
        return places;
    }
    if (how.mode == PadMode::edge) {
        return graph.add("Clip", {places, graph.scalar(0), graph.scalar(length.plus(-1))});
    }
    if (how.mode == PadMode::wrap) {
        return graph.add("Mod", {places, graph.scalar(length)});
    }
    const bool repeats_the_edge = how.mode == PadMode::symmetric;
    const Length period = Length(repeats_the_edge ? 0 : -2).plus(length, 2);
    const Name phase = graph.add("Mod", {places, graph.add("Max", {graph.scalar(period), graph.scalar(1)})});
    return graph.add("Min", {phase, graph.add("Sub", {graph.scalar(period.plus(repeats_the_edge ? -1 : 0)), phase})});
}

}  // namespace

Name translate(const op::Fill& how, const Site& at) {
    Writer& graph = at.graph;
    if (!at.length().varies()) {
        return expanded(graph, at.number(how.value), {}, at.shape);
    }
    const Name whole = graph.cast(graph.scalar(at.length()), at.dtype);
    return expanded(graph, graph.dynamic.is_reciprocal(at.node) ? graph.add("Reciprocal", {whole}) : whole, {},
                    at.shape);
}

Name translate(const op::Broadcast& /*how*/, const Site& at) {
    return expanded(at.graph, at.in[0], at.shape_of(0), at.shape);
}

Name translate(const op::Concatenate& how, const Site& at) {
    return at.graph.add("Concat", at.in, {{"axis", how.axis}});
}

Name translate(const op::Reshape& /*how*/, const Site& at) {
    return at.shape == at.shape_of(0) ? at.in[0] : at.graph.reshape(at.in[0], at.shape);
}

Name translate(const op::Permute& how, const Site& at) {
    return at.shape.empty() ? at.in[0] : at.graph.add("Transpose", at.in, {{"perm", listed(how.order)}});
}

Name translate(const op::Slice& how, const Site& at) {
    if (at.shape == at.shape_of(0)) {
        return at.in[0];
    }
    Writer& graph = at.graph;
    const Length first = at.length();
    const Index step = how.step;
    Length end = first.plus(at.shape[how.axis], step);
    if (end.varies() && std::ranges::min(end.plus(at.shape_of(0)[how.axis], -1).samples()) >= 0) {
        end = std::numeric_limits<Index>::max();
    }
    return graph.add("Slice", {at.in[0], graph.lengths({first}), graph.lengths({end}), graph.integers({how.axis}),
                               graph.integers({step})});
}

Name translate(const op::Reverse& how, const Site& at) {
    const Integers axes = listed(how.axes.list());
    if (axes.empty()) {
        return at.in[0];
    }
    const Name minus_one = at.graph.integers(Integers(axes.size(), -1));
    const Name past_the_start = at.graph.integers(Integers(axes.size(), std::numeric_limits<Index>::min()));
    return at.graph.add("Slice", {at.in[0], minus_one, past_the_start, at.graph.integers(axes), minus_one});
}

Name translate(const op::PadConstant& how, const Site& at) {
    const Integers widths = listed(how.widths);
    if (std::ranges::all_of(widths, [](Index width) { return width == 0; })) {
        return at.in[0];
    }
    if (full({}, how.value.value, {.dtype = at.dtype}).item<double>() == 0) {
        return joined_to_zeros(how, at);
    }
    // ONNX lists every "before", then every "after".
    Integers pads(widths.size());
    for (std::size_t side = 0; side < widths.size(); ++side) {
        pads[side / 2 + side % 2 * at.shape.size()] = widths[side];
    }
    return at.graph.add("Pad", {at.in[0], at.graph.integers(pads), at.number(how.value.value)});
}

/// The element that each padded one copies. ONNX's Pad has only two of the four modes, and limits their widths.
Name translate(const op::IndexMap& how, const Site& at) {
    if (at.length().varies() || std::ranges::any_of(at.shape, &Length::varies)) {
        return at.graph.reshape(computed_positions(how, at), at.shape);
    }
    const Index after = element_count(at.node.outputs[0].shape()) - how.before - how.length;
    const Tensor positions = pad(arange(how.length), {how.before, after}, {.mode = how.mode});
    return at.graph.constant(reshape(positions, at.node.outputs[0].shape()));
}

Name translate(const op::Gather& how, const Site& at) {
    Writer& graph = at.graph;
    const Index axis = how.axis;
    const Lengths& shape = at.shape;
    Lengths along(shape.size(), {1});
    along[axis] = shape[axis];
    if (at.shape_of(1) == along) {
        return graph.add("Gather", {at.in[0], graph.reshape(at.in[1], {shape[axis]})}, {{"axis", axis}});
    }
    Lengths source = shape;
    source[axis] = at.shape_of(0)[axis];
    return graph.add(
        "GatherElements",
        {expanded(graph, at.in[0], at.shape_of(0), source), expanded(graph, at.in[1], at.shape_of(1), shape)},
        {{"axis", axis}});
}

Name translate(const op::ScatterAdd& how, const Site& at) {
    Writer& graph = at.graph;
    return graph.add("ScatterElements", {at.in[2], expanded(graph, at.in[1], at.shape_of(1), at.shape_of(0)), at.in[0]},
                     {{"axis", how.axis}, {"reduction", "add"}});
}

}  // namespace fluxnn::detail::onnx_export
