// What the kernels of the kernels/ folder need of a GPU, as far as plain C++ can say it. launch.cuh has the rest.
#pragma once

#include "kernels/fault.hpp"
#include "kernels/strided_loop.hpp"

#define FLUXNN_TARGET cuda

namespace fluxnn::detail::cuda {

inline constexpr int threads_per_block = 256;

/// Starts `entry(count, *kernel)` on the calling thread's stream. The grid may have fewer threads than `count`.
void enqueue(Device device, const void* entry, Index count, const void* kernel);

}  // namespace fluxnn::detail::cuda
