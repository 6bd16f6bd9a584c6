// The ways to do a pass of a convolution. `kernel_for` chooses one by fixed rules.
#pragma once

#include <fluxnn/internal/only_inference.hpp>

#include "cpu/tuned/kernels.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

/// One pass. The forward pass takes x to y, and the data pass dy to dx. The filter pass has x as its source and dy as
/// its target, and writes the weight.
struct Convolution {
    Tensor source;
    Tensor target;
    Tensor weight;
    Tensor bias;
    Geometry window;
    Index groups;
    bool relu;
    bool transposed;  ///< it is the data pass
    bool of_filter;
    Index samples = source.shape()[0];
    Index sources = source.shape()[1];  ///< these two count channels
    Index targets = target.shape()[1];
};

/// Direct convolution, which takes any geometry.
Prepared direct_kernel(const Convolution& pass);

/// For a forward pass to fewer channels than would fill a vector.
bool suits_planar(const Convolution& pass);
Prepared planar_kernel(const Convolution& pass);

/// For as many groups as there are channels on each side.
Prepared depthwise_kernel(const Convolution& pass);

/// 3x3 convolution at stride 1 by Winograd's method. F(2x2, 3x3) takes 16 products for a tile in place of 36, and no
/// output touches an input outside its own window. On one axis, F(2, 3) takes 4 in place of 6. F(4x4, 3x3) takes 36 in
/// place of 144, but has larger rounding errors. It suits where there are enough channels and tiles to repay the
/// transforms.
bool suits_winograd(const Convolution& pass);
Prepared winograd_kernel(const Convolution& pass);

/// The data pass as one product, which gives what each position sends through every tap. Each pixel then sums what
/// reaches it. It suits an image with too few channels to fill a register tile, and a source so small that the direct
/// pass would mostly multiply padding.
bool suits_col2im(const Convolution& pass);
Prepared col2im_kernel(const Convolution& pass);

/// Makes a method's kernel for the filter pass, or the one that takes an image to an image.
template <class ForImage, class ForFilter>
Prepared kernel_of(const Convolution& pass) {
    return can_train && pass.of_filter ? Prepared(std::make_unique<ForFilter>(pass)) : std::make_unique<ForImage>(pass);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
