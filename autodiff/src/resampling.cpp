// Reading images between their pixels. Every mode is a weighted sum of gathered taps, axis by axis.
#include <fluxnn/products.hpp>
#include <fluxnn/resampling.hpp>

#include <cmath>

#include "composed.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// For every point, a pixel of one axis and its share of the result.
struct Tap {
    Tensor pixel;
    Tensor weight;  ///< none for the only tap
};

/// Brings places on an axis, counted in pixels, onto it. Zeros are dealt with later.
Tensor folded(Tensor place, Index length, const GridSampleOptions& options) {
    if (options.padding_mode == GridPadding::zeros) {
        return place;
    }
    if (options.padding_mode == GridPadding::reflection && length > 1) {
        const double mirror = options.align_corners ? 0 : -0.5;
        const Index span = options.align_corners ? length - 1 : length;
        const Tensor distance = abs(place - mirror);
        const Tensor phase = distance - floor(distance / (2 * span)) * (2 * span);
        place = where(phase < span, phase, 2 * span - phase) + mirror;
    }
    return saturate(place, 0, static_cast<double>(length - 1));
}

std::vector<Tap> taps_at(const Tensor& given, Index length, const GridSampleOptions& options) {
    // As in PyTorch, a cubic's taps are each brought onto the axis, and otherwise the point itself is.
    const bool is_cubic = options.mode == Interpolation::cubic;
    const Tensor place = is_cubic ? given : folded(given, length, options);
    if (options.mode == Interpolation::nearest) {
        return {{round(place), {}}};
    }
    const Tensor pixel = floor(place);
    const Tensor t = place - pixel;
    const Tensor u = 1 - t;
    if (!is_cubic) {
        return {{pixel, u}, {pixel + 1, t}};
    }
    constexpr double a = -0.75;
    const auto near = [](In distance) { return ((a + 2) * distance - (a + 3)) * square(distance) + 1; };
    const auto at = [&](int offset) { return folded(pixel + offset, length, options); };
    return {{at(-1), a * t * square(u)}, {at(0), near(t)}, {at(1), near(u)}, {at(2), a * u * square(t)}};
}

/// `flat` is (N, C, pixels), and `first` is what the earlier axes add to each tap's pixel.
Tensor weighted_taps(const Tensor& flat, std::span<const std::vector<Tap>> axes, const Tensor& first) {
    if (axes.empty()) {
        return gather(flat, 2, first, IndexCheck::never);
    }
    Tensor total;
    for (const Tap& tap : axes.front()) {
        const Tensor values = weighted_taps(flat, axes.subspan(1), first.is_none() ? tap.pixel : first + tap.pixel);
        const Tensor term = tap.weight.is_none() ? values : values * tap.weight;
        total = total.is_none() ? term : total + term;
    }
    return total;
}

/// Reads (N, C, spatial...) at `places`, which for each spatial axis are (N or 1, 1, points), counted in pixels.
Tensor sampled(const Tensor& x, const std::vector<Tensor>& places, const GridSampleOptions& options) {
    // One ring of zeros serves all taps outside. A weight of 0 would not do, since a pixel may be infinite.
    const Index ring = options.padding_mode == GridPadding::zeros ? 1 : 0;
    Ints widths = Ints::filled(2 * x.rank(), ring);
    std::fill_n(widths.begin(), 4, 0);
    const Tensor image = ring > 0 ? surround(x, widths, 0) : x;
    const Shape& shape = image.shape();
    std::vector<std::vector<Tap>> axes;
    for (Index axis = 2; axis < x.rank(); ++axis) {
        axes.push_back(taps_at(places[axis - 2], x.shape()[axis], options));
        for (Tap& tap : axes.back()) {
            const Tensor pixel = clamp(cast<Index>(tap.pixel + ring), 0, shape[axis] - 1);
            tap.pixel = pixel * element_count(shape.from(axis + 1));
        }
    }
    return weighted_taps(reshape(image, {shape[0], shape[1], element_count(shape.from(2))}), axes, {});
}

/// `points` is what the places are computed from.
void check_sampling(const char* op, const Tensor& x, const Tensor& points, const GridSampleOptions& options) {
    if (options.mode > Interpolation::cubic || options.padding_mode > GridPadding::reflection) {
        throw ArgumentError(op, "an option is not one of its enumeration's values");
    }
    if (element_count(x.shape().from(2)) == 0) {
        throw ShapeError(op, text("shape ", x.shape(), " has an empty spatial axis"));
    }
    if (options.mode != Interpolation::nearest || is_floating(x.dtype())) {
        check_floating(op, x);
        check_same_dtype(op, x, points);
    }
    check_floating(op, points);
    common_device(op, x.device(), points);
}

/// Each pixel's distance from the middle of its axis, in the shape of one channel of `image`, flattened.
Tensor from_centre(const Shape& image, Index axis, const TensorOptions& options) {
    const Shape lengths = image.from(2);
    const Tensor line = arange(image[axis], options) - static_cast<double>(image[axis] - 1) / 2;
    const Shape along = with_length(Ints::filled(lengths.size(), 1), axis - 2, image[axis]);
    return reshape(broadcast_to(reshape(line, along), lengths), {element_count(lengths)});
}

