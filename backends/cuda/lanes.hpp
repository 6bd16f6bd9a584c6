#pragma once

#include "cuda/divisor.hpp"

namespace fluxnn::detail::cuda {

inline constexpr int threads_per_block = 256;
inline constexpr int warp_size = 32;

/// The widest load: four floats or two doubles.
inline constexpr int pack_bytes = 16;

/// How a block's threads form groups, in each of which the lanes reduce something together. A lane's number is the bits
/// from `low` to before `high` of its thread's, and the other bits are its group's.
class Lanes {
public:
    static constexpr int most_side_by_side = 8;

    Lanes() = default;
    /// About `wanted` in each group. With one group `side_by_side`, neighbouring threads are lanes of one group, as
    /// suits a reduction along memory. With more, they are the same lane of neighbouring groups.
    constexpr explicit Lanes(Index wanted, Index side_by_side = 1) {
        const auto bits = [](Index count, Index most) { return ceil_log2(count < most ? count : most); };
        const int lane_bits = bits(wanted, threads_per_block);
        low_ =
            bits(side_by_side < most_side_by_side ? side_by_side : most_side_by_side, threads_per_block >> lane_bits);
        high_ = low_ + lane_bits;
    }

    /// With each group's first lanes as that many groups. There are at most 4, and a power of two.
    FLUXNN_SHARED Lanes split(int ways) const {
        Lanes fewer = *this;
        fewer.low_ += ways / 2;
        return fewer;
    }

    FLUXNN_SHARED int low() const { return low_; }
    FLUXNN_SHARED int high() const { return high_; }
    FLUXNN_SHARED int count() const { return 1 << (high_ - low_); }
    FLUXNN_SHARED int groups() const { return threads_per_block >> (high_ - low_); }
    FLUXNN_SHARED int group_of(unsigned thread) const { return (thread & ((1 << low_) - 1)) | thread >> high_ << low_; }
    FLUXNN_SHARED int lane_of(unsigned thread) const { return thread >> low_ & (count() - 1); }

private:
    int low_ = 0;
    int high_ = 0;
};

}  // namespace fluxnn::detail::cuda
