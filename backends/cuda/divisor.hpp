// Indexing without division, for which a GPU has no instruction.
#pragma once

#include <fluxnn/internal/shared_code.hpp>

namespace fluxnn::detail::cuda {

/// A kernel counts in `int` up to here, which leaves room for a loop's last step.
inline constexpr Index most_for_int = Index{1} << 30;

/// The least power of two that is at least `n`, as its exponent.
constexpr int ceil_log2(Index n) { return n <= 1 ? 0 : 1 + ceil_log2((n + 1) / 2); }

/// Divides by a 32-bit multiplication and a shift (Granlund and Montgomery, 1994) where both numbers are below 2^31.
class Divisor {
public:
    Divisor() = default;
    /// `value` is positive.
    explicit Divisor(Index value) : value_(value) {
        if (value >> 31 == 0) {
            const auto small = static_cast<std::uint64_t>(value);
            shift_ = ceil_log2(value);
            factor_ = static_cast<std::uint32_t>((((std::uint64_t{1} << shift_) - small) << 32) / small + 1);
        }
    }

    FLUXNN_SHARED Index value() const { return value_; }

    /// These two divide `n`, which is not negative, and return the remainder. For the first, the divisor fits an int.
    FLUXNN_SHARED int peel(int& n) const {
        const int whole = n;
        n = quotient(n);
        return whole - n * static_cast<int>(value_);
    }
    FLUXNN_SHARED Index peel(Index& n) const {
        const Index whole = n;
        n = (n | value_) >> 31 == 0 ? quotient(static_cast<std::uint32_t>(n)) : n / value_;
        return whole - n * value_;
    }

private:
    FLUXNN_SHARED std::uint32_t quotient(std::uint32_t n) const {
#ifdef __CUDA_ARCH__
        return (__umulhi(n, factor_) + n) >> shift_;
#else
        return n / value_;
#endif
    }

    Index value_ = 1;
    std::uint32_t factor_ = 1;
    std::uint32_t shift_ = 0;
};

}  // namespace fluxnn::detail::cuda
