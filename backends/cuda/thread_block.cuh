// The one way in which a GPU's threads cooperate. The files in cuda/kernels/ are compiled after this one. They use no
// barrier, shuffle or atomic of their own, so a host can run them with a ThreadBlock that loops.
#pragma once

#include <cub/warp/warp_reduce.cuh>

#include "cuda/launch.cuh"

namespace fluxnn::detail::cuda {

/// A value that each of a thread block's threads keeps from one phase to the next. It starts undefined.
template <class T>
class PerThread {
public:
    __device__ T& operator[](int /*thread*/) { return value_; }

private:
    T value_;
};

/// A block of threads. Its kernel is a series of phases, each of which sees all that the earlier ones wrote. Code
/// between the phases must take the same path in every thread, and write nothing.
class ThreadBlock {
public:
    __device__ Index number() const { return blockIdx.x; }

    /// Room for a value for each thread, which all can see. There is one for each type and `tag`.
    template <class T, int tag = 0>
    __device__ T* shared() const {
        __shared__ T values[threads_per_block];
        return values;
    }

    /// A phase: calls `body(thread)`.
    template <class Body>
    __device__ void each(const Body& body) const {
        body(static_cast<int>(threadIdx.x));
        __syncthreads();
    }

    /// A phase: combines the `load(thread)` of each group's lanes in a fixed order, and calls `finish(group, total)`.
    template <class Load, class Combine, class Finish>
    __device__ void fold(Lanes lanes, const Load& load, const Combine& combine, const Finish& finish) const {
        using T = decltype(load(0));
        using Warp = cub::WarpReduce<T>;
        constexpr int warp_size = 32;
        __shared__ typename Warp::TempStorage warps[threads_per_block / warp_size];
        T* passed = shared<T, -1>();
        const int thread = threadIdx.x;
        const int group = thread / lanes.count();
        const int lane = thread % lanes.count();
        T value = load(thread);
        if (!lanes.adjacent()) {
            passed[thread] = value;
            __syncthreads();
            value = passed[lanes.thread_of(group, lane)];
            __syncthreads();
        }
        const bool leads = lane % warp_size == 0;
        value = Warp(warps[thread / warp_size]).HeadSegmentedReduce(value, leads ? 1 : 0, combine);
        if (lanes.count() > warp_size) {
            if (leads) {
                passed[thread] = value;
            }
            __syncthreads();
            for (int other = warp_size; lane == 0 && other < lanes.count(); other += warp_size) {
                value = combine(value, passed[thread + other]);
            }
        }
        if (lane == 0) {
            finish(group, value);
        }
        __syncthreads();
    }

    /// Between phases: whether this is the last of `thread blocks` to come with this ticket. It then sees all that the
    /// others wrote before they came. A ticket is 0 before and after.
    __device__ bool is_last(unsigned* ticket, unsigned blocks) const {
        __threadfence();
        __syncthreads();
        const bool last = __syncthreads_or(threadIdx.x == 0 && atomicInc(ticket, blocks - 1) == blocks - 1) != 0;
        __threadfence();
        return last;
    }

    /// Within a phase: a thread's serial loop. A simulated GPU counts `width` elements for each call of `body(i)`.
    template <class Body>
    __device__ void stride(Index first, Index end, Index step, const Body& body, int /*width*/ = 1) const {
        for (Index i = first; i < end; i += step) {
            body(i);
        }
    }
};

template <class Kernel>
__global__ void __launch_bounds__(threads_per_block)
    run_blocks(Index /*blocks*/, const __grid_constant__ Kernel kernel) {
    kernel(ThreadBlock());
}

/// Calls `kernel(thread block)` for each of `thread blocks` thread blocks, in any order.
template <class Kernel>
void launch_blocks(Device device, Index blocks, const Kernel& kernel) {
    static_assert(sizeof(Kernel) <= most_kernel_bytes);
    enqueue_blocks(device, reinterpret_cast<const void*>(&run_blocks<Kernel>), blocks, &kernel);
}

}  // namespace fluxnn::detail::cuda
