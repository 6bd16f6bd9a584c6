#pragma once

#include <fluxnn/tensor.hpp>

namespace fluxnn::detail {

/// The Q of a tall matrix's QR decomposition, in float64, with the signs that make R's diagonal positive. Without those
/// signs, a normal matrix's Q would not be uniform over the orthogonal matrices.
Tensor orthonormal_columns(const Tensor& tall);

}  // namespace fluxnn::detail
