// Arithmetic that the kernels of every device share.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>

#include <cmath>
#include <limits>

#include "general/element_maths.hpp"

namespace fluxnn::detail {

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

/// A value after an `Epilogue` whose bias may be null.
template <class T, class Sum>
FLUXNN_SHARED T after_epilogue(Sum total, const T* bias, Index channel, bool relu) {
    const auto value = static_cast<T>(total + (bias != nullptr ? bias[channel] : T(0)));
    return relu ? apply<UnaryOp::relu>(value) : value;
}

/// Whether `candidate` replaces `best` in a search for the first maximum, which a NaN wins.
template <class T>
FLUXNN_SHARED bool beats(T candidate, T best) {
    return !(candidate <= best) && !is_nan(best);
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
        if constexpr (std::is_floating_point_v<From> && std::is_signed_v<To>) {
            if (std::abs(x) < From(most)) {
                return static_cast<To>(x);
            }
        }
        return is_nan(x) ? To(0) : x <= From(least) ? least : x >= From(most) ? most : static_cast<To>(x);
    }
}

}  // namespace fluxnn::detail
