#pragma once

#include <fluxnn/ints.hpp>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <type_traits>

namespace fluxnn {

/// The type of a tensor's elements. Ops never convert between types: `cast` does.
enum class DType : std::uint8_t {
    float32,  ///< `float`, the usual type
    float64,  ///< `double`
    int64,    ///< `std::int64_t`, for classes and indices
    uint8,    ///< `std::uint8_t`
    boolean,  ///< `bool`, in one byte, for comparisons and masks
};

/// Any built-in integer or floating type, or bool.
template <class T>
concept Number = std::is_arithmetic_v<T>;

/// A C++ type that tensors hold: `float`, `double`, `std::int64_t`, `std::uint8_t` or `bool`.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::int64_t> ||
                  std::same_as<T, std::uint8_t> || std::same_as<T, bool>;

/// The DType of a C++ element type: `dtype_of<float>` is `DType::float32`.
template <Element T>
inline constexpr DType dtype_of = std::same_as<T, float>          ? DType::float32
                                  : std::same_as<T, double>       ? DType::float64
                                  : std::same_as<T, std::int64_t> ? DType::int64
                                  : std::same_as<T, std::uint8_t> ? DType::uint8
                                                                  : DType::boolean;

/// Whether the type is float32 or float64.
constexpr bool is_floating(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

/// The bytes that one element of this type takes: 1, 4 or 8.
constexpr std::size_t element_bytes(DType dtype) {
    return dtype == DType::float32 ? 4 : dtype == DType::float64 || dtype == DType::int64 ? 8 : 1;
}

/// Prints "float32", "float64", "int64", "uint8" or "bool".
std::ostream& operator<<(std::ostream& out, DType dtype);

/// A C++ number of any type, kept exactly until it meets a tensor's type.
class Scalar {
public:
    /// Converts from any built-in number or bool.
    template <Number T>
    Scalar(T number) : real_(static_cast<double>(number)), is_integer_(std::is_integral_v<T>) {
        if constexpr (std::is_integral_v<T>) {
            integer_ = Integer(+number).value;
        }
    }

    /// The number as a T. It is an ArgumentError if T is an integer type that cannot hold the number.
    template <Element T>
    T as() const {
        if constexpr (std::is_floating_point_v<T>) {
            return static_cast<T>(real_);
        } else {
            return static_cast<T>(exact_integer(dtype_of<T>));
        }
    }

    /// Whether both fill any tensor with the same bits. So a NaN equals itself, and 0 differs from -0.
    friend bool operator==(const Scalar& a, const Scalar& b);

private:
    std::int64_t exact_integer(DType dtype) const;

    double real_;
    std::int64_t integer_ = 0;
    bool is_integer_;
};

}  // namespace fluxnn
