// Gathering and scattering. ONNX counts a negative position from the end.
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/searching.hpp>

#include <cmath>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// One that is out of range stays so, with its own value for the error.
Tensor from_front(In positions, Index length) {
    return where((positions < 0) & (positions >= -length), positions + length, positions);
}

/// The row-major places of elements, from their positions on each axis. One that lies outside the shape gets -1.
Tensor flat_places(const Tensors& positions, const Shape& shape) {
    Tensor places = zeros({}, options_of(positions[0]));
    for (Index axis = 0; axis < std::ssize(positions); ++axis) {
        const Tensor position = from_front(positions[axis], shape[axis]);
        places = where((places < 0) | (position < 0) | (position >= shape[axis]), -1, places * shape[axis] + position);
    }
    return places;
}

/// 0, 1, ... along one axis of `like`.
Tensor own_positions(In like, Index axis) {
    return along_axis(arange(like.shape()[axis], options_of(like)), axis, like);
}

Tensor gather_slices(At at) {
    const Index axis = at.axis();
    if (at.value(1).known && at.rank(1) == 0) {
        return selectdim(at[0], axis, at.integer(1));
    }
    return take(at[0], axis, from_front(at[1], at.shape(0)[axis]));
}

Tensor gather_elements(At at) {
    const Index axis = at.axis();
    Tensor x = at[0];
    for (const Index other : axes_except(x.rank(), axis)) {
        x = slice(x, other, 0, at.shape(1)[other]);
    }
    return gather(x, axis, from_front(at[1], x.shape()[axis]), IndexCheck::later);
}

/// For the ND operators: the data with its indexed axes as one, and the places on that axis.
std::pair<Tensor, Tensor> as_rows(In x, In indices, Index batch_axes) {
    require<ShapeError>(batch_axes >= 0 && batch_axes < indices.rank() && indices.shape()[-1] > 0 &&
                            batch_axes + indices.shape()[-1] <= x.rank() &&
                            part_of(x.shape(), 0, batch_axes) == part_of(indices.shape(), 0, batch_axes),
                        "indices of shape ", indices.shape(), " do not fit shape ", x.shape());
    Tensors positions = unstack(indices, -1);
    for (Index axis = batch_axes - 1; axis >= 0; --axis) {
        positions.insert(positions.begin(), own_positions(positions.back(), axis));
    }
    const Index indexed = std::ssize(positions);
    return {reshape(x, followed_by(element_count(part_of(x.shape(), 0, indexed)), x.shape().from(indexed))),
            flat_places(positions, x.shape())};
}

Tensor gather_nd(At at) {
    const auto [rows, places] = as_rows(at[0], at[1], at.integer("batch_dims"));
    return take(rows, 0, places);
}

/// Combines the updates, input 2, into the rows of the data.
Tensor scattered_rows(At at, In rows, In places) {
    const std::string& how = at.word("reduction");
    const ScatterOp op = how == "none"  ? ScatterOp::replace
                         : how == "add" ? ScatterOp::add
                         : how == "mul" ? ScatterOp::multiply
                         : how == "max" ? ScatterOp::max
                                        : ScatterOp::min;
    check_shape("", "the updates", at[2], followed_by(places.shape(), rows.shape().from(1)));
    const Tensor updates = reshape(at[2], with_length(rows.shape(), 0, places.size()));
    return reshape(scatter_into(op, rows, updates, 0, reshape(places, {places.size()})), at.shape(0));
}

Tensor scatter_nd(At at) {
    const auto [rows, places] = as_rows(at[0], at[1], 0);
    return scattered_rows(at, rows, places);
}

Tensor scatter_elements(At at) {
    const Tensor x = at[0];
    const Tensor indices = at[1];
    require<ShapeError>(indices.rank() == x.rank(), "indices of shape ", indices.shape(), " do not fit shape ",
                        x.shape());
    Tensors positions;
    for (Index axis = 0; axis < x.rank(); ++axis) {
        positions.push_back(axis == at.axis() ? indices : own_positions(indices, axis));
    }
    require(x.rank() > 0, "expected at least one axis");
    return scattered_rows(at, reshape(x, {x.size()}), flat_places(positions, x.shape()));
}

Tensor one_hot(At at) {
    const auto depth = Scalar(std::trunc(at.scalar(1).as<double>())).as<Index>();
    const Index axis = checked_axis("", at.integer("axis"), at.rank(0) + 1);
    const Tensor positions = unsqueeze(from_front(cast<Index>(at[0]), depth), axis);
    const Tensor classes = along_axis(arange(depth, options_of(positions)), axis, positions);
    return where(positions == classes, selectdim(at[2], 0, 1), selectdim(at[2], 0, 0));
}

Tensor reverse_sequences(At at) {
    const Tensor x = at[0];
    require<ShapeError>(x.rank() >= 2 && at.integer("time_axis") != at.integer("batch_axis"),
                        "expected a time axis and a batch axis");
    const Index time = at.integer("time_axis");
    const Tensor steps = along_axis(arange(x.shape()[time], at.options(DType::int64)), time, x);
    const Tensor lengths = along_axis(at[1], 1 - time, x);
    return gather(x, time, where(steps < lengths, lengths - 1 - steps, steps), IndexCheck::later);
}

/// `nonzero` of an input, or of its row-major elements. One that is known may be read even inside a step.
Tensor nonzero_of(At at, std::size_t input, bool is_flat) {
    const Value& given = at.value(input);
    Tensor positions;
    const auto find = [&] {
        const Scoped reading(context.forbids_reads, context.forbids_reads && !given.known);
        positions = to(nonzero(is_flat ? reshape(given.tensor, {given.tensor.size()}) : given.tensor), at.device);
    };
    given.known ? run_aside(find) : find();
    return positions;
}

Tensor compress(At at) {
    const Tensor positions = squeeze(nonzero_of(at, 1, true), 1);
    return at.has("axis") ? take(at[0], at.axis(), positions) : take(reshape(at[0], {at[0].size()}), 0, positions);
}

}  // namespace

Operators indexing_operators() {
    return {
        {"Gather", "data data", "axis=0", gather_slices},
        {"GatherElements", "data data", "axis=0", gather_elements},
        {"GatherND", "data data", "batch_dims=0", gather_nd},
        {"Scatter", "data data data", "axis=0 reduction=none|add", scatter_elements},
        {"ScatterElements", "data data data", "axis=0 reduction=none|add|mul|max|min", scatter_elements},
        {"ScatterND", "data data data", "reduction=none|add|mul|max|min", scatter_nd},
        {"OneHot", "data host statistic", "axis=-1", one_hot},
        {"ReverseSequence", "data data", "batch_axis=1|0 time_axis=0|1", reverse_sequences},
        {"NonZero", "host", "", [](At at) { return transpose(nonzero_of(at, 0, false)); }},
        {"Compress", "data host", "axis:int", compress},
    };
}

}  // namespace fluxnn::detail::onnx_import
