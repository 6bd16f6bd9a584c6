// Resize works axis by axis. The positions that each output reads, and their weights, are computed by ops from the
// lengths alone. So a Predictor works them out once, and a saved model for any length.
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

/// Where each output position lies on the input, in float64.
Tensor sources_of(At at, const Axis& axis) {
    const std::string_view mode = transformation(at);
    const Tensor i = arange(axis.output, {DType::float64, at.device});
    const auto number = [&](double value) { return full({}, value, options_of(i)); };
    if (mode == "align_corners" || mode == "tf_crop_and_resize") {
        require(std::isfinite(axis.start) && std::isfinite(axis.end), "its region of interest is not finite");
        const Tensor last = number(static_cast<double>(axis.input - 1));
        const Tensor span = last * (axis.end - axis.start);
        return last * axis.start + (axis.output != 1          ? i * span / (axis.output - 1)
                                    : mode == "align_corners" ? i
                                                              : i + span / 2);
    }
    if (mode == "asymmetric" || (mode == "pytorch_half_pixel" && axis.output == 1)) {
        return i * axis.original / axis.resized;
    }
    const Tensor centre = (i + 0.5) * axis.original / axis.resized;
    if (mode == "half_pixel_symmetric") {
        const Tensor input = number(static_cast<double>(axis.input));
        return centre - 0.5 + input / 2 * (1 - axis.output / (input * axis.resized / axis.original));
    }
    return mode == "tf_half_pixel_for_nn" ? centre : centre - 0.5;
}

std::string_view rounding(At at, const Axis& axis) {
    return !is_early(at) ? std::string_view(at.word("nearest_mode")) : axis.scale() < 1 ? "ceil" : "floor";
}

Tensor nearest_positions(std::string_view mode, const Tensor& sources) {
    // A scale such as 1.2 is not exact in the file, and float32 rounds its error away.
    const Tensor x = f64(f32(sources));
    return mode == "floor"                ? floor(x)
           : mode == "ceil"               ? ceil(x)
           : mode == "round_prefer_floor" ? ceil(x - 0.5)
                                          : floor(x + 0.5);
}

/// Keys's kernel.
Tensor cubic(In x, double a) {
    return where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, where(x < 2, a * (((x - 5) * x + 8) * x - 4), 0));
}

/// Whether a nearest Resize has a whole scale, and only repeats each element. That takes fewer ops.
bool repeats_each(At at, const Axis& axis) {
    const std::string_view mode = transformation(at);
    return axis.original == 1 && at.integers(3).empty() && axis.resized == std::floor(axis.resized) &&
           (rounding(at, axis) == "floor" ? mode == "asymmetric" || mode == "tf_half_pixel_for_nn"
                                          : rounding(at, axis) != "ceil" && mode.ends_with("half_pixel"));
}

Tensor interpolated(At at, const Tensor& x, const Axis& axis, const Tensor& sources) {
    const bool is_cubic = at.word("mode") == "cubic";
    const bool blurs = at.flag("antialias") && axis.scale() < 1;
    const double reach = std::ceil((is_cubic ? 2 : 1) / (blurs ? axis.scale() : 1));
    require(2 * reach * axis.output <= max_table_size, "axis ", axis.axis, " would need more than ", max_table_size,
            " weights");
    const auto taps = static_cast<Index>(2 * reach);
    const Tensor positions = floor(sources) + unsqueeze(arange(taps, options_of(sources)) + (1 - reach), 1);
    const Tensor distances = blurs ? abs(positions - sources) * axis.resized / axis.original : abs(positions - sources);
    Tensor weights = is_cubic ? cubic(distances, at.number("cubic_coeff_a")) : relu(1 - distances);
    weights = at.flag("exclude_outside") ? where((positions < 0) | (positions > axis.input - 1), 0, weights) : weights;
    const Tensor totals = sum(weights, {0});
    const Tensors shares = unstack(cast(weights / where(totals == 0, 1, totals), x.dtype()), 0);
    const Tensors places = unstack(cast<Index>(minimum(maximum(positions, 0), axis.input - 1)), 0);
    Tensor y;
    for (Index tap = 0; tap < taps; ++tap) {
        const Tensor term = take(x, axis.axis, places[tap]) * along_axis(shares[tap], axis.axis, x);
        y = y.is_none() ? term : y + term;
    }
    return y;
}

Tensor resized_axis(At at, const Tensor& x, const Axis& axis) {
    const bool is_nearest = at.word("mode") == "nearest";
    require(axis.output <= max_table_size, "axis ", axis.axis, " would need more than ", max_table_size, " weights");
    if (is_nearest && repeats_each(at, axis)) {
        return take(x, axis.axis,
                    trunc_divide(arange(axis.output, at.options(DType::int64)), static_cast<Index>(axis.resized)));
    }
    const Tensor sources = sources_of(at, axis);
    const Tensor y =
        is_nearest
            ? take(x, axis.axis,
                   cast<Index>(minimum(maximum(nearest_positions(rounding(at, axis), sources), 0), axis.input - 1)))
            : interpolated(at, x, axis, sources);
    return transformation(at) == "tf_crop_and_resize"
               ? where(along_axis((sources < 0) | (sources > axis.input - 1), axis.axis, x),
                       at.number("extrapolation_value"), y)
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
