#pragma once

#include <fluxnn/dtype.hpp>

#include <iterator>

namespace fluxnn {
namespace detail {

/// The bytes that a saved model may ask for, unless its loader says otherwise.
inline constexpr std::int64_t usual_memory_limit = std::int64_t{4} << 30;

}  // namespace detail

/// Numbers in the caller's memory, from a span, vector or array. `Data` is `void` or `const void`.
template <class Data>
struct NumberSpan {
    template <class Range, class Pointer = decltype(std::data(std::declval<Range&>())),
              Element T = std::remove_cv_t<std::remove_pointer_t<Pointer>>>
        requires std::convertible_to<Pointer, Data*>
    NumberSpan(Range&& range) : data(std::data(range)), count(std::ssize(range)), dtype(dtype_of<T>) {}
    NumberSpan(Data* first, std::int64_t count, DType dtype) : data(first), count(count), dtype(dtype) {}

    Data* data;
    std::int64_t count;
    DType dtype;
};

}  // namespace fluxnn
