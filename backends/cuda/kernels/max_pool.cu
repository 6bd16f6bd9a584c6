// Max pooling that keeps its argmax.
#include "cuda/kernels/windows.cuh"
#include "cuda/tuned_kernels.hpp"
#include "general/arithmetic.hpp"

namespace fluxnn::detail::cuda {
namespace {

template <class T, int size, int rank>
struct MaxPool {
    using Values = Pack<T, size>;
    using Point = Windows<rank>::Point;

    Windows<rank> pool;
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
        search.place = pool.template split<&Windows<rank>::Axis::output>(sample, search.start);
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

/// The usual windows, of 2x2 or 3x3, without loops. A tap in the padding repeats its real neighbour, and cannot beat
/// it.
template <class T, int size, int side>
struct SquareMaxPool {
    using Values = Pack<T, size>;

    Windows<2> pool;
    const Values* x;
    Values* y;
    Pack<std::uint8_t, size>* argmax;

    __device__ void operator()(int pack) const {
        Windows<2>::Point output;
        int sample = pack;
        const int place = pool.template split<&Windows<2>::Axis::output>(sample, output);
        std::array<std::array<int, side>, 2> pixels;
        Windows<2>::Point start;
#pragma unroll
        for (int i = 0; i < 2 * side; ++i) {
            const auto& axis = pool.axes[i / side];
            start[i / side] = output[i / side] * small(axis.stride) - axis.before;
            pixels[i / side][i % side] = std::min(std::max(start[i / side] + i % side, 0), small(axis.input) - 1);
        }
        const int row_step = small(pool.axes[1].input) * small(pool.packs);
        const int origin = sample * small(pool.axes[0].input) * row_step + place;
        Values best;
        Pack<int, size> best_tap;
#pragma unroll
        for (int turn = 0; turn < side * side; ++turn) {
            const int row = pixels[0][turn / side];
            const int column = pixels[1][turn % side];
            const Values values = (x + (origin + row * row_step))[column * small(pool.packs)];
#pragma unroll
            for (int i = 0; i < size; ++i) {
                const bool wins = turn == 0 || beats(values[i], best[i]);
                best[i] = wins ? values[i] : best[i];
                best_tap[i] = wins ? row * side + column : best_tap[i];
            }
        }
        y[pack] = best;
        if (argmax != nullptr) {
            argmax[pack] =
                Pack<std::uint8_t, size>::of([&](int i) { return best_tap[i] - (start[0] * side + start[1]); });
        }
    }
};

template <class T, int size, int rank>
struct MaxPoolGradient {
    using Values = Pack<T, size>;
    using Point = Windows<rank>::Point;

    Windows<rank> pool;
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
        search.place = pool.template split<&Windows<rank>::Axis::input>(sample, search.padded);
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

/// Whether every window has this size, and a real pixel.
bool is_square(const Geometry& window, Index side) {
    return window.rank == 2 && std::all_of(window.axes.begin(), window.axes.begin() + 2, [&](const AxisGeometry& axis) {
               return axis.kernel == side && axis.before < side &&
                      (axis.output - 1) * axis.stride - axis.before < axis.input;
           });
}

}  // namespace

bool has_max_pool(const Shape& pooled, const Geometry& window) {
    constexpr Index most_taps = 256;  // an argmax index is a byte
    const auto is_plain = [](const AxisGeometry& axis) { return !axis.adaptive && axis.dilation == 1; };
    return std::ranges::all_of(window.axes, is_plain) && windows_fit_int(pooled, window) && window.taps() <= most_taps;
}

void max_pool(const Tensor& y, const Tensor& argmax, const Tensor& x, const Geometry& window) {
    const auto launcher = is_square(window, 2)   ? launch_windows<SquareMaxPool, 2, Tensor, Tensor, Tensor>
                          : is_square(window, 3) ? launch_windows<SquareMaxPool, 3, Tensor, Tensor, Tensor>
                          : window.rank <= 2     ? launch_windows<MaxPool, 2, Tensor, Tensor, Tensor>
                                                 : launch_windows<MaxPool, 3, Tensor, Tensor, Tensor>;
    launcher(y, window, x, y, argmax);
}

void max_pool_gradient(const Tensor& dx, const Tensor& dy, const Tensor& argmax, const Tensor& y,
                       const Geometry& window) {
    if (window.rank <= 2) {
        launch_windows<MaxPoolGradient, 2>(dx, window, dy, argmax, y, dx);
    } else {
        launch_windows<MaxPoolGradient, 3>(dx, window, dy, argmax, y, dx);
    }
}

}  // namespace fluxnn::detail::cuda
