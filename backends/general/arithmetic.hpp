// What element-wise ops and activations compute, on any device.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>

#include <cmath>
#include <limits>

namespace fluxnn::detail {

template <class T>
FLUXNN_SHARED bool is_nan(T x) {
    return x != x;  // NOLINT(misc-redundant-expression)
}

/// Integers wrap around, as NumPy's do, where signed overflow would be undefined.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, std::uint64_t>;

template <class T>
FLUXNN_SHARED T apply_floating(UnaryOp op, T x) {
    switch (op) {
        case UnaryOp::sqrt: return std::sqrt(x);
        case UnaryOp::exp: return std::exp(x);
        case UnaryOp::expm1: return std::expm1(x);
        case UnaryOp::log: return std::log(x);
        case UnaryOp::log1p: return std::log1p(x);
        case UnaryOp::sin: return std::sin(x);
        case UnaryOp::cos: return std::cos(x);
        case UnaryOp::tan: return std::tan(x);
        case UnaryOp::atan: return std::atan(x);
        case UnaryOp::erf: return std::erf(x);
        case UnaryOp::erfc: return std::erfc(x);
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
        return std::pow(a, b);
    } else if constexpr (op == BinaryOp::relu_gradient) {
        return b <= 0 ? T(0) : a;
    } else if constexpr (op == BinaryOp::tanh_gradient) {
        return a * (1 - b * b);
    } else {
        return a * b * (1 - b);
    }
}

/// One of the four ops by which a scatter takes in a value.
template <class T>
FLUXNN_SHARED T combined(BinaryOp op, T a, T b) {
    return op == BinaryOp::add        ? apply<BinaryOp::add>(a, b)
           : op == BinaryOp::multiply ? apply<BinaryOp::multiply>(a, b)
           : op == BinaryOp::maximum  ? apply<BinaryOp::maximum>(a, b)
                                      : apply<BinaryOp::minimum>(a, b);
}

/// Rounds twice, where a SIMD vector's rounds once.
template <class T>
FLUXNN_SHARED T mul_add(T a, T b, T c) {
    return a * b + c;
}

template <CompareOp op, class T>
FLUXNN_SHARED bool apply(T a, T b) {
    return op == CompareOp::equal       ? a == b
           : op == CompareOp::not_equal ? a != b
           : op == CompareOp::less      ? a < b
                                        : a <= b;
}

/// A value after an `Epilogue` whose bias may be null.
template <class T, class Sum>
FLUXNN_SHARED T after_epilogue(Sum total, const T* bias, Index channel, bool relu) {
    const auto value = static_cast<T>(total + (bias != nullptr ? bias[channel] : T(0)));
    return relu ? apply<UnaryOp::relu>(value) : value;
}

/// Whether `candidate` replaces `best` in a search for the first maximum, which a NaN wins.
template <class T>
FLUXNN_SHARED bool beats(T candidate, T best) {
    return candidate > best || (is_nan(candidate) && !is_nan(best));
}

/// Binary search, as `std::partition_point` on numbers: the first in [low, high) that is not `is_before`, or `high`.
template <class IsBefore>
FLUXNN_SHARED Index first_not(Index low, Index high, const IsBefore& is_before) {
    while (low < high) {
        const Index middle = (low + high) / 2;
        if (is_before(middle)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/// Step i of a shuffle puts i in this place, from 0 to i, and moves what was there to place i.
FLUXNN_SHARED Index shuffle_target(double uniform, Index i) {
    return static_cast<Index>(uniform * static_cast<double>(i + 1));
}

/// What turns a line of logits into probabilities, kept so that a near certainty loses no digits.
template <class T>
struct Normaliser {
    T largest;
    T excess;  ///< the sum of exp(logit - largest), less 1

    /// logit - largest. Logits of infinity share all the probability, and one of minus infinity never has any.
    FLUXNN_SHARED T shifted(T logit) const {
        return logit == -std::numeric_limits<T>::infinity() ? logit : logit == largest ? T(0) : logit - largest;
    }
    FLUXNN_SHARED T log_total() const { return std::log1p(excess); }
    /// Only the largest logit can have a probability above a half.
    FLUXNN_SHARED T less_one(T probability) const {
        return probability > T(0.5) ? -excess * probability : probability - 1;
    }
};

/// A float becomes an integer by dropping its fraction, saturating, and taking NaN as 0. Integers saturate too.
template <class To, class From>
FLUXNN_SHARED To convert(From x) {
    if constexpr (std::is_same_v<To, bool>) {
        return x != 0;
    } else if constexpr (std::is_floating_point_v<To> || std::is_same_v<From, std::uint8_t> ||
                         std::is_same_v<To, From>) {
        return static_cast<To>(x);
    } else {
        constexpr To least = std::numeric_limits<To>::min();
        constexpr To most = std::numeric_limits<To>::max();
        return is_nan(x) ? To(0) : x <= From(least) ? least : x >= From(most) ? most : static_cast<To>(x);
    }
}

}  // namespace fluxnn::detail
