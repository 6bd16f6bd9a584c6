// The ways to do a pass of a convolution. `kernel_for` chooses one by fixed rules.
#pragma once

#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

/// The forward pass or the data pass: each takes an image to an image.
struct ImageCall {
    Tensor target;
    Tensor source;
    Tensor weight;
    Tensor bias;
    ConvGeometry geometry;
    bool relu;
    bool transposed;
};

struct FilterCall {
    Tensor dweight;
    Tensor x;
    Tensor dy;
    ConvGeometry geometry;
};

/// Direct convolution, which takes any geometry.
Prepared direct_kernel(ImageCall pass);
Prepared direct_kernel(FilterCall pass);

/// For as many groups as there are channels on each side.
Prepared depthwise_kernel(ImageCall pass);
Prepared depthwise_kernel(FilterCall pass);

/// 3x3 convolution at stride 1 by Winograd's F(2x2, 3x3): 16 products for each 2x2 tile of outputs, in place of 36.
/// On one axis, F(2, 3) takes 4 for each pair in place of 6. Its coefficients are powers of two, and no output touches
/// an input outside its own window. It suits where there are enough channels and tiles to repay the transforms.
bool suits_winograd(const Tensor& x, const Tensor& y, const ConvGeometry& conv, bool has_constant_weights);
Prepared winograd_kernel(ImageCall pass);
Prepared winograd_kernel(FilterCall pass);

/// The data pass as one product, which gives what each position sends through every tap. Each pixel then sums what
/// reaches it. It suits an image with too few channels to fill a register tile, and a source so small that the direct
/// pass would mostly multiply padding.
bool suits_col2im(const Tensor& dx, const Tensor& dy, const ConvGeometry& conv);
Prepared col2im_kernel(ImageCall pass);

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
