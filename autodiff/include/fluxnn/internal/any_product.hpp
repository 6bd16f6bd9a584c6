#pragma once

#include <fluxnn/tensor.hpp>

namespace fluxnn::detail {

/// `matmul` that takes integers too.
Tensor any_product(const Tensor& a, const Tensor& b);

}  // namespace fluxnn::detail
