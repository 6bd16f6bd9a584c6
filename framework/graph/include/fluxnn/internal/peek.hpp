#pragma once

#include <fluxnn/internal/shared_code.hpp>
#include <fluxnn/tensor.hpp>

#include <optional>
#include <vector>

namespace fluxnn::detail {

/// The values of an int64 tensor in row-major order, for checking them, even inside a step. There are none if that
/// would mean waiting for a GPU, or if the values are not yet known.
std::optional<std::vector<Index>> peek(const Tensor& integers);

}  // namespace fluxnn::detail
