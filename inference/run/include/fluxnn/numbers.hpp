#pragma once

#include <fluxnn/dtype.hpp>

#include <iterator>

namespace fluxnn {
namespace detail {

/// The bytes that a saved model may ask for, unless its loader says otherwise.
inline constexpr std::int64_t usual_memory_limit = std::int64_t{4} << 30;

}  // namespace detail

/// An input or output of a Predictor or a Streamer in the caller's memory, which it does not own. A span, vector or
/// array converts to it. `Data` is `const void` for an input, and `void` for an output.
template <class Data>
struct NumberSpan {
    /// Refers to the elements of a span, vector or array, whose type gives the `dtype`.
    template <class Range, class Pointer = decltype(std::data(std::declval<Range&>())),
              Element T = std::remove_cv_t<std::remove_pointer_t<Pointer>>>
        requires std::convertible_to<Pointer, Data*>
    NumberSpan(Range&& range) : data(std::data(range)), count(std::ssize(range)), dtype(dtype_of<T>) {}
    /// Refers to `count` numbers of this type, from `first` on.
    NumberSpan(Data* first, std::int64_t count, DType dtype) : data(first), count(count), dtype(dtype) {}

    Data* data;          ///< the first number
    std::int64_t count;  ///< of numbers, not of bytes
    DType dtype;         ///< the type of the numbers
};

}  // namespace fluxnn
