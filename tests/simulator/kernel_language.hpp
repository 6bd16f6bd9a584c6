// Enough of CUDA C++ for the host compiler to build launch.cuh and the kernels, and a ThreadBlock in place of thread
// block.cuh's.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <type_traits>
#include <utility>

#include "cuda/launch.hpp"
#include "simulator/kernels.hpp"

namespace simulator {

/// Calls `body` on each number below `count`, in another order every time.
template <class Body>
void in_any_order(unsigned count, const Body& body) {
    static unsigned state = 1;
    unsigned step = (state = state * 1664525 + 1013904223) >> 8;
    while (std::gcd(step % count, count) != 1) {
        ++step;
    }
    step %= count;
    for (unsigned i = 0, next = state % count; i < count; ++i, next += step - (next + step < count ? 0 : count)) {
        body(next);
    }
}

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

template <class Kernel>
void enqueue_simulated(Device device, const void* entry, Index count, const Kernel* kernel) {
    static_assert(std::is_trivially_copyable_v<Kernel>);
    simulator::register_kernel(entry, sizeof(Kernel),
                               [](unsigned blocks, unsigned threads, Index items, const void* copy) {
                                   gridDim.x = blocks;
                                   blockDim.x = threads;
                                   simulator::in_any_order(blocks * threads, [&](unsigned thread) {
                                       blockIdx.x = thread / threads;
                                       threadIdx.x = thread % threads;
                                       run_items<const Kernel&>(items, *static_cast<const Kernel*>(copy));
                                   });
                               });
    enqueue(device, entry, count, kernel);
}

}  // namespace fluxnn::detail::cuda

// NOLINTBEGIN(bugprone-reserved-identifier,modernize-macro-to-enum): these are CUDA's names
#define __CUDA_ARCH_LIST__ 900
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
// NOLINTEND(bugprone-reserved-identifier,modernize-macro-to-enum)
#define enqueue enqueue_simulated
#define launch launch_on_grid
#include "cuda/launch.cuh"
#undef launch
#undef enqueue

namespace fluxnn::detail::cuda {

/// An item's cost is at least the number of its elements.
template <class Kernel>
void launch(Device device, Index count, Index cost, const Kernel& kernel) {
    simulator::note_serial_work(count, cost);
    launch_on_grid(device, count, cost, kernel);
}

template <class T>
using PerThread = std::array<T, threads_per_block>;

/// Each phase is a loop over the threads, so what would be a race gives results that change.
class ThreadBlock {
public:
    explicit ThreadBlock(Index number) : number_(number) {}

    Index number() const { return number_; }
    Index most_elements() const { return std::ranges::max(elements_); }

    /// It holds what an earlier thread block left there.
    template <class T, int tag = 0>
    T* shared() const {
        static PerThread<T> values;
        return values.data();
    }

    template <class Body>
    void each(const Body& body) const {
        simulator::in_any_order(threads_per_block, [&](unsigned thread) { body(thread_ = static_cast<int>(thread)); });
    }

    /// A tree, as the shuffles in a warp make.
    template <class Load, class Combine, class Finish>
    void fold(Lanes lanes, const Load& load, const Combine& combine, const Finish& finish) const {
        auto* values = shared<decltype(load(0)), -1>();
        each(
            [&](int thread) { values[lanes.group_of(thread) * lanes.count() + lanes.lane_of(thread)] = load(thread); });
        for (int gap = 1; gap < lanes.count(); gap *= 2) {
            for (int i = 0; i < threads_per_block; i += 2 * gap) {
                values[i] = combine(values[i], values[i + gap]);
            }
        }
        for (int group = lanes.groups() - 1; group >= 0; --group) {
            finish(group, values[group << std::countr_zero(static_cast<unsigned>(lanes.count()))]);
        }
    }

    static bool is_last(unsigned* ticket, unsigned blocks) { return (*ticket = (*ticket + 1) % blocks) == 0; }

    template <class Body>
    void stride(Index first, Index end, Index step, const Body& body, int width = 1) const {
        for (Index i = first; i < end; i += step) {
            elements_[thread_] += width;
            body(i);
        }
    }

private:
    Index number_;
    mutable int thread_ = 0;
    mutable PerThread<Index> elements_{};
};

template <class Kernel>
void run_blocks(unsigned blocks, unsigned threads, Index /*count*/, const void* kernel) {
    simulator::in_any_order(blocks, [&](unsigned number) {
        const ThreadBlock block(number);
        (*static_cast<const Kernel*>(kernel))(block);
        simulator::note_serial_work(Index{blocks} * threads, block.most_elements());
    });
}

template <class Kernel>
void launch_blocks(Device device, Index blocks, const Kernel& kernel) {
    static_assert(sizeof(Kernel) <= most_kernel_bytes && std::is_trivially_copyable_v<Kernel>);
    const auto* entry = reinterpret_cast<const void*>(&run_blocks<Kernel>);
    simulator::register_kernel(entry, sizeof(Kernel), run_blocks<Kernel>, true);
    enqueue_blocks(device, entry, blocks, &kernel);
}

}  // namespace fluxnn::detail::cuda
