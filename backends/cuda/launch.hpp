// What kernels need of a GPU, as far as plain C++ can say it. launch.cuh and thread_block.cuh have the rest.
#pragma once

#include <fluxnn/internal/fault.hpp>

#include "cuda/divisor.hpp"

#define FLUXNN_TARGET cuda

namespace fluxnn::detail::cuda {

inline constexpr int threads_per_block = 256;

/// What every CUDA release allows for a kernel's arguments, less the count that goes first.
inline constexpr std::size_t most_kernel_bytes = 4096 - sizeof(Index);

/// Starts `entry(count, *kernel)` on the calling thread's stream. The grid may have fewer threads than `count`.
void enqueue(Device device, const void* entry, Index count, const void* kernel);
/// Starts `entry(blocks, *kernel)` on that many whole thread blocks.
void enqueue_blocks(Device device, const void* entry, Index blocks, const void* kernel);

/// How a block's threads form groups, in each of which the lanes reduce something together.
class Lanes {
public:
    Lanes() = default;
    /// About `wanted` in each group. If `adjacent`, neighbouring threads are lanes of one group, as suits a reduction
    /// along memory. If not, they are the same lane of neighbouring groups.
    Lanes(Index wanted, bool adjacent)
        : shift_(std::bit_width(static_cast<unsigned>(std::clamp<Index>(wanted, 1, threads_per_block) - 1))),
          adjacent_(adjacent) {}

    FLUXNN_SHARED bool adjacent() const { return adjacent_; }
    FLUXNN_SHARED int count() const { return 1 << shift_; }
    FLUXNN_SHARED int groups() const { return threads_per_block >> shift_; }
    FLUXNN_SHARED int group_of(int thread) const { return adjacent_ ? thread >> shift_ : thread & (groups() - 1); }
    FLUXNN_SHARED int lane_of(int thread) const {
        return adjacent_ ? thread & (count() - 1) : (thread << shift_) / threads_per_block;
    }
    FLUXNN_SHARED int thread_of(int group, int lane) const {
        return adjacent_ ? group * count() + lane : lane * groups() + group;
    }

private:
    std::uint8_t shift_ = 0;
    bool adjacent_ = true;
};

}  // namespace fluxnn::detail::cuda
