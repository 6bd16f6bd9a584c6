// 3x3 convolution at stride 1 by Winograd's F(2x2, 3x3): 16 products for each 2x2 tile of outputs, in place of 36.
// On one axis, F(2, 3) takes 4 for each pair in place of 6.
// Its coefficients are powers of two, and no output touches an input outside its own window.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>

namespace fluxnn::detail::cpu {

/// Whether the geometry allows it, and there are enough channels and tiles to repay the transforms.
bool suits_winograd(const Tensor& x, const Tensor& y, const ConvGeometry& conv);

/// The forward pass or, if `transposed`, the data pass.
void winograd_image(const Tensor& target, const Tensor& source, const Tensor& weight, const Geometry& geometry,
                    const Epilogue& epilogue, bool transposed);
void winograd_filter(const Tensor& dweight, const Tensor& x, const Tensor& dy, const Geometry& geometry);

}  // namespace fluxnn::detail::cpu
