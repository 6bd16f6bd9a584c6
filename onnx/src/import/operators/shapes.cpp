// Operators that make tensors, rearrange them, join them and cut them up.
#include <fluxnn/grids.hpp>
#include <fluxnn/pad.hpp>

#include <cmath>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// A position that may count from the end, brought into [low, high].
Index clamped(Index position, Index length, Index low, Index high) {
    return std::max(low, std::min(position < 0 ? position + length : position, high));
}

/// The attribute "dtype", or that of the first input.
TensorOptions asked_options(At at) {
    return at.options(at.has("dtype") ? widened(static_cast<ElementType>(at.integer("dtype")))
                                      : at.value(0).tensor.dtype());
}

Tensor shape_of(At at) {
    const Index rank = at.rank(0);
    const Index first = clamped(at.integer("start"), rank, 0, rank);
    const Shape lengths =
        part_of(at.shape(0), first, at.has("end") ? clamped(at.integer("end"), rank, first, rank) : rank);
    return tensor<Index>({lengths.size()}, lengths);
}

Tensor constant_of_shape(At at) {
    const Tensor value = at.has(1) ? full({}, at.scalar(1), at.options(at.value(1).tensor.dtype()))
                                   : zeros({}, at.options(DType::float32));
    return broadcast_to(value, at.integers(0));
}

/// How many numbers a Range of integers has. Their differences need not fit int64, nor they a double.
double whole_steps(Index start, Index limit, Index delta) {
    if (delta == 0 || (delta > 0 ? limit <= start : limit >= start)) {
        return 0;
    }
    const auto distance =
        static_cast<std::uint64_t>(std::max(start, limit)) - static_cast<std::uint64_t>(std::min(start, limit));
    const std::uint64_t step = delta > 0 ? delta : 0 - static_cast<std::uint64_t>(delta);
    const std::uint64_t count = (distance - 1) / step + 1;
    return static_cast<double>(count);
}

Tensor range(At at) {
    const auto input = [&](std::size_t i) { return at.scalar(i).as<double>(); };
    const DType dtype = at.value(0).tensor.dtype();
    double steps = is_floating(dtype) ? (input(1) - input(0)) / input(2)
                                      : whole_steps(at.integer(0), at.integer(1), at.integer(2));
    steps = dtype == DType::float32 ? static_cast<float>(steps) : steps;
    require(input(2) != 0, "its delta is 0");
    require(steps < 0x1p48, "it would make ", steps, " numbers");
    const Tensor places = arange(static_cast<Index>(std::max(std::ceil(steps), 0.0)), at.options(dtype));
    return input(0) == 0 && input(2) == 1 ? places : places * at[2] + at[0];
}

Tensor eye_like(At at) {
    require<ShapeError>(at.rank(0) == 2, "expected a matrix, got shape ", at.shape(0));
    const Shape& shape = at.shape(0);
    const Index k = std::clamp(at.integer("k"), -shape[0], shape[1]);
    const Index above = std::max<Index>(-k, 0);
    const Index left = std::max<Index>(k, 0);
    return pad(eye(shape[0] - above, shape[1] - left, asked_options(at)), {above, 0, left, 0});
}

Tensor random_normal(At at, const Shape& shape) {
    return randn(shape, asked_options(at)) * at.number("scale") + at.number("mean");
}

Tensor random_uniform(At at, const Shape& shape) {
    return rand(shape, asked_options(at)) * (at.number("high") - at.number("low")) + at.number("low");
}

Tensor reshaped_as_asked(At at) {
    Shape shape = at.integers(1);
    for (Index axis = 0; axis < shape.size() && !at.flag("allowzero"); ++axis) {
        shape[axis] = shape[axis] == 0 ? at.shape(0)[axis] : shape[axis];
    }
    return reshape(at[0], shape);
}

Tensor flattened(At at) {
    const Index axis = at.integer("axis") == at.rank(0) ? at.rank(0) : at.axis();
    return reshape(at[0], {element_count(part_of(at.shape(0), 0, axis)), element_count(at.shape(0).from(axis))});
}

