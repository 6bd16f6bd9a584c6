// Max pooling that keeps its argmax, between channels-last images. A thread takes a pack of one pixel's channels.
#include "cuda/kernels/packs.cuh"
#include "cuda/tuned_kernels.hpp"
#include "general/arithmetic.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// A window of fewer axes gets axes of length 1 before its own. The usual two get a kernel to themselves.
template <int rank>
struct Pool {
    using Point = std::array<int, rank>;

    struct Axis {
        Divisor input;
        Divisor output;
        Divisor stride;
        int kernel = 1;
        int before = 0;
    };

    Pool(const Geometry& window, Index channel_packs) : packs(channel_packs) {
        for (int i = 0; i < window.rank; ++i) {
            const AxisGeometry& axis = window.axes[i];
            axes[rank - window.rank + i] = {Divisor(axis.input), Divisor(axis.output), Divisor(axis.stride),
                                            static_cast<int>(axis.kernel), static_cast<int>(axis.before)};
        }
    }

    /// Takes the number of a pack in one of the images to its sample, and gives its place in its pixel.
    template <Divisor Axis::*length>
    __device__ int split(int& pack, Point& pixel) const {
        const int place = packs.peel(pack);
#pragma unroll
        for (int i = rank - 1; i >= 0; --i) {
            pixel[i] = (axes[i].*length).peel(pack);
        }
        return place;
    }

    Divisor packs;  ///< in a pixel
    std::array<Axis, rank> axes;
};

__device__ int small(const Divisor& divisor) { return static_cast<int>(divisor.value()); }

template <class T, int size, int rank>
struct MaxPool {
    using Values = Pack<T, size>;
    using Point = typename Pool<rank>::Point;

    Pool<rank> pool;
    const Values* x;
    Values* y;
    Pack<std::uint8_t, size>* argmax;

    struct Search {
        int place;
        Point start;  ///< of the window
        Point first;  ///< of its taps on real pixels
        Point end;
        Values best;
        Pack<int, size> best_tap;
    };

    /// `pixel` and `tap` count in row-major order, over the axes before this one.
    template <int axis>
    __device__ void visit(Search& search, int pixel, int tap) const {
        if constexpr (axis == rank) {
            const Values values = x[pixel * small(pool.packs) + search.place];
#pragma unroll
            for (int i = 0; i < size; ++i) {
                const bool wins = beats(values[i], search.best[i]);
                search.best[i] = wins ? values[i] : search.best[i];
                search.best_tap[i] = wins ? tap : search.best_tap[i];
            }
        } else {
            pixel = pixel * small(pool.axes[axis].input) + search.start[axis];
            tap *= pool.axes[axis].kernel;
#pragma unroll 1
            for (int i = search.first[axis]; i < search.end[axis]; ++i) {
                visit<axis + 1>(search, pixel + i, tap + i);
            }
        }
    }

    __device__ void operator()(int pack) const {
        Search search;
        int sample = pack;
        search.place = pool.template split<&Pool<rank>::Axis::output>(sample, search.start);
        int first_tap = 0;
#pragma unroll
        for (int i = 0; i < rank; ++i) {
            const auto& axis = pool.axes[i];
            search.start[i] = search.start[i] * small(axis.stride) - axis.before;
            search.first[i] = std::max(-search.start[i], 0);
            search.end[i] = std::min(small(axis.input) - search.start[i], axis.kernel);
            first_tap = first_tap * axis.kernel + search.first[i];
        }
        search.best = Values::of([](int /*i*/) { return -infinity<T>(); });
        search.best_tap = Pack<int, size>::of([&](int /*i*/) { return first_tap; });
        visit<0>(search, sample, 0);
        y[pack] = search.best;
        if (argmax != nullptr) {
            argmax[pack] = Pack<std::uint8_t, size>::of([&](int i) { return search.best_tap[i]; });
        }
    }
};

template <class T, int size, int rank>
struct MaxPoolGradient {
    using Values = Pack<T, size>;
    using Point = typename Pool<rank>::Point;

