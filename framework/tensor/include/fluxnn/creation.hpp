#pragma once

#include <fluxnn/random.hpp>
#include <fluxnn/tensor.hpp>

#include <iterator>
#include <optional>

namespace fluxnn {

/// The element type, device and generator of a new tensor, as for `zeros` and `rand`.
struct TensorOptions {
    std::optional<DType> dtype{};  ///< the element type: by default float32, but int64 for randint, randperm and arange
    Device device{};               ///< where the tensor is made; the CPU by default
    Rng rng{};                     ///< what a random tensor draws from; the default generator, unless given
};

/// The type and device of `x`, for making a tensor that goes with it.
TensorOptions options_of(const Tensor& x);

/// A tensor with `value` in every element. It is float32 on the CPU unless the options say otherwise.
Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
/// A tensor of zeros. It is float32 on the CPU unless the options say otherwise.
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
/// A tensor of ones. It is float32 on the CPU unless the options say otherwise.
Tensor ones(const Shape& shape, const TensorOptions& options = {});
/// The vector 0, 1, ..., count - 1, which is int64 by default.
Tensor arange(std::int64_t count, const TensorOptions& options = {});
/// Random floats, uniform in [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Random floats from the standard normal distribution.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// Random integers, uniform in [low, high) and int64 by default. An empty range is an ArgumentError.
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const TensorOptions& options = {});
/// The integers from 0 to count - 1 in a random order, which are int64 by default.
Tensor randperm(std::int64_t count, const TensorOptions& options = {});

/// A tensor with the shape, type and device of `x`, and `value` in every element.
Tensor full_like(const Tensor& x, Scalar value);
/// Zeros with the shape, type and device of `x`.
Tensor zeros_like(const Tensor& x);
/// Ones with the shape, type and device of `x`.
Tensor ones_like(const Tensor& x);
/// Random floats, uniform in [0, 1), with the shape, type and device of `x`.
Tensor rand_like(const Tensor& x);
/// Standard normal random floats with the shape, type and device of `x`.
Tensor randn_like(const Tensor& x);

namespace detail {

Tensor borrow(void* pointer, const Shape& shape, DType dtype, bool writable);
/// A new row-major host tensor for exactly `count` values, and its memory.
std::pair<Tensor, void*> tensor_to_fill(const Shape& shape, DType dtype, std::size_t count);

template <class Range>
concept RangeOfNumbers = requires(const Range& values) { Scalar(*std::begin(values)); };

template <Element T, class Range>
Tensor tensor_from(const Shape& shape, const Range& values) {
    const auto [result, memory] = tensor_to_fill(shape, dtype_of<T>, std::size(values));
    T* next = static_cast<T*>(memory);
    for (const Scalar value : values) {
        *next++ = value.as<T>();
    }
    return result;
}

}  // namespace detail

/// A host tensor of element type T, from a braced list in row-major order. A wrong count is a ShapeError.
template <Element T = float>
Tensor tensor(const Shape& shape, std::initializer_list<Scalar> values) {
    return detail::tensor_from<T>(shape, values);
}

template <Element T = float, detail::RangeOfNumbers Range>
/// A host tensor of element type T, copied from a range in row-major order. A wrong count is a ShapeError.
Tensor tensor(const Shape& shape, const Range& values) {
    return detail::tensor_from<T>(shape, values);
}

/// Wraps row-major host memory without a copy. It must outlive the tensor and its views.
template <Element T>
Tensor borrow(T* pointer, const Shape& shape) {
    return detail::borrow(pointer, shape, dtype_of<T>, true);
}

/// Wraps read-only, row-major host memory without a copy. It must outlive the tensor and its views. Writing to the
/// tensor is an ArgumentError.
template <Element T>
Tensor borrow(const T* pointer, const Shape& shape) {
    return detail::borrow(const_cast<T*>(pointer), shape, dtype_of<T>, false);
}

}  // namespace fluxnn
