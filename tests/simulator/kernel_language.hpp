// Enough of CUDA C++ for the host compiler to build launch.cuh and the kernels, for the simulated GPU.
#pragma once

#include <functional>

#include "cuda/launch.hpp"

namespace simulator {

/// Copies a kernel's arguments, and returns what runs it on a grid.
using Binder = std::function<void()> (*)(unsigned blocks, unsigned threads, void** arguments);
void register_kernel(const void* entry, Binder binder);

}  // namespace simulator

namespace fluxnn::detail::cuda {

struct GridIndex {
    unsigned x;
};
inline GridIndex gridDim, blockDim, blockIdx, threadIdx;

inline int atomicCAS(int* place, int expected, int value) {
    return *place == expected ? std::exchange(*place, value) : *place;
}

template <class Kernel>
void run_items(Index count, Kernel kernel);

/// Blocks and their threads run last to first, which exposes a kernel that counts on their order.
template <class Kernel>
void enqueue_simulated(Device device, const void* entry, Index count, const Kernel* kernel) {
    static_assert(std::is_trivially_copyable_v<Kernel>, "a launch copies the kernel's bytes");
    simulator::register_kernel(entry, [](unsigned blocks, unsigned threads, void** arguments) -> std::function<void()> {
        return [=, items = *static_cast<Index*>(arguments[0]), copy = *static_cast<const Kernel*>(arguments[1])] {
            gridDim.x = blocks;
            blockDim.x = threads;
            for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
                for (threadIdx.x = threads; threadIdx.x-- > 0;) {
                    run_items<const Kernel&>(items, copy);
                }
            }
        };
    });
    enqueue(device, entry, count, kernel);
}

}  // namespace fluxnn::detail::cuda

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define enqueue enqueue_simulated
#include "cuda/launch.cuh"
#undef enqueue
