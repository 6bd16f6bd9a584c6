// Max pooling that keeps its argmax, and padding.
#include "cuda/tuned_kernels.hpp"
#include "general/arithmetic.hpp"

namespace fluxnn::detail::cuda {
namespace {

using Point = std::array<int, max_spatial_rank>;

/// A pool between two channels-last images, whose axes an int can count.
struct Pool {
    struct Axis {
        Divisor input;
        Divisor output;
        Divisor stride;
        int kernel;
        int before;
    };

    Pool(const Geometry& window, Index channel_count) : channels(channel_count) {
        for (int i = 0; i < max_spatial_rank; ++i) {
            const AxisGeometry& axis = window.axes[i];
            axes[i] = {Divisor(axis.input), Divisor(axis.output), Divisor(axis.stride), static_cast<int>(axis.kernel),
                       static_cast<int>(axis.before)};
        }
    }

    /// Takes the place of an element in one of the images to its sample, and gives its channel and its pixel.
    template <Divisor Axis::*length>
    FLUXNN_SHARED Index split(Index& element, Point& pixel) const {
        const Index channel = channels.peel(element);
        for (int i = max_spatial_rank - 1; i >= 0; --i) {
            pixel[i] = static_cast<int>((axes[i].*length).peel(element));
        }
        return channel;
    }

    template <Divisor Axis::*length>
    FLUXNN_SHARED Index place(Index sample, const Point& pixel, Index channel) const {
        for (int i = 0; i < max_spatial_rank; ++i) {
            sample = sample * (axes[i].*length).value() + pixel[i];
        }
        return sample * channels.value() + channel;
    }

    FLUXNN_SHARED int number_of(const Point& tap) const {
        return (tap[0] * axes[1].kernel + tap[1]) * axes[2].kernel + tap[2];
    }

    Divisor channels;
    std::array<Axis, max_spatial_rank> axes;
};

/// Calls `visit` on every point from `first` to before `end`, in row-major order.
template <class Visit>
FLUXNN_SHARED void for_each_point(const Point& first, const Point& end, const Visit& visit) {
    for (int i = first[0]; i < end[0]; ++i) {
        for (int j = first[1]; j < end[1]; ++j) {
            for (int k = first[2]; k < end[2]; ++k) {
                visit(Point{i, j, k});
            }
        }
    }
}

template <class T>
struct MaxPool {
    Pool pool;
    const T* x;
    T* y;
    std::uint8_t* argmax;

    FLUXNN_KERNEL void operator()(Index element) const {
        Index sample = element;
        Point start;
        const Index channel = pool.split<&Pool::Axis::output>(sample, start);
        Point first;
        Point end;
        for (int i = 0; i < max_spatial_rank; ++i) {
            const Pool::Axis& axis = pool.axes[i];
            start[i] = start[i] * static_cast<int>(axis.stride.value()) - axis.before;
            first[i] = std::max(-start[i], 0);
            end[i] = std::min(static_cast<int>(axis.input.value()) - start[i], axis.kernel);
        }
        T best = -std::numeric_limits<T>::infinity();
        int best_index = pool.number_of(first);
        for_each_point(first, end, [&](const Point& tap) {
            const Point pixel{start[0] + tap[0], start[1] + tap[1], start[2] + tap[2]};
            if (const T value = x[pool.place<&Pool::Axis::input>(sample, pixel, channel)]; beats(value, best)) {
                best = value;
                best_index = pool.number_of(tap);
            }
        });
        y[element] = best;
        if (argmax != nullptr) {
            argmax[element] = static_cast<std::uint8_t>(best_index);
        }
    }
};

template <class T>
struct MaxPoolGradient {
    Pool pool;
    const T* dy;
    const std::uint8_t* argmax;
    const T* y;
    T* dx;

