#pragma once

#include <fluxnn/random.hpp>
#include <fluxnn/tensor.hpp>

#include <iterator>
#include <optional>

namespace fluxnn {

struct TensorOptions {
    std::optional<DType> dtype{};  ///< float32, but int64 for randint, randperm and arange
    Device device{};
    Rng rng{};
};

/// The type and device of `x`, for making a tensor that goes with it.
TensorOptions options_of(const Tensor& x);

Tensor full(const Shape& shape, Scalar value, const TensorOptions& options = {});
Tensor zeros(const Shape& shape, const TensorOptions& options = {});
Tensor ones(const Shape& shape, const TensorOptions& options = {});
/// 0, 1, ..., count - 1.
Tensor arange(std::int64_t count, const TensorOptions& options = {});
/// Uniform in [0, 1).
Tensor rand(const Shape& shape, const TensorOptions& options = {});
/// Standard normal.
Tensor randn(const Shape& shape, const TensorOptions& options = {});
/// Uniform integers in [low, high).
Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape, const TensorOptions& options = {});
/// 0 to count - 1 in a random order.
Tensor randperm(std::int64_t count, const TensorOptions& options = {});

Tensor full_like(const Tensor& x, Scalar value);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
Tensor rand_like(const Tensor& x);
Tensor randn_like(const Tensor& x);

namespace detail {

Tensor borrow(void* pointer, const Shape& shape, DType dtype, bool writable);
/// A new row-major host tensor for exactly `count` values, and its memory.
std::pair<Tensor, void*> tensor_to_fill(const Shape& shape, DType dtype, std::size_t count);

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

/// A host tensor of element type T, from values in row-major order.
template <Element T = float>
Tensor tensor(const Shape& shape, std::initializer_list<Scalar> values) {
    return detail::tensor_from<T>(shape, values);
}

template <Element T = float, class Range>
    requires requires(const Range& values) { Scalar(*std::begin(values)); }
Tensor tensor(const Shape& shape, const Range& values) {
    return detail::tensor_from<T>(shape, values);
}

/// Wraps row-major host memory without a copy. It must outlive the tensor and its views.
template <Element T>
Tensor borrow(T* pointer, const Shape& shape) {
    return detail::borrow(pointer, shape, dtype_of<T>, true);
}

/// The same for read-only memory: writing to the tensor is an ArgumentError.
template <Element T>
Tensor borrow(const T* pointer, const Shape& shape) {
    return detail::borrow(const_cast<T*>(pointer), shape, dtype_of<T>, false);
}

}  // namespace fluxnn
