// Integer inputs that say where the parts of a batch begin and end.
#pragma once

#include <fluxnn/internal/shared_code.hpp>
#include <fluxnn/tensor.hpp>

#include <string_view>

namespace fluxnn::detail {

/// Refuses any type but int64. `outputsize` knows only a shape, so there any type stands for it.
Tensor as_integers(std::string_view caller, std::string_view role, const Tensor& x);

/// The same integers, by way of a kernel that refuses any outside [0, limit). For those that `peek` cannot show.
Tensor checked_by_kernel(const Tensor& integers, Index limit);

/// Returns the lengths of the sequences of (N, T, ...), each from 0 to T. They may be none.
Tensor checked_lengths(std::string_view caller, std::string_view role, const Tensor& lengths, const Tensor& x);

/// True for the steps of (N, T, ...) before each sequence's end. It has the rank of `x`.
Tensor within_lengths(const Tensor& lengths, const Tensor& x);

/// `x` with zeros after each sequence's end, since even a gradient of 0 would propagate a NaN that lay there.
Tensor without_padding(const Tensor& x, const Tensor& lengths);

}  // namespace fluxnn::detail
