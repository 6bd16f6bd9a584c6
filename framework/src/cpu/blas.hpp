#pragma once

#include <fluxnn/tensor.hpp>

namespace fluxnn::detail::cpu {

/// `Backend::matmul` without an epilogue, through xtensor-blas.
void blas_matmul(const Tensor& out, const Tensor& a, const Tensor& b);

}  // namespace fluxnn::detail::cpu
