// The data pass for an image with fewer channels than a register tile has columns. One product gives what each position
// sends through every tap, which fills the tile, and each cell then sums what reaches it.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>

namespace fluxnn::detail::cpu {

/// Whether this wastes clearly less than the direct pass.
bool suits_narrow_target(const Tensor& dx, const Tensor& dy, const ConvGeometry& conv);

void narrow_backward_data(const Tensor& dx, const Tensor& dy, const Tensor& weight, const Geometry& geometry,
                          const Epilogue& epilogue);

}  // namespace fluxnn::detail::cpu
