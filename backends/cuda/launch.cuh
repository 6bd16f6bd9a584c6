// How a GPU runs the kernels that nvcc compiles. Each of those in general/ is compiled after this file.
#pragma once

#include "cuda/launch.hpp"

#define FLUXNN_KERNEL __device__

namespace fluxnn::detail::cuda {

/// A grid constant is read where it lies. Otherwise every thread would copy the arrays that a kernel captures.
template <class Kernel>
__global__ void __launch_bounds__(threads_per_block) run_items(Index count, const __grid_constant__ Kernel kernel) {
    const Index threads = Index{gridDim.x} * blockDim.x;
    FLUXNN_ROLLED
    for (Index item = Index{blockIdx.x} * blockDim.x + threadIdx.x; item < count; item += threads) {
        kernel(item);
    }
}

/// Calls `kernel(item)` for every item, in any order.
template <class Kernel>
void launch(Device device, Index count, Index /*cost*/, const Kernel& kernel) {
    static_assert(sizeof(Kernel) <= most_kernel_bytes);
    enqueue(device, reinterpret_cast<const void*>(&run_items<Kernel>), count, &kernel);
}

template <std::size_t N, class Kernel>
struct ElementKernel {
    GridLoop<N> loop;
    Kernel kernel;

    __device__ void operator()(Index element) const { kernel(loop.offsets(element)); }
};

/// Calls `kernel(offsets)` for every element.
template <std::size_t N, class Kernel>
void launch_elements(Device device, const StridedLoop<N>& loop, const Kernel& kernel) {
    launch(device, loop.count, 1, ElementKernel<N, Kernel>{GridLoop<N>(loop), kernel});
}

template <class Kernel>
__global__ void __launch_bounds__(threads_per_block)
    run_blocks(Index /*blocks*/, const __grid_constant__ Kernel kernel) {
    kernel();
}

/// Calls `kernel()` in every thread of that many whole thread blocks.
template <class Kernel>
void launch_blocks(Device device, Index blocks, const Kernel& kernel) {
    static_assert(sizeof(Kernel) <= most_kernel_bytes);
    enqueue_blocks(device, reinterpret_cast<const void*>(&run_blocks<Kernel>), blocks, &kernel);
}

/// The first fault stays.
__device__ inline void raise_fault(Fault* fault, Fault::Kind kind, Index value, Index limit) {
    if (atomicCAS(&fault->kind, int{Fault::none}, int{kind}) == Fault::none) {
        fault->value = value;
        fault->limit = limit;
    }
}

}  // namespace fluxnn::detail::cuda
