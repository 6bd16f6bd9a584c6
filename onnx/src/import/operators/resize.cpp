// Resize works axis by axis. The host makes a table of the positions that each output reads, and of their weights.
#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/resampling.hpp>

#include <cmath>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

constexpr Index max_table_size = Index{1} << 22;

struct Axis {
    Index axis;
    Index input;
    Index output = 0;
    /// The scale is `resized / original`. As a fraction of lengths, it finds whole positions exactly.
    double resized = 1;
    double original = 1;
    double start = 0;  ///< this and the next are the region of interest
    double end = 1;

    double scale() const { return resized / original; }
};

/// Upsample, and Resize before opset 11, have no say in their coordinates.
bool is_early(At at) { return at.node.opset < 11 || at.node.type == "Upsample"; }

std::string_view transformation(At at) {
    return is_early(at) ? "asymmetric" : std::string_view(at.word("coordinate_transformation_mode"));
}

/// Where output position `i` lies on the input.
double source_of(At at, const Axis& axis, double i) {
    const std::string_view mode = transformation(at);
    const auto last = static_cast<double>(axis.input - 1);
    const auto length = static_cast<double>(axis.output);
    const double unrounded = axis.input * axis.resized / axis.original;
    const double centre = (i + 0.5) * axis.original / axis.resized;
    if (mode == "align_corners" || mode == "tf_crop_and_resize") {
        const double span = (axis.end - axis.start) * last;
        return axis.start * last + (length != 1 ? i * span / (length - 1) : mode == "align_corners" ? 0 : span / 2);
    }
    return mode == "asymmetric"                               ? i * axis.original / axis.resized
           : mode == "tf_half_pixel_for_nn"                   ? centre
           : mode == "pytorch_half_pixel" && axis.output == 1 ? 0
           : mode == "half_pixel_symmetric" ? centre - 0.5 + axis.input / 2.0 * (1 - length / unrounded)
                                            : centre - 0.5;
}

double nearest_position(At at, const Axis& axis, double source) {
    // A scale such as 1.2 is not exact in the file, and float32 rounds its error away.
    const double x = static_cast<float>(source);
    if (is_early(at)) {
        return axis.scale() < 1 ? std::ceil(x) : std::floor(x);
    }
    const std::string& mode = at.word("nearest_mode");
    return mode == "floor"                ? std::floor(x)
           : mode == "ceil"               ? std::ceil(x)
           : mode == "round_prefer_floor" ? std::ceil(x - 0.5)
                                          : std::floor(x + 0.5);
}

