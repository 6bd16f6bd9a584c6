// From values known at run time to template arguments.
#pragma once

#include <fluxnn/dtype.hpp>

#include <utility>

namespace fluxnn::detail {

/// Calls `body` with a zero of the floating type.
template <class Body>
void with_floating_type(DType dtype, const Body& body) {
    dtype == DType::float32 ? body(float{}) : body(double{});
}

/// Calls `body` with a zero of the type that holds `dtype`. Kernels treat bool as uint8.
template <class Body>
void with_type(DType dtype, const Body& body) {
    if (is_floating(dtype)) {
        with_floating_type(dtype, body);
    } else {
        dtype == DType::int64 ? body(std::int64_t{}) : body(std::uint8_t{});
    }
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
