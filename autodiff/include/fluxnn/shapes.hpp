/// \file
/// Ops that rearrange elements. Negative axes count from the end.
#pragma once

#include <fluxnn/tensor.hpp>

#include <limits>

namespace fluxnn {

/// The same elements in another shape, of which one length may be -1, for what is left. It keeps row-major order
/// whatever the layout, and shares memory where it can.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Reshapes (N, ...) to (N, the rest), in C, H, W order whatever the layout.
Tensor flatten(const Tensor& x);
/// A view whose axis i is axis `order[i]` of `x`.
Tensor permutedims(const Tensor& x, const Ints& order);
/// A view with the last two axes swapped.
Tensor transpose(const Tensor& x);
/// Inserts an axis of length 1.
Tensor unsqueeze(const Tensor& x, std::int64_t axis);
/// Removes an axis of length 1.
Tensor squeeze(const Tensor& x, std::int64_t axis);
/// A read-only view that repeats elements.
Tensor broadcast_to(const Tensor& x, const Shape& shape);

/// As the `end` of a slice, it stands for the axis's length.
inline constexpr std::int64_t to_end = INT64_MAX;

/// A view of every `step`th position of [begin, end) along an axis. Negative bounds count from the end, and one outside
/// the axis is a ShapeError.
Tensor slice(const Tensor& x, std::int64_t axis, std::int64_t begin, std::int64_t end = to_end, std::int64_t step = 1);
/// A view of one position of an axis, without that axis.
Tensor selectdim(const Tensor& x, std::int64_t axis, std::int64_t index);
/// A copy in which these axes run backwards.
Tensor reverse(const Tensor& x, const Ints& axes);
/// A copy whose elements have moved on by a shift for each axis. Those that leave at one end come back at the other.
///
///     roll(images, {-3, -3}, {2, 3})
Tensor roll(const Tensor& x, const Ints& shifts, const Ints& axes);

/// Joins tensors along an existing axis. Their other lengths must be equal.
Tensor cat(const std::vector<Tensor>& parts, std::int64_t axis);
/// Joins tensors of one shape along a new axis.
Tensor stack(const std::vector<Tensor>& parts, std::int64_t axis = 0);
/// Cuts an axis of n positions into exactly `count` views, of length ceil(n / count) until the axis runs out.
std::vector<Tensor> chunk(const Tensor& x, std::int64_t count, std::int64_t axis = 0);
/// Consecutive views of these lengths, which must add up to the axis's.
///
///     const Tensors parts = split(qkv, {128, 32, 32}, -1);
std::vector<Tensor> split(const Tensor& x, const std::vector<std::int64_t>& sizes, std::int64_t axis = 0);
/// A view of each position of an axis, without that axis: `selectdim` for all of them.
std::vector<Tensor> unstack(const Tensor& x, std::int64_t axis = 0);

/// NumPy's take_along_axis: `index` is int64 with the rank of `x`, and the other axes broadcast. A position outside
/// [0, length) is an ArgumentError.
Tensor gather(const Tensor& x, std::int64_t axis, const Tensor& index);
/// The adjoint of `gather`: zeros with `length` positions on `axis`, to which each value is added at its position.
Tensor scatter_add(const Tensor& values, std::int64_t axis, const Tensor& index, std::int64_t length);

}  // namespace fluxnn
