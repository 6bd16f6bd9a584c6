// What kernels need of a GPU, as far as plain C++ can say it. launch.cuh has the rest.
#pragma once

#include <fluxnn/internal/fault.hpp>

#include "cuda/grid_loop.hpp"
#include "cuda/lanes.hpp"

#define FLUXNN_TARGET cuda

namespace fluxnn::detail::cuda {

/// What every CUDA release allows for a kernel's arguments, less the count that goes first.
inline constexpr std::size_t most_kernel_bytes = 4096 - sizeof(Index);

/// The count as CUDA takes it. Throws if there are too many.
unsigned grid_of(Index blocks);

/// Starts `entry(count, *kernel)` on the calling thread's stream. The grid may have fewer threads than `count`.
void enqueue(Device device, const void* entry, Index count, const void* kernel);
/// Starts `entry(blocks, *kernel)` on that many whole thread blocks.
void enqueue_blocks(Device device, const void* entry, Index blocks, const void* kernel);

}  // namespace fluxnn::detail::cuda
