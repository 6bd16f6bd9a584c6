// How generated kernels load and store. `I` is int wherever that can count the elements and their offsets.
#pragma once

#include "cuda/formulas/arguments.hpp"
#include "cuda/thread_block.cuh"

namespace fluxnn::detail::cuda {

// Each of these three takes an element to its place in an operand.

struct Dense {
    template <class I>
    __device__ I operator()(I element) const {
        return element;
    }
};

struct Single {
    template <class I>
    __device__ I operator()(I /*element*/) const {
        return 0;
    }
};

template <int rank>
struct Walk {
    WalkAxis axes[rank];  // NOLINT(modernize-avoid-c-arrays): NVRTC has no std::array

    template <class I>
    __device__ I operator()(I element) const {
        I at = 0;
#pragma unroll
        for (int i = 0; i + 1 < rank; ++i) {
            at += axes[i].length.peel(element) * static_cast<I>(axes[i].step);
        }
        return at + element * static_cast<I>(axes[rank - 1].step);
    }
};

// The pack that starts at the element `first`: as it lies in memory, as one value repeated, or from anywhere.

template <int size, class T, class Places, class I>
__device__ Pack<T, size> load_aligned(const T* memory, const Places& place, I first) {
    return Pack<T, size>::at(memory + place(first));
}

template <int size, class T, class Places, class I>
__device__ Pack<T, size> load_repeated(const T* memory, const Places& place, I first) {
    return Pack<T, size>::of([value = memory[place(first)]](int /*i*/) { return value; });
}

template <int size, class T, class Places, class I>
__device__ Pack<T, size> load_scattered(const T* memory, const Places& place, I first) {
    return Pack<T, size>::of([&](int i) { return memory[place(first + i)]; });
}

template <int size, class T, class Places, class I>
__device__ void store_aligned(T* memory, const Places& place, I first, const Pack<T, size>& pack) {
    Pack<T, size>::at(memory + place(first)) = pack;
}

template <int size, class T, class Places, class I>
__device__ void store_scattered(T* memory, const Places& place, I first, const Pack<T, size>& pack) {
#pragma unroll
    for (int i = 0; i < size; ++i) {
        memory[place(first + i)] = pack[i];
    }
}

/// A formula without reductions: this thread's `compute(first, load(first))`.
template <class I, int size, class Load, class Compute>
__device__ void take_one_pack(const Division& division, unsigned block, const Load& load, const Compute& compute) {
    const I first = (static_cast<I>(block) * threads_per_block + static_cast<I>(threadIdx.x)) * size;
    if (first < static_cast<I>(division.inner)) {
        compute(first, load(first));
    }
}

}  // namespace fluxnn::detail::cuda
