// For kernels that slide a window over channels-last images. A thread takes a pack of one pixel's channels.
#pragma once

#include "cuda/kernels/packs.cuh"

namespace fluxnn::detail::cuda {

/// A window of fewer axes gets axes of length 1 before its own.
template <int rank>
struct Windows {
    using Point = std::array<int, rank>;

    struct Axis {
        Divisor input;
        Divisor output;
        Divisor stride;
        int kernel = 1;
        int before = 0;
        int dilation = 1;
    };

    Windows(const Geometry& window, Index channel_packs) : packs(channel_packs) {
        for (int i = 0; i < window.rank; ++i) {
            const AxisGeometry& axis = window.axes[i];
            axes[rank - window.rank + i] = {Divisor(axis.input),           Divisor(axis.output),
                                            Divisor(axis.stride),          static_cast<int>(axis.kernel),
                                            static_cast<int>(axis.before), static_cast<int>(axis.dilation)};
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

__device__ inline int small(const Divisor& divisor) { return static_cast<int>(divisor.value()); }

/// Whether an int can count all that the windows reach, in images of this batch and these channels.
inline bool windows_fit_int(const Shape& image, const Geometry& window) {
    double reached = static_cast<double>(image[0]) * static_cast<double>(image[1]);
    for (const AxisGeometry& axis : window.axes) {
        const double span = static_cast<double>(axis.kernel - 1) * static_cast<double>(axis.dilation);
        const double last_start = static_cast<double>(axis.output) * static_cast<double>(axis.stride);
        reached *= std::max(static_cast<double>(axis.before + axis.input), last_start) + span;
    }
    return reached <= most_for_int;
}

/// Becomes a pointer to packs of whatever size a kernel takes.
struct AnyPointer {
    void* memory;

    template <class Packs>
    operator Packs*() const {
        return static_cast<Packs*>(memory);
    }
};

/// Launches `Kernel<T, size, variant>{windows, pointers...}` over the packs of `result`. Tensors may be none.
template <template <class, int, int> class Kernel, int variant, class... Tensors>
void launch_windows(const Tensor& result, const Geometry& window, const Tensors&... tensors) {
    const Index channels = result.shape()[1];
    const PackRule rule((channels | ... | (tensors.is_none() ? 0 : tensors.data().offset)));
    with_floating_type(result.dtype(), [&]<class T>(T) {
        rule.with_size<T>([&]<class Size>(Size) {
            launch_packs(
                result.device(), result.size() / Size::value,
                Kernel<T, Size::value, variant>{{window, channels / Size::value}, AnyPointer{memory_of(tensors)}...});
        });
    });
}

}  // namespace fluxnn::detail::cuda