Tensor squeezed(At at) {
    const Ints axes = checked_axes("", at.integers(1, "axes"), at.rank(0));
    Shape shape;
    for (Index axis = 0; axis < at.rank(0); ++axis) {
        const Index length = at.shape(0)[axis];
        const bool goes = axes.empty() ? length == 1 : std::ranges::count(axes, axis) > 0;
        require<ShapeError>(!goes || length == 1, "expected length 1 on axis ", axis, ", got shape ", at.shape(0));
        if (!goes) {
            shape.push_back(length);
        }
    }
    return reshape(at[0], shape);
}

Tensor unsqueezed(At at) {
    const Ints given = at.integers(1, "axes");
    Ints axes = checked_axes("", given, at.rank(0) + given.size());
    std::ranges::sort(axes);
    Shape shape = at.shape(0);
    for (const Index axis : axes) {
        shape.insert(axis, 1);
    }
    return reshape(at[0], shape);
}

Tensor transposed(At at) {
    Ints backwards = axes_from(0, at.rank(0));
    std::ranges::reverse(backwards);
    return permutedims(at[0], at.has("perm") ? Ints(at.list("perm")) : backwards);
}

Tensor sliced(At at) {
    Tensor x = at[0];
    const Integers starts = at.integers(1, "starts");
    const Integers ends = at.integers(2, "ends");
    const Ints axes = at.has(3) || at.has("axes") ? Ints(at.integers(3, "axes")) : axes_from(0, std::ssize(starts));
    const Integers steps = at.has(4) ? at.integers(4) : Integers(starts.size(), 1);
    require(ends.size() == starts.size() && steps.size() == starts.size() && axes.size() == std::ssize(starts),
            "its starts, ends, axes and steps differ in length");
    for (Index i = 0; const Index axis : checked_axes("", axes, x.rank())) {
        const Index length = x.shape()[axis];
        const Index step = std::clamp(steps[i], -length - 1, length + 1);
        if (step >= 0) {
            const Index first = clamped(starts[i], length, 0, length);
            x = slice(x, axis, first, clamped(ends[i], length, first, length), step);
        } else if (length > 0) {
            const Index first = clamped(starts[i], length, 0, length - 1);
            x = reverse(slice(x, axis, clamped(ends[i], length, -1, first) + 1, first + 1), axis);
            x = slice(x, axis, 0, to_end, -step);
        }
        ++i;
    }
    return x;
}

Tensors split(At at) {
    const Index count = std::ssize(at.node.outputs);
    require(!at.has("num_outputs") || at.integer("num_outputs") == count, "num_outputs is not the number of outputs");
    const Integers lengths = at.integers(1, "split");
    return lengths.empty() ? chunk(at[0], count, at.axis()) : split(at[0], lengths, at.axis());
}

Tensor padded(At at) {
    const Integers pads = at.integers(1, "pads");
    const Ints axes = at.has(3) ? checked_axes("", at.integers(3), at.rank(0)) : axes_from(0, at.rank(0));
    require(std::ssize(pads) == 2 * axes.size(), "expected two pads for each of ", axes.size(), " axes, got ",
            pads.size());
    Ints widths = Ints::filled(2 * at.rank(0), 0);
    for (Index i = 0; i < axes.size(); ++i) {
        widths[2 * axes[i]] = pads[i];
        widths[2 * axes[i] + 1] = pads[axes.size() + i];
    }
    const std::string& mode = at.word("mode");
    if (mode == "constant") {
        const bool has_value = at.has(2) && at.value(2).tensor.size() > 0;
        // A negative pad may cut past the data, into the padding of the other side.
        for (Index axis = 0; axis < at.rank(0); ++axis) {
            for (const Index side : {2 * axis, 2 * axis + 1}) {
                if (const Index length = at.shape(0)[axis]; widths[side] < -length && widths[side ^ 1] > 0) {
                    widths[side ^ 1] += widths[side] + length;
                    widths[side] = -length;
                }
            }
        }
        return pad(at[0], widths, {.value = {has_value ? at.scalar(2) : Scalar(at.number("value"))}});
    }
    return pad(at[0], widths,
               {.mode = mode == "edge"   ? PadMode::edge
                        : mode == "wrap" ? PadMode::wrap
                                         : PadMode::reflect});
}