/// Keys's kernel.
double cubic(double x, double a) {
    return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

bool repeats_each(const Integers& positions, Index times) {
    Index place = 0;
    return times > 0 && std::ranges::all_of(positions, [&](Index position) { return position == place++ / times; });
}

Tensor resized_axis(At at, const Tensor& x, const Axis& axis) {
    const bool is_nearest = at.word("mode") == "nearest";
    const bool is_cubic = at.word("mode") == "cubic";
    const double sharpness = at.flag("antialias") ? std::min(axis.scale(), 1.0) : 1;
    const double reach = std::ceil((is_cubic ? 2 : 1) / sharpness);
    require((is_nearest ? 1 : 2 * reach) * axis.output <= max_table_size, "axis ", axis.axis, " would need more than ",
            max_table_size, " weights");
    const Index taps = is_nearest ? 1 : 2 * static_cast<Index>(reach);
    const auto last = static_cast<double>(axis.input - 1);
    std::vector<Integers> positions(taps, Integers(axis.output));
    std::vector<Floats> weights(taps, Floats(axis.output));
    Integers outside(axis.output);
    for (Index i = 0; i < axis.output; ++i) {
        const double source = source_of(at, axis, static_cast<double>(i));
        require(std::isfinite(source), "its region of interest is not finite");
        outside[i] = source < 0 || source > last ? 1 : 0;
        double total = 0;
        for (Index tap = 0; tap < taps; ++tap) {
            const double position =
                is_nearest ? nearest_position(at, axis, source) : std::floor(source) - reach + 1 + tap;
            const double distance = std::abs(position - source) * sharpness;
            positions[tap][i] = static_cast<Index>(std::clamp(position, 0.0, last));
            weights[tap][i] = at.flag("exclude_outside") && (position < 0 || position > last) ? 0
                              : is_cubic ? cubic(distance, at.number("cubic_coeff_a"))
                                         : std::max(1 - distance, 0.0);
            total += weights[tap][i];
        }
        for (Floats& weight : weights) {
            weight[i] /= total == 0 ? 1 : total;
        }
    }
    // Unlike a table, this holds for any length, so it can be exported with dynamic axes.
    if (const Index factor = axis.output / axis.input;
        is_nearest && transformation(at) != "tf_crop_and_resize" && repeats_each(positions[0], factor)) {
        return take(x, axis.axis, trunc_divide(arange(axis.output, at.options(DType::int64)), factor));
    }
    const Shape along = with_length(Ints::filled(x.rank(), 1), axis.axis, axis.output);
    Tensor y;
    for (Index tap = 0; tap < taps; ++tap) {
        Tensor term = take(x, axis.axis, at.table({axis.output}, positions[tap]));
        term = is_nearest ? term : term * at.table(along, weights[tap], x.dtype());
        y = y.is_none() ? term : y + term;
    }
    return transformation(at) == "tf_crop_and_resize"
               ? where(at.table(along, outside) == 1, at.number("extrapolation_value"), y)
               : y;
}

std::vector<Axis> axes_of(At at) {
    const Shape& shape = at.shape(0);
    const Ints numbers = at.has("axes") ? checked_axes("", at.list("axes"), shape.size()) : axes_from(0, shape.size());
    const Floats scales = at.has("scales") ? at.list<Floats>("scales") : at.floats(is_early(at) ? 1 : 2);
    const Integers sizes = at.integers(3);
    const Floats region = transformation(at) == "tf_crop_and_resize" ? at.floats(1) : Floats();
    require(scales.empty() != sizes.empty() && std::ssize(scales) + std::ssize(sizes) == numbers.size() &&
                (region.empty() || std::ssize(region) == 2 * numbers.size()),
            "expected either a scale or a size for each of ", numbers.size(), " axes");
    std::vector<Axis> axes;
    for (Index i = 0; i < numbers.size(); ++i) {
        Axis& axis = axes.emplace_back(Axis{numbers[i], shape[numbers[i]]});
        axis.resized = sizes.empty() ? scales[i] : static_cast<double>(sizes[i]);
        axis.original = sizes.empty() ? 1 : static_cast<double>(axis.input);
        if (!region.empty()) {
            axis.start = region[i];
            axis.end = region[numbers.size() + i];
        }
    }
    const std::string& policy = at.word("keep_aspect_ratio_policy");
    const Axis common =
        policy == "not_larger" ? std::ranges::min(axes, {}, &Axis::scale) : std::ranges::max(axes, {}, &Axis::scale);
    for (Axis& axis : axes) {
        double length = sizes.empty() ? std::floor(static_cast<float>(axis.input * axis.resized)) : axis.resized;
        if (!sizes.empty() && policy != "stretch") {
            axis.resized = common.resized;
            axis.original = common.original;
            length = std::floor(axis.input * axis.scale() + 0.5);
        }
        require<ShapeError>(length >= 0 && length <= max_window_value && (axis.input > 0 || length == 0),
                            "cannot resize axis ", axis.axis, " of shape ", shape, " to ", length, " elements");
        axis.output = static_cast<Index>(length);
    }
    return axes;
}

Tensor resize(At at) {
    Tensor x = at[0];
    if (at.word("mode") != "nearest") {
        check_floating("", x);
    }
    std::vector<Axis> axes = axes_of(at);
    std::ranges::reverse(axes);
    for (const Axis& axis : axes) {
        if (axis.output == 0) {
            x = slice(x, axis.axis, 0, 0);
        } else if (axis.scale() != 1 || axis.start != 0 || axis.end != 1) {
            x = resized_axis(at, x, axis);
        }
    }
    return x;
}

Tensor sample_grid(At at) {
    const std::string& mode = at.word("mode");
    const std::string& padding = at.word("padding_mode");
    return grid_sample(at[0], at[1],
                       {mode == "nearest"         ? Interpolation::nearest
                        : mode.ends_with("cubic") ? Interpolation::cubic
                                                  : Interpolation::linear,
                        padding == "zeros"    ? GridPadding::zeros
                        : padding == "border" ? GridPadding::border
                                              : GridPadding::reflection,
                        at.flag("align_corners")});
}

}  // namespace

Operators resize_operators() {
    constexpr std::string_view resizing =
        "mode=nearest|linear|bilinear|cubic antialias=0|1 axes:ints cubic_coeff_a=-0.75 exclude_outside=0|1 "
        "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
        "tf_half_pixel_for_nn|tf_crop_and_resize extrapolation_value=0.0 scales:floats "
        "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
        "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil";
    return {
        {"Resize", "data host? host? host?", resizing, resize},
        {"Upsample", "data host?", resizing, resize},
        {"GridSample", "data data",
         "align_corners=0|1 mode=linear|bilinear|nearest|cubic|bicubic padding_mode=zeros|border|reflection",
         sample_grid},
        {"AffineGrid", "data host", "align_corners=0|1",
         [](At at) { return affine_grid(at[0], at.integers(1), {at.flag("align_corners")}); }},
    };
}

}  // namespace fluxnn::detail::onnx_import
