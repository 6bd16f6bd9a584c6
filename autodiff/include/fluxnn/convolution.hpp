/// \file
/// The convolution ops. Their layers are in conv.hpp.
#pragma once

#include <fluxnn/activation.hpp>
#include <fluxnn/window.hpp>

namespace fluxnn {

/// How the function `conv` slides its kernel.
struct ConvolveOptions {
    Ints stride = 1;          ///< from one output to the next: one integer, or one for each spatial axis
    Padding pad = 0;          ///< zeros around the input: widths, a SamePad or a CausalPad
    Ints dilation = 1;        ///< between the kernel's taps: one integer, or one for each spatial axis
    std::int64_t groups = 1;  ///< into which the channels are divided. An output reads only its own group's inputs
};

/// Cross-correlates (N, C, spatial...) with a weight (out, C / groups, kernel...), on 1 to 3 spatial axes.
Tensor conv(const Tensor& x, const Tensor& weight, const ConvolveOptions& options = {});

namespace detail {

/// With a resolved window, and the bias (or none) and activation in the same kernel.
Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const Activation& activation,
            const Window& window, std::int64_t groups);

/// The adjoint of that convolution. `weight` is (C, out / groups, kernel...).
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias, const Activation& activation,
                      const Window& window, const Ints& outpad, std::int64_t groups);

/// Throws a ShapeError unless `x` is (N, channels) and `spatial_rank` more axes, none of them empty.
void check_image(std::string_view caller, const Tensor& x, std::int64_t spatial_rank, std::int64_t channels);

}  // namespace detail
}  // namespace fluxnn
