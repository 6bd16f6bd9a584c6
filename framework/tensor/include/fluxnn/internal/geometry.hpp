// Where a window lies on its input: the one description that every layer, pass and device works from.
#pragma once

#include <fluxnn/internal/shared_code.hpp>
#include <fluxnn/window.hpp>

namespace fluxnn::detail {

inline constexpr int max_spatial_rank = 3;

/// The real pixels of one window along one axis: `count` of them, `step` apart.
struct AxisPixels {
    Index first;
    Index count;
    Index step;
    Index first_tap;     ///< how many taps lie in the padding before them
    Index with_padding;  ///< the taps inside the padded input, so without ceil mode's overhang
};

struct IndexRange {
    Index begin;
    Index end;
};

struct AxisGeometry {
    Index input = 1;
    Index output = 1;
    Index kernel = 1;
    Index stride = 1;
    Index dilation = 1;
    Index before = 0;
    Index after = 0;
    bool adaptive = false;  ///< windows are PyTorch's bins, and only `input` and `output` count

    FLUXNN_SHARED Index span() const { return dilation * (kernel - 1) + 1; }

    FLUXNN_SHARED AxisPixels pixels(Index out) const {
        if (adaptive) {
            const Index first = out * input / output;
            const Index count = ceil_div((out + 1) * input, output) - first;
            return {first, count, 1, 0, count};
        }
        const Index start = out * stride - before;
        const Index skipped = taps_before(0, start);
        return {start + skipped * dilation, taps_before(input, start) - skipped, dilation, skipped,
                taps_before(input + after, start)};
    }

    /// The outputs whose windows reach over this input pixel. A dilated one may still step past it.
    FLUXNN_SHARED IndexRange windows_over(Index in) const {
        if (adaptive) {
            return {in * output / input, ceil_div((in + 1) * output, input)};
        }
        const Index earliest_start = in + before - span() + 1;
        const Index end = (in + before) / stride + 1;
        return {earliest_start > 0 ? ceil_div(earliest_start, stride) : 0, end < output ? end : output};
    }

    friend bool operator==(const AxisGeometry&, const AxisGeometry&) = default;

private:
    FLUXNN_SHARED Index taps_before(Index limit, Index start) const {
        if (limit <= start) {
            return 0;
        }
        return limit - start >= span() ? kernel : ceil_div(limit - start, dilation);
    }
};

/// Axes past `rank` have length 1, so kernels always loop over three.
struct Geometry {
    int rank = 0;
    std::array<AxisGeometry, max_spatial_rank> axes{};

    Shape input_shape(Index batch, Index channels) const;
    Shape output_shape(Index batch, Index channels) const;
    FLUXNN_SHARED Index taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
    FLUXNN_SHARED Index input_pixels() const { return axes[0].input * axes[1].input * axes[2].input; }
    FLUXNN_SHARED Index output_pixels() const { return axes[0].output * axes[1].output * axes[2].output; }

    friend bool operator==(const Geometry&, const Geometry&) = default;
};

/// "(N, C, H, W)" and the like.
std::string_view axis_names(Index spatial_rank);

/// Throws a ShapeError unless `shape` is (N, C) and this many spatial axes.
void check_spatial_rank(std::string_view caller, const Shape& shape, Index spatial_rank);

/// Throws a ShapeError if the window does not fit an input of this shape.
Geometry window_geometry(std::string_view caller, const Window& window, const Shape& input);

/// The geometry of the convolution whose adjoint takes this `input`. With an `outpad` as large as the stride, its
/// `output` stops short of the windows that would fit.
Geometry transposed_geometry(std::string_view caller, const Window& window, const Ints& outpad, const Shape& input);

/// One value for each of `rank` axes, from one or from `rank` of them, each at least `least`.
Ints per_axis(std::string_view caller, std::string_view option, const Ints& values, Index rank, Index least);

/// (before, after) for each of `rank` axes, from one, `rank` or twice as many integers, each at least `least`.
Ints per_side(std::string_view caller, std::string_view option, const Ints& values, Index rank, Index least);

/// The largest kernel, stride, dilation or padding. Products of two of them cannot overflow.
inline constexpr Index max_window_value = (Index{1} << 31) - 1;

}  // namespace fluxnn::detail