/// Moves blocks of pixels between the channels and the space of an image.
template <bool to_space>
Tensor reblocked(At at) {
    const Shape& shape = at.shape(0);
    const Index block = at.integer("blocksize");
    require<ShapeError>(shape.size() == 4 && block > 0, "expected (N, C, H, W) and a positive blocksize, got shape ",
                        shape);
    const Index area = element_count({block, block});
    const bool depth_first = at.word("mode") == "DCR";
    if (to_space) {
        const Index depth = shape[1] / area;
        const Shape channels = depth_first ? Shape{block, block, depth} : Shape{depth, block, block};
        const Tensor parts = reshape(at[0], followed_by(followed_by(shape[0], channels), shape.from(2)));
        return reshape(permutedims(parts, depth_first ? Ints{0, 3, 4, 1, 5, 2} : Ints{0, 1, 4, 2, 5, 3}),
                       {shape[0], depth, shape[2] * block, shape[3] * block});
    }
    const Tensor parts = reshape(at[0], {shape[0], shape[1], shape[2] / block, block, shape[3] / block, block});
    return reshape(permutedims(parts, depth_first ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4}),
                   {shape[0], shape[1] * area, shape[2] / block, shape[3] / block});
}

}  // namespace

Operators shape_operators() {
    constexpr Placement lazily = Placement::host_if_needed;
    return {
        {"Shape", "like", "start=0 end:int", shape_of},
        {"Size", "like", "", [](At at) { return tensor<Index>({}, {element_count(at.shape(0))}); }},
        {"ConstantOfShape", "host host?", "", constant_of_shape, lazily},
        {"Range", "host host host", "stash_type:int", range, lazily},
        {"EyeLike", "like", "dtype:int k=0", eye_like, lazily},
        {"RandomNormal", "", "dtype=1 mean=0.0 scale=1.0 shape:ints!",
         [](At at) { return random_normal(at, at.list("shape")); }, Placement::device},
        {"RandomNormalLike", "like", "dtype:int mean=0.0 scale=1.0",
         [](At at) { return random_normal(at, at.shape(0)); }, Placement::device},
        {"RandomUniform", "", "dtype=1 low=0.0 high=1.0 shape:ints!",
         [](At at) { return random_uniform(at, at.list("shape")); }, Placement::device},
        {"RandomUniformLike", "like", "dtype:int low=0.0 high=1.0",
         [](At at) { return random_uniform(at, at.shape(0)); }, Placement::device},
        {"Expand", "data host", "",
         [](At at) { return broadcast_to(at[0], broadcast_shape("", at.shape(0), at.integers(1))); }, lazily},
        {"Tile", "data host", "", [](At at) { return repeat(at[0], at.integers(1)); }, lazily},
        {"Identity", identity},
        {"Reshape", "data host", "allowzero=0|1", reshaped_as_asked},
        {"Flatten", "data", "axis=1", flattened},
        {"Squeeze", "data host?", "axes:ints", squeezed},
        {"Unsqueeze", "data host?", "axes:ints", unsqueezed},
        {"Transpose", "data", "perm:ints", transposed},
        {"Concat", "data...", "axis:int!", [](At at) { return cat(at.all(), at.axis()); }},
        {"Split", "data host?", "axis=0 split:ints num_outputs:int", split},
        {"Slice", "data host? host? host? host?", "starts:ints ends:ints axes:ints", sliced},
        {"Pad", "data host? host? host?", "mode=constant|reflect|edge|wrap pads:ints value=0.0", padded},
        {"Trilu", "data host?", "upper=1|0",
         [](At at) { return at.flag("upper") ? triu(at[0], at.integer(1)) : tril(at[0], at.integer(1)); }},
        {"DepthToSpace", "data", "blocksize:int! mode=DCR|CRD", reblocked<true>},
        {"SpaceToDepth", "data", "blocksize:int! mode=DCR|CRD", reblocked<false>},
    };
}

}  // namespace fluxnn::detail::onnx_import
