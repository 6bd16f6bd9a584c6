// Indexing without division, for which a GPU has no instruction.
#pragma once

#include <bit>

#include <fluxnn/internal/strided_loop.hpp>

/// Before a loop that seldom has many turns, where nvcc's unrolling would only make the code large and slow to build.
#ifdef __CUDA_ARCH__
#define FLUXNN_ROLLED _Pragma("unroll 1")
#else
#define FLUXNN_ROLLED
#endif

namespace fluxnn::detail::cuda {

/// Divides by a 32-bit multiplication and a shift (Granlund and Montgomery, 1994) where both numbers are below 2^31.
class Divisor {
public:
    Divisor() = default;
    /// `value` is positive.
    explicit Divisor(Index value) : value_(value) {
        if (value >> 31 == 0) {
            const auto small = static_cast<std::uint64_t>(value);
            shift_ = std::bit_width(small - 1);
            factor_ = static_cast<std::uint32_t>((((std::uint64_t{1} << shift_) - small) << 32) / small + 1);
        }
    }

    FLUXNN_SHARED Index value() const { return value_; }

    /// Divides `n`, which is not negative, and returns the remainder.
    FLUXNN_SHARED Index peel(Index& n) const {
        const Index whole = n;
        const auto low = static_cast<std::uint32_t>(n);
        const auto high = static_cast<std::uint32_t>(std::uint64_t{low} * factor_ >> 32);
        n = (n | value_) >> 31 == 0 ? Index{(high + low) >> shift_} : n / value_;
        return whole - n * value_;
    }

    friend bool operator==(const Divisor&, const Divisor&) = default;

private:
    Index value_ = 1;
    std::uint32_t factor_ = 1;
    std::uint32_t shift_ = 0;
};

/// A StridedLoop in which each thread finds its own element.
template <std::size_t N>
class GridLoop {
public:
    explicit GridLoop(const StridedLoop<N>& loop) : count_(loop.count), rank_(loop.rank), steps_(loop.steps) {
        for (int axis = 0; axis < rank_; ++axis) {
            lengths_[axis] = Divisor(loop.lengths[axis]);
        }
    }

    FLUXNN_SHARED Index count() const { return count_; }

    FLUXNN_SHARED Offsets<N> offsets(Index element) const {
        Offsets<N> at{};
        FLUXNN_ROLLED
        for (int axis = 0; axis < rank_; ++axis) {
            const Index place = axis + 1 < rank_ ? lengths_[axis].peel(element) : element;
            for (std::size_t operand = 0; operand < N; ++operand) {
                at[operand] += place * steps_[axis][operand];
            }
        }
        return at;
    }

private:
    Index count_;
    Index rank_;
    std::array<Divisor, max_rank> lengths_;
    std::array<Offsets<N>, max_rank> steps_;
};

}  // namespace fluxnn::detail::cuda
