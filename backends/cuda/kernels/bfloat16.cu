// Dense float32 values to bfloat16 and back, around cuDNN's engines for that.
#include "cuda/launch.cuh"
#include "cuda/thread_block.cuh"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// To the nearest, and a tie to the even one.
__device__ std::uint16_t converted(float x) {
    const unsigned bits = __float_as_uint(x);
    return is_nan(x) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
__device__ float converted(std::uint16_t x) { return __uint_as_float(unsigned{x} << 16); }

template <class To, class From>
struct Convert {
    static constexpr int size = 4;

    To* to;
    const From* from;
    Index count;

    __device__ void operator()(Index pack) const {
        if (const Index first = pack * size; first + size <= count) {
            const Pack<From, size> given = Pack<From, size>::at(from + first);
            Pack<To, size>::at(to + first) = Pack<To, size>::of([&](int i) { return converted(given[i]); });
        } else {
            for (Index i = first; i < count; ++i) {
                to[i] = converted(from[i]);
            }
        }
    }
};

}  // namespace

void narrow_to_bfloat16(std::uint16_t* to, const Tensor& x) {
    launch(x.device(), ceil_div(x.size(), 4), 1, Convert<std::uint16_t, float>{to, elements<float>(x), x.size()});
}

void widen_from_bfloat16(const Tensor& y, const std::uint16_t* from) {
    launch(y.device(), ceil_div(y.size(), 4), 1, Convert<float, std::uint16_t>{elements<float>(y), from, y.size()});
}

}  // namespace fluxnn::detail::cuda