    Pool<rank> pool;
    const Values* dy;
    const Pack<std::uint8_t, size>* argmax;
    const Values* y;
    Values* dx;

    struct Search {
        int place;
        Point padded;  ///< the pixel, counted from the start of the padding
        Point first;   ///< of the windows over it
        Point end;
        Values total;
    };

    template <int axis>
    __device__ void visit(Search& search, int window, int tap) const {
        if constexpr (axis == rank) {
            const int at = window * small(pool.packs) + search.place;
            const Pack<std::uint8_t, size> taps = argmax[at];
            Values given = dy[at];
            if (y != nullptr) {
                const Values pooled = y[at];
                given = Values::of([&](int i) { return apply<BinaryOp::relu_gradient>(given[i], pooled[i]); });
            }
            search.total = search.total + Values::of([&](int i) { return taps[i] == tap ? given[i] : T(0); });
        } else {
            const auto& own = pool.axes[axis];
#pragma unroll 1
            for (int i = search.first[axis]; i < search.end[axis]; ++i) {
                visit<axis + 1>(search, window * small(own.output) + i,
                                tap * own.kernel + search.padded[axis] - i * small(own.stride));
            }
        }
    }

    __device__ void operator()(int pack) const {
        Search search{};
        int sample = pack;
        search.place = pool.template split<&Pool<rank>::Axis::input>(sample, search.padded);
#pragma unroll
        for (int i = 0; i < rank; ++i) {
            const auto& axis = pool.axes[i];
            int last = search.padded[i] += axis.before;
            search.first[i] = std::max(last - axis.kernel + small(axis.stride), 0);
            axis.stride.peel(search.first[i]);
            axis.stride.peel(last);
            search.end[i] = std::min(last + 1, small(axis.output));
        }
        visit<0>(search, sample, 0);
        dx[pack] = search.total;
    }
};

/// Becomes a pointer to packs of whatever size a kernel takes.
struct AnyPointer {
    void* memory;

    template <class Packs>
    operator Packs*() const {
        return static_cast<Packs*>(memory);
    }
};

/// Launches `Kernel{pool, pointers...}` over the packs of `result`.
template <template <class, int, int> class Kernel, class... Tensors>
void launch_pool(const Tensor& result, const Geometry& window, const Tensors&... tensors) {
    const Index channels = result.shape()[1];
    PackRule rule(channels);
    (rule.on(tensors.is_none() ? tensors : strided_view(tensors, {channels}, {1}), 0), ...);
    with_floating_type(result.dtype(), [&]<class T>(T) {
        rule.with_size<T>([&]<class Size>(Size) {
            const auto run = [&]<int rank>(const Pool<rank>& pool) {
                launch_packs(result.device(), result.size() / Size::value,
                             Kernel<T, Size::value, rank>{pool, AnyPointer{memory_of(tensors)}...});
            };
            window.rank <= 2 ? run(Pool<2>(window, channels / Size::value)) : run(Pool<3>(window, channels / Size::value));
        });
    });
}

}  // namespace

bool has_max_pool(const Shape& pooled, const Geometry& window) {
    constexpr Index most_taps = 256;  // an argmax index is a byte
    Index padded = pooled[0] * pooled[1];
    for (const AxisGeometry& axis : window.axes) {
        if (axis.adaptive || axis.dilation != 1 || axis.kernel > most_taps || padded > most_for_int) {
            return false;
        }
        padded *= std::min(axis.input + axis.stride + 2 * axis.kernel - 3, most_for_int + 1);
    }
    return padded <= most_for_int && window.taps() <= most_taps;
}

void max_pool(const Tensor& y, const Tensor& argmax, const Tensor& x, const Geometry& window) {
    launch_pool<MaxPool>(y, window, x, y, argmax);
}

void max_pool_gradient(const Tensor& dx, const Tensor& dy, const Tensor& argmax, const Tensor& y,
                       const Geometry& window) {
    launch_pool<MaxPoolGradient>(dx, window, dy, argmax, y, dx);
}

}  // namespace fluxnn::detail::cuda
