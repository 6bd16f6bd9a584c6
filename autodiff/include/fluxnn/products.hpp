#pragma once

#include <fluxnn/activation.hpp>

namespace fluxnn {

/// NumPy's matmul: the last two axes are matrices and the others broadcast; a vector is a row or a column.
Tensor matmul(const Tensor& a, const Tensor& b);

/// activation(x weightᵀ + bias) on the last axis of `x`, in one kernel. `weight` is (out, in), and `bias` may be none.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Activation& activation = identity);

}  // namespace fluxnn
