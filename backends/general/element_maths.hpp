// What element-wise ops compute, on any device. NVRTC reads this file too, and has only what cuda/formulas/std.cuh
// gives it of the standard library.
#pragma once

#include <fluxnn/internal/element_ops.hpp>
#include <fluxnn/internal/shared_code.hpp>

#include <cmath>
#include <type_traits>

namespace fluxnn::detail {

template <class T>
FLUXNN_SHARED bool is_nan(T x) {
    return x != x;  // NOLINT(misc-redundant-expression)
}

/// Integers wrap around, as NumPy's do, where signed overflow would be undefined.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, std::uint64_t>;

/// The C library's `lgamma` writes the sign to a global, which threads would race for.
template <class T>
FLUXNN_SHARED T log_gamma(T x) {
#if defined(__linux__) && !defined(__CUDA_ARCH__)
    int sign = 0;
    return static_cast<T>(sizeof(T) == sizeof(float) ? ::lgammaf_r(static_cast<float>(x), &sign)
                                                     : ::lgamma_r(x, &sign));
#else
    return std::lgamma(x);
#endif
}

#if defined(__MINGW32__) && defined(__x86_64__)
/// MinGW replaces these with x87 code, which gets the sine of a large number wrong. This reaches Windows' own.
namespace c_library {

extern double (*const imported_sin)(double) asm("__imp_sin");
extern double (*const imported_cos)(double) asm("__imp_cos");
extern double (*const imported_tan)(double) asm("__imp_tan");
extern double (*const imported_pow)(double, double) asm("__imp_pow");

template <class T>
T sin(T x) {
    return static_cast<T>(imported_sin(x));
}
template <class T>
T cos(T x) {
    return static_cast<T>(imported_cos(x));
}
template <class T>
T tan(T x) {
    return static_cast<T>(imported_tan(x));
}
/// msvcrt.dll predates C99's rules for infinities and NaN.
template <class T>
T pow(T a, T b) {
    return std::isfinite(a) && std::isfinite(b) ? static_cast<T>(imported_pow(a, b)) : std::pow(a, b);
}

}  // namespace c_library
#else
namespace c_library = std;
#endif

template <class T>
FLUXNN_SHARED T apply_floating(UnaryOp op, T x) {
    switch (op) {
        case UnaryOp::sqrt: return std::sqrt(x);
        case UnaryOp::exp: return std::exp(x);
        case UnaryOp::expm1: return std::expm1(x);
        case UnaryOp::log: return std::log(x);
        case UnaryOp::log1p: return std::log1p(x);
        case UnaryOp::sin: return c_library::sin(x);
        case UnaryOp::cos: return c_library::cos(x);
        case UnaryOp::tan: return c_library::tan(x);
        case UnaryOp::atan: return std::atan(x);
        case UnaryOp::erf: return std::erf(x);
        case UnaryOp::erfc: return std::erfc(x);
        case UnaryOp::lgamma: return log_gamma(x);
        case UnaryOp::tanh: return std::tanh(x);
        case UnaryOp::sigmoid: return 1 / (1 + std::exp(-x));
        case UnaryOp::floor: return std::floor(x);
        case UnaryOp::ceil: return std::ceil(x);
        case UnaryOp::round: return std::rint(x);
        case UnaryOp::negate:  // these take integers too, in `apply`
        case UnaryOp::abs:
        case UnaryOp::sign:
        case UnaryOp::relu:
        case UnaryOp::count: break;
    }
    return x;
}

template <UnaryOp op, class T>
FLUXNN_SHARED T apply(T x) {
    const T zero = 0;
    if constexpr (op == UnaryOp::negate) {
        return static_cast<T>(-static_cast<Wrapping<T>>(x));
    } else if constexpr (op == UnaryOp::abs) {
        return x > zero ? x : static_cast<T>(zero - static_cast<Wrapping<T>>(x));
    } else if constexpr (op == UnaryOp::sign) {
        return x > zero ? T(1) : x == zero || is_nan(x) ? x : T(-1);
    } else if constexpr (op == UnaryOp::relu) {
        return x <= zero ? zero : x;  // keeps NaN
    } else {
        return apply_floating(op, x);
    }
}

/// The divisors 0 and -1 are set apart, since the processor may trap on them.
template <class T>
FLUXNN_SHARED T quotient(T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
        return a / b;
    } else {
        return b == 0 ? T(0) : std::is_signed_v<T> && b == T(-1) ? apply<UnaryOp::negate>(a) : static_cast<T>(a / b);
    }
}

template <class T>
FLUXNN_SHARED T left_over(T a, T b) {
    if constexpr (std::is_floating_point_v<T>) {
        return std::fmod(a, b);
    } else {
        return b == 0 || (std::is_signed_v<T> && b == T(-1)) ? T(0) : static_cast<T>(a % b);
    }
}

template <BinaryOp op, class T>
FLUXNN_SHARED T apply(T a, T b) {
    if constexpr (op == BinaryOp::add) {
        return static_cast<T>(static_cast<Wrapping<T>>(a) + b);
    } else if constexpr (op == BinaryOp::subtract) {
        return static_cast<T>(static_cast<Wrapping<T>>(a) - b);
    } else if constexpr (op == BinaryOp::multiply) {
        return static_cast<T>(static_cast<Wrapping<T>>(a) * b);
    } else if constexpr (op == BinaryOp::maximum) {
        return a > b || is_nan(a) ? a : b;
    } else if constexpr (op == BinaryOp::minimum) {
        return a < b || is_nan(a) ? a : b;
    } else if constexpr (op == BinaryOp::divide) {
        return quotient(a, b);
    } else if constexpr (op == BinaryOp::fmod) {
        return left_over(a, b);
    } else if constexpr (op == BinaryOp::power) {
        return c_library::pow(a, b);
    } else if constexpr (op == BinaryOp::atan2) {
        return std::atan2(a, b);
    } else if constexpr (op == BinaryOp::relu_gradient) {
        return b <= 0 ? T(0) : a;
    } else if constexpr (op == BinaryOp::tanh_gradient) {
        return a * (1 - b * b);
    } else {
        return a * b * (1 - b);
    }
}

template <CompareOp op, class T>
FLUXNN_SHARED bool apply(T a, T b) {
    return op == CompareOp::equal       ? a == b
           : op == CompareOp::not_equal ? a != b
           : op == CompareOp::less      ? a < b
                                        : a <= b;
}

}  // namespace fluxnn::detail
