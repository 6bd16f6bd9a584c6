#pragma once

#include <fluxnn/ints.hpp>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <type_traits>

namespace fluxnn {

enum class DType : std::uint8_t { float32, float64, int64, uint8, boolean };

template <class T>
concept Number = std::is_arithmetic_v<T>;

/// A C++ type that tensors hold.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::int64_t> ||
                  std::same_as<T, std::uint8_t> || std::same_as<T, bool>;

template <Element T>
inline constexpr DType dtype_of = std::same_as<T, float>          ? DType::float32
                                  : std::same_as<T, double>       ? DType::float64
                                  : std::same_as<T, std::int64_t> ? DType::int64
                                  : std::same_as<T, std::uint8_t> ? DType::uint8
                                                                  : DType::boolean;

constexpr bool is_floating(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

constexpr std::size_t element_bytes(DType dtype) {
    return dtype == DType::float32 ? 4 : dtype == DType::float64 || dtype == DType::int64 ? 8 : 1;
}

std::ostream& operator<<(std::ostream& out, DType dtype);

/// A C++ number of any type, kept exactly until it meets a tensor's type.
class Scalar {
public:
    template <Number T>
    Scalar(T number) : real_(static_cast<double>(number)), is_integer_(std::is_integral_v<T>) {
        if constexpr (std::is_integral_v<T>) {
            integer_ = Integer(+number).value;
        }
    }

    /// An ArgumentError if T is an integer type that cannot hold the number.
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
