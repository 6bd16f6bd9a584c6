/// \file
/// Ops that read images (N, C, spatial...) at other places than their own pixels.
#pragma once

#include <fluxnn/tensor.hpp>
#include <fluxnn/window.hpp>

namespace fluxnn {

/// How an image is read at a point between its pixels. `linear` and `cubic` serve any number of axes.
enum class Interpolation : std::uint8_t {
    nearest,            ///< the value of the nearest pixel
    linear,             ///< a weighted mean of the two nearest pixels on each axis
    cubic,              ///< from the four nearest pixels on each axis, by PyTorch's kernel with a = -0.75
    bilinear = linear,  ///< another name for `linear`
    bicubic = cubic,    ///< another name for `cubic`
};

/// What lies outside an image: zeros, the nearest pixel of its border, or its mirror image.
enum class GridPadding : std::uint8_t {
    zeros,       ///< 0 outside the image
    border,      ///< the nearest pixel of the image's border
    reflection,  ///< the image, mirrored at its border
};

/// How `grid_sample` reads between and beyond an image's pixels.
struct GridSampleOptions {
    Interpolation mode = Interpolation::linear;     ///< how a point between pixels is read
    GridPadding padding_mode = GridPadding::zeros;  ///< what a point outside the image gives
    /// -1 and 1 are the centres of the corner pixels, not their outer edges. True is Flux's default, and false
    /// PyTorch's.
    bool align_corners = true;
};

/// Reads images (N, C, H, W) at the points of a grid (N, H', W', 2), and gives (N, C, H', W'). A point is (x, y), from
/// -1 at the left or top to 1 at the right or bottom. One or three spatial axes work alike, with x or (x, y, z).
/// Both arguments have gradients. `nearest` also takes images of integers.
///
///     grid_sample(images, affine_grid(theta, images.shape()))  // a spatial transformer
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

/// What the coordinates of `affine_grid` mean.
struct AffineGridOptions {
    /// -1 and 1 are the centres of the corner pixels, not their outer edges. Give `grid_sample` the same.
    bool align_corners = true;
};

/// The grid with which `grid_sample` makes images of `shape` (N, C, H, W). Each matrix of `theta` (N, 2, 3) takes a
/// point (x, y, 1) of the result to the point that it reads. For (N, C, D, H, W), `theta` is (N, 3, 4).
Tensor affine_grid(const Tensor& theta, const Shape& shape, AffineGridOptions options = {});

/// How `imrotate` reads between and beyond an image's pixels.
struct RotateOptions {
    Interpolation method = Interpolation::linear;   ///< how a point between pixels is read
    GridPadding padding_mode = GridPadding::zeros;  ///< what fills the corners that come from outside the image
};

/// Turns images (N, C, H, W) anticlockwise about their centres, by an angle in radians. Their size stays the same.
Tensor imrotate(const Tensor& x, double angle, RotateOptions options = {});
/// Turns each image of (N, C, H, W) anticlockwise by its own angle in radians. The N angles have gradients.
Tensor imrotate(const Tensor& x, const Tensor& angles, RotateOptions options = {});

/// Where the windows of `unfold` and `fold` lie.
struct UnfoldOptions {
    Ints stride = 1;    ///< from one window to the next: one integer, or one for each spatial axis
    Padding pad = 0;    ///< zeros around the image: widths, a SamePad or a CausalPad
    Ints dilation = 1;  ///< between a window's taps: one integer, or one for each spatial axis
};

/// The windows that a convolution would read from (N, C, spatial...), as the columns of (N, C * taps, windows).
///
///     unfold(images, {4, 4}, {.stride = 4})  // (N, 3, 32, 32) to (N, 48, 64)
Tensor unfold(const Tensor& x, const Extents& kernel, const UnfoldOptions& options = {});
/// The adjoint of `unfold`: adds each column of (N, C * taps, windows) to its window in an image (N, C, size...).
Tensor fold(const Tensor& columns, const Extents& size, const Extents& kernel, const UnfoldOptions& options = {});

}  // namespace fluxnn
