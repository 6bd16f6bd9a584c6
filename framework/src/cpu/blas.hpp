#pragma once

#include <fluxnn/tensor.hpp>

namespace fluxnn::detail::cpu {

/// False where no_blas.cpp takes the place of blas.cpp.
bool has_blas();

/// `Backend::matmul` without an epilogue, through xtensor-blas or else a plain loop.
void blas_matmul(const Tensor& out, const Tensor& a, const Tensor& b);

}  // namespace fluxnn::detail::cpu
