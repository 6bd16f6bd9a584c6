// How the threads of a block load, add and meet. Both nvcc and NVRTC read this file.
#pragma once

#include "cuda/lanes.hpp"
#include "general/element_maths.hpp"

namespace fluxnn::detail::cuda {

/// The widest load that can take this many bytes in equal parts.
FLUXNN_SHARED constexpr int widest_load(int bytes) { return bytes % pack_bytes == 0 ? pack_bytes : bytes & -bytes; }

/// Neighbouring values that a thread loads or stores at once.
template <class T, int size>
struct alignas(widest_load(size * sizeof(T))) Pack {
    T values[size];  // NOLINT(modernize-avoid-c-arrays): NVRTC has no std::array

    __device__ static Pack& at(T* memory) { return *reinterpret_cast<Pack*>(memory); }
    __device__ static const Pack& at(const T* memory) { return *reinterpret_cast<const Pack*>(memory); }

    /// Of `value(i)` for each place.
    template <class Value>
    __device__ static Pack of(const Value& value) {
        Pack pack;
#pragma unroll
        for (int i = 0; i < size; ++i) {
            pack[i] = value(i);
        }
        return pack;
    }

    __device__ T& operator[](int i) { return values[i]; }
    __device__ const T& operator[](int i) const { return values[i]; }
    __device__ Pack operator+(const Pack& other) const {
        return of([&](int i) { return values[i] + other[i]; });
    }
};

template <class T>
__device__ T infinity() {
    return __int_as_float(0x7F800000);
}

/// One thread's sum, however long. It keeps what each addition rounds away (Knuth's two-sum).
template <class T>
class Sum {
public:
    __device__ void add(T x) {
        const T sum = rounded_ + x;
        const T added = sum - rounded_;
        lost_ += (rounded_ - (sum - added)) + (x - added);
        rounded_ = sum;
    }

    /// An infinite sum makes NaN of what was lost.
    __device__ T total() const { return is_nan(lost_) ? rounded_ : rounded_ + lost_; }

private:
    T rounded_ = 0;
    T lost_ = 0;
};

/// The value of the thread of this warp whose number differs in these bits.
template <class T>
__device__ T exchanged(T value, int bits) {
    Pack<unsigned, sizeof(T) / sizeof(unsigned)> words;
    memcpy(&words, &value, sizeof(T));
    words = words.of([&](int i) { return __shfl_xor_sync(~0U, words[i], bits); });
    memcpy(&value, &words, sizeof(T));
    return value;
}

/// Combines the values of each group's lanes in a fixed tree, and gives all of them the result. Every thread of the
/// block must call it, and `combine` must not care which value comes first.
template <class T, class Combine>
__device__ T fold(Lanes lanes, T value, const Combine& combine) {
    const int end = 1 << lanes.high();
    for (int bit = 1 << lanes.low(); bit < end && bit < warp_size; bit *= 2) {
        value = combine(value, exchanged(value, bit));
    }
    if (end <= warp_size) {
        return value;
    }
    __shared__ Pack<Pack<T, warp_size>, threads_per_block / warp_size> of_warps;
    const int warp = threadIdx.x / warp_size;
    const int column = threadIdx.x & ((1 << lanes.low()) - 1);
    if (threadIdx.x % warp_size == column) {
        of_warps[warp][column] = value;
    }
    __syncthreads();
    const int warps = end / warp_size;
    const int first = warp & -warps;
    value = of_warps[first][column];
#pragma unroll
    for (int other = 1; other < threads_per_block / warp_size; ++other) {
        value = other < warps ? combine(value, of_warps[first + other][column]) : value;
    }
    __syncthreads();
    return value;
}

template <class T>
__device__ T add_up(Lanes lanes, T value) {
    return fold(lanes, value, [](const T& a, const T& b) { return a + b; });
}

/// Whether this is the last of `blocks` thread blocks to come with this ticket. Its threads then see all that any of
/// them wrote before. Every thread of the block must call it. A ticket is 0 before and after.
__device__ inline bool is_last(unsigned* ticket, unsigned blocks) {
    __syncthreads();
    if (blocks == 1) {
        return true;
    }
    bool last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(ticket, blocks - 1) == blocks - 1;
        __threadfence();
    }
    return __syncthreads_or(last ? 1 : 0) != 0;
}

}  // namespace fluxnn::detail::cuda
