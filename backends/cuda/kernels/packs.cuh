// For kernels whose threads take a pack of neighbouring values, and count in int.
#pragma once

#include <fluxnn/internal/dispatch.hpp>

#include "cuda/launch.cuh"
#include "cuda/thread_block.cuh"

namespace fluxnn::detail::cuda {

static_assert(pack_bytes <= gpu_alignment, "a view's offset must tell whether its packs are aligned");

/// What every pack's size must divide, for the packs of a tensor to be aligned.
class PackRule {
public:
    explicit PackRule(Index run) : multiples_(run) {}

    /// The packs of `x` lie along `axis`. It may be none.
    PackRule& on(const Tensor& x, Index axis) {
        for (Index other = 0; !x.is_none() && other < x.rank(); ++other) {
            const Index step = x.shape()[other] == 1 ? 0 : x.strides()[other];
            multiples_ |= other != axis ? step : step == 1 ? 0 : 1;
        }
        multiples_ |= x.is_none() ? 0 : x.data().offset;
        return *this;
    }

    /// Calls `body` with the largest size that will do, as a std::integral_constant.
    template <class T, int size = std::min<int>(4, pack_bytes / sizeof(T)), class Body>
    void with_size(const Body& body) const {
        if (multiples_ % size == 0) {
            body(std::integral_constant<int, size>());
        } else if constexpr (size > 1) {
            with_size<T, size / 2>(body);
        }
    }

private:
    Index multiples_;  ///< all their bits
};

template <class Kernel>
struct PackKernel {
    int packs;
    Kernel kernel;

    __device__ void operator()() const {
        if (const int pack = blockIdx.x * threads_per_block + threadIdx.x; pack < packs) {
            kernel(pack);
        }
    }
};

/// Calls `kernel(pack)` for each, of at most `most_for_int`.
template <class Kernel>
void launch_packs(Device device, Index packs, const Kernel& kernel) {
    launch_blocks(device, ceil_div(packs, threads_per_block), PackKernel<Kernel>{static_cast<int>(packs), kernel});
}

}  // namespace fluxnn::detail::cuda
