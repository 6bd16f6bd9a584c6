// Padding with a constant, in one launch. No width is negative and x is not empty, so an axis of length 1 has none.
#include "cuda/kernels/packs.cuh"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// It counts in packs. `I` is int where that will do.
template <class T, int size, class I>
struct PadConstant {
    struct Axis {
        Divisor length;
        I step;
        I before;
        I inner_length;
        I inner_step;
    };

    std::array<Axis, max_rank> axes;  ///< innermost first
    int rank;
    const Pack<T, size>* x;
    Pack<T, size>* y;
    T value;

    __device__ void operator()(I pack) const {
        I to = 0;
        I from = 0;
        bool inside = true;
#pragma unroll 1
        for (int i = 0; i < rank; ++i) {
            const I pixel = axes[i].length.peel(pack);
            const I inner = pixel - axes[i].before;
            inside = inside && inner >= 0 && inner < axes[i].inner_length;
            to += pixel * axes[i].step;
            from += inside ? inner * axes[i].inner_step : 0;
        }
        y[to] = inside ? x[from] : Pack<T, size>::of([&](int /*i*/) { return value; });
    }
};

template <class T, int size, class I>
PadConstant<T, size, I> padding(const op::PadConstant& how, const Tensor& x, const Tensor& y) {
    const Scalar& value = how.value.value;
    PadConstant<T, size, I> kernel{{},
                                   0,
                                   elements<Pack<T, size>>(x),
                                   elements<Pack<T, size>>(y),
                                   y.dtype() == DType::boolean ? T(value.as<bool>()) : value.as<T>()};
    for (const Index axis : memory_order(y)) {
        // Along the packs there are fewer places, and across them the steps are shorter.
        const Index along = kernel.rank == 0 ? size : 1;
        const auto step = [&](const Tensor& of) { return static_cast<I>(of.strides()[axis] * along / size); };
        kernel.axes[kernel.rank++] = {Divisor(y.shape()[axis] / along), step(y),
                                      static_cast<I>(how.widths[2 * axis] / along),
                                      static_cast<I>(x.shape()[axis] / along), step(x)};
    }
    return kernel;
}

}  // namespace

void run_op(const op::PadConstant& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    const Tensor& y = call.outputs[0];
    const auto is_near = [](const Tensor& of) { return byte_range(of).end - byte_range(of).begin <= most_for_int; };
    const auto is_short = [](Index width) { return width <= most_for_int; };
    with_type(y.dtype(), [&]<class T>(T) {
        if (y.size() == 1 || !is_near(x) || !is_near(y) || !std::ranges::all_of(how.widths, is_short)) {
            launch(y.device(), y.size(), 1, padding<T, 1, Index>(how, x, y));
            return;
        }
        const Index axis = memory_order(y)[0];
        PackRule(y.shape()[axis] | x.shape()[axis] | how.widths[2 * axis])
            .on(x, axis)
            .on(y, axis)
            .template with_size<T>([&]<class Size>(Size) {
                launch_packs(y.device(), y.size() / Size::value, padding<T, Size::value, int>(how, x, y));
            });
    });
}

}  // namespace fluxnn::detail::cuda