/// How many pixels a grid's unit is.
double pixels_per_unit(Index length, bool align_corners) {
    return static_cast<double>(align_corners ? length - 1 : length) / 2;
}

/// `cosine` and `sine` are (N or 1, 1, 1).
Tensor rotated(const Tensor& x, Tensor cosine, Tensor sine, RotateOptions options) {
    const GridSampleOptions sampling{options.method, options.padding_mode, false};
    check_sampling("imrotate", x, cosine, sampling);
    // A quarter turn can put every place halfway between two pixels. Unless they all round the same way, whatever the
    // rounding of pi, some pixels are taken twice and others never.
    const bool is_nearest = options.method == Interpolation::nearest;
    if (is_nearest) {
        constexpr double rounding_of_pi = 1e-6;
        const Tensor upright = abs(sine) < rounding_of_pi;
        const Tensor sideways = abs(cosine) < rounding_of_pi;
        cosine = where(upright | sideways, round(cosine), cosine);
        sine = where(upright | sideways, round(sine), sine);
    }
    const Tensor down = from_centre(x.shape(), 2, options_of(cosine));
    const Tensor right = from_centre(x.shape(), 3, options_of(cosine));
    std::vector places{cosine * down + sine * right + pixels_per_unit(x.shape()[2], true),
                       cosine * right - sine * down + pixels_per_unit(x.shape()[3], true)};
    for (Tensor& place : places) {
        place = is_nearest ? floor(place + 0.5) : place;
    }
    return reshape(sampled(x, places, sampling), x.shape());
}

}  // namespace

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
    const Index axes = std::clamp<Index>(x.rank() - 2, 1, max_spatial_rank);
    check_spatial_rank("grid_sample", x.shape(), axes);
    const Index batch = x.shape()[0];
    if (grid.rank() != x.rank() || grid.shape()[0] != batch || grid.shape()[-1] != axes) {
        throw ShapeError("grid_sample", text("expected a grid of ", x.rank(), " axes, (", batch, ", ..., ", axes,
                                             "), for images of shape ", x.shape(), ", got shape ", grid.shape()));
    }
    check_sampling("grid_sample", x, grid, options);
    const Shape result = with_axis(without_axis(grid.shape(), axes + 1), 1, x.shape()[1]);
    const Tensor points = reshape(grid, {batch, 1, element_count(result.from(2)), axes});
    std::vector<Tensor> places;
    for (Index axis = 0; axis < axes; ++axis) {
        const Index length = x.shape()[axis + 2];
        const Tensor place =
            (selectdim(points, 3, axes - 1 - axis) + 1) * pixels_per_unit(length, options.align_corners);
        places.push_back(options.align_corners ? place : place - 0.5);
    }
    return reshape(sampled(x, places, options), result);
}

Tensor affine_grid(const Tensor& theta, const Shape& shape, AffineGridOptions options) {
    const Index axes = std::clamp<Index>(shape.size() - 2, 1, max_spatial_rank);
    check_spatial_rank("affine_grid", shape, axes);
    check_floating("affine_grid", theta);
    check_shape("affine_grid", "theta", theta, {shape[0], axes, axes + 1});
    Shape result = without_axis(shape, 1);
    result.push_back(axes);
    in_name_of("affine_grid", [&] { return element_count(result); });
    std::vector<Tensor> coordinates;
    for (Index axis = shape.size() - 1; axis >= 2; --axis) {
        const double unit = shape[axis] > 1 ? pixels_per_unit(shape[axis], options.align_corners) : 1;
        coordinates.push_back(from_centre(shape, axis, options_of(theta)) / unit);
    }
    coordinates.push_back(ones_like(coordinates.front()));
    return reshape(matmul(stack(coordinates, 1), transpose(theta)), result);
}

Tensor imrotate(const Tensor& x, double angle, RotateOptions options) {
    check_spatial_rank("imrotate", x.shape(), 2);
    check_finite("imrotate", "the angle", angle);
    const auto factor = [&](double value) {
        // So that a quarter turn only moves pixels, although pi is rounded.
        const double exact = std::abs(value) < 1e-15 ? 0 : value;
        return full({1, 1, 1}, exact, {is_floating(x.dtype()) ? x.dtype() : DType::float32, x.device()});
    };
    return rotated(x, factor(std::cos(angle)), factor(std::sin(angle)), options);
}

Tensor imrotate(const Tensor& x, const Tensor& angles, RotateOptions options) {
    check_spatial_rank("imrotate", x.shape(), 2);
    check_floating("imrotate", angles);
    check_shape("imrotate", "the angles", angles, {x.shape()[0]});
    const Tensor each = reshape(angles, {angles.size(), 1, 1});
    return rotated(x, cos(each), sin(each), options);
}

}  // namespace fluxnn