    FLUXNN_KERNEL void operator()(Index element) const {
        Index sample = element;
        Point padded;
        const Index channel = pool.split<&Pool::Axis::input>(sample, padded);
        Point first;  // of the windows over this pixel
        Point end;
        for (int i = 0; i < max_spatial_rank; ++i) {
            const Pool::Axis& axis = pool.axes[i];
            Index last = padded[i] += axis.before;
            Index earliest = std::max<Index>(last - axis.kernel + axis.stride.value(), 0);
            axis.stride.peel(last);
            axis.stride.peel(earliest);
            first[i] = static_cast<int>(earliest);
            end[i] = static_cast<int>(std::min(last + 1, axis.output.value()));
        }
        T total = 0;
        for_each_point(first, end, [&](const Point& window) {
            Point tap;
            for (int i = 0; i < max_spatial_rank; ++i) {
                tap[i] = padded[i] - window[i] * static_cast<int>(pool.axes[i].stride.value());
            }
            const Index at = pool.place<&Pool::Axis::output>(sample, window, channel);
            if (argmax[at] == pool.number_of(tap)) {
                total += y != nullptr ? apply<BinaryOp::relu_gradient>(dy[at], y[at]) : dy[at];
            }
        });
        dx[element] = total;
    }
};

template <class T>
struct PadConstant {
    struct Axis {
        Divisor length;
        Index step;
        Index before;
        Index inner_length;
        Index inner_step;
    };

    std::array<Axis, max_rank> axes;  ///< innermost first
    Index rank;
    const T* x;
    T* y;
    T value;

    FLUXNN_KERNEL void operator()(Index element) const {
        Index to = 0;
        Index from = 0;
        bool inside = true;
        for (int i = 0; i < rank; ++i) {
            const Index pixel = axes[i].length.peel(element);
            const Index inner = pixel - axes[i].before;
            to += pixel * axes[i].step;
            from += inner * axes[i].inner_step;
            inside = inside && inner >= 0 && inner < axes[i].inner_length;
        }
        y[to] = inside ? x[from] : value;
    }
};

}  // namespace

bool has_max_pool(const Geometry& window) {
    constexpr Index most_taps = 256;  // an argmax index is a byte
    const auto is_plain = [&](const AxisGeometry& axis) {
        return !axis.adaptive && axis.dilation == 1 && axis.kernel <= most_taps &&
               axis.input + axis.stride + 2 * most_taps <= std::numeric_limits<int>::max();
    };
    return std::ranges::all_of(window.axes, is_plain) && window.taps() <= most_taps;
}

void max_pool(const Tensor& y, const Tensor& argmax, const Tensor& x, const Geometry& window) {
    with_floating_type(y.dtype(), [&]<class T>(T) {
        launch(y.device(), y.size(), window.taps(),
               MaxPool<T>{{window, y.shape()[1]}, elements<T>(x), elements<T>(y), elements<std::uint8_t>(argmax)});
    });
}

void max_pool_gradient(const Tensor& dx, const Tensor& dy, const Tensor& argmax, const Tensor& y,
                       const Geometry& window) {
    with_floating_type(dx.dtype(), [&]<class T>(T) {
        launch(dx.device(), dx.size(), window.taps(),
               MaxPoolGradient<T>{{window, dx.shape()[1]},
                                  elements<T>(dy),
                                  elements<std::uint8_t>(argmax),
                                  elements<T>(y),
                                  elements<T>(dx)});
    });
}

void run_op(const op::PadConstant& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    const Tensor& y = call.outputs[0];
    with_type(y.dtype(), [&]<class T>(T) {
        const Scalar& value = how.value.value;
        PadConstant<T> kernel{
            {}, 0, elements<T>(x), elements<T>(y), y.dtype() == DType::boolean ? T(value.as<bool>()) : value.as<T>()};
        for (const Index axis : memory_order(y)) {
            kernel.axes[kernel.rank++] = {Divisor(y.shape()[axis]), y.strides()[axis], how.widths[2 * axis],
                                          x.shape()[axis], x.strides()[axis]};
        }
        launch(y.device(), y.size(), 1, kernel);
    });
}

}  // namespace fluxnn::detail::cuda
