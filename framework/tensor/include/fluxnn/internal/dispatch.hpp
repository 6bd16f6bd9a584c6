// From values known at run time to template arguments.
#pragma once

#include <fluxnn/dtype.hpp>

#include <utility>

namespace fluxnn::detail {

/// Calls `body` with a zero of the type that holds `dtype`. Kernels treat bool as uint8.
template <class Body>
void with_type(DType dtype, const Body& body) {
    switch (dtype) {  // without a default, so that the compiler points here for a new type
        case DType::float32: return body(float{});
        case DType::float64: return body(double{});
        case DType::int64: return body(std::int64_t{});
        case DType::uint8:
        case DType::boolean: return body(std::uint8_t{});
    }
}

/// Like `with_type`, for a type that has been checked to be floating.
template <class Body>
void with_floating_type(DType dtype, const Body& body) {
    with_type(dtype, [&]<class T>(T zero) {
        if constexpr (std::is_floating_point_v<T>) {
            body(zero);
        }
    });
}

template <class Enum, class Body, int... Values>
void with_constant(Enum value, const Body& body, std::integer_sequence<int, Values...> /*candidates*/) {
    ((static_cast<int>(value) == Values ? body(std::integral_constant<Enum, static_cast<Enum>(Values)>{}) : void()),
     ...);
}

/// Calls `body` with `value` as a std::integral_constant. The enumeration ends in `count`.
template <class Enum, class Body>
void with_constant(Enum value, const Body& body) {
    with_constant(value, body, std::make_integer_sequence<int, static_cast<int>(Enum::count)>{});
}

}  // namespace fluxnn::detail
