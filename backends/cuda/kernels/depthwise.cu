// Depthwise convolution and its input's gradient, with any padding. cuDNN's float32 engines take eight times as long.
#include "cuda/kernels/windows.cuh"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

enum DepthwiseVariant : std::uint8_t { forward_pass, forward_with_relu, data_pass };

template <class T, int size, int variant>
struct Depthwise {
    using Values = Pack<T, size>;
    using Axis = Windows<2>::Axis;
    static constexpr Divisor Axis::*target_length = variant == data_pass ? &Axis::input : &Axis::output;
    static constexpr Divisor Axis::*source_length = variant == data_pass ? &Axis::output : &Axis::input;

    Windows<2> windows;
    const Values* source;
    const Values* weight;  ///< (taps, channels)
    const Values* bias;
    Values* target;

    /// The source's pixel that this tap brings to the target's, or -1.
    __device__ static int source_of(const Axis& axis, int pixel, int tap) {
        int found = variant == data_pass ? pixel + axis.before - tap * axis.dilation
                                         : pixel * small(axis.stride) - axis.before + tap * axis.dilation;
        const bool is_there = found >= 0 && (variant != data_pass || axis.stride.peel(found) == 0);
        return is_there && found < small(axis.*source_length) ? found : -1;
    }

    __device__ void operator()(int pack) const {
        const auto& [rows, columns] = windows.axes;
        const int packs = small(windows.packs);
        int sample = pack;
        Windows<2>::Point pixel;
        const int place = windows.template split<target_length>(sample, pixel);
        Values total{};
        for (int i = 0; i < rows.kernel; ++i) {
            const int row = source_of(rows, pixel[0], i);
            const int row_start = (sample * small(rows.*source_length) + row) * small(columns.*source_length);
            for (int j = 0; j < columns.kernel && row >= 0; ++j) {
                if (const int column = source_of(columns, pixel[1], j); column >= 0) {
                    const Values values = source[(row_start + column) * packs + place];
                    const Values weights = weight[(i * columns.kernel + j) * packs + place];
                    total = Values::of([&](int c) { return std::fma(values[c], weights[c], total[c]); });
                }
            }
        }
        total = bias != nullptr ? total + bias[place] : total;
        target[pack] =
            variant == forward_with_relu ? Values::of([&](int c) { return apply<UnaryOp::relu>(total[c]); }) : total;
    }
};

}  // namespace

bool has_depthwise_kernel(const op::Convolve& how, const OpCall& call) {
    const Tensor& source = call.inputs[op::Convolve::image];
    const Tensor& target = call.result();
    const Index groups = how.geometry.groups;
    return how.pass != ConvPass::filter && (how.pass == ConvPass::forward || !how.relu) && groups > 1 &&
           source.shape()[1] == groups && target.shape()[1] == groups && how.geometry.window.rank <= 2 &&
           is_dense(source, Layout::channels_last) && is_dense(target, Layout::channels_last) &&
           windows_fit_int(source.shape(), how.geometry.window);
}

Tensor with_taps_first(const Tensor& weight) {
    Ints strides = Ints::filled(weight.rank(), 1);
    bool is_so = weight.strides()[0] == 1;
    for (Index axis = weight.rank() - 1, step = weight.shape()[0]; axis > 1; step *= weight.shape()[axis--]) {
        strides[axis] = step;
        is_so = is_so && (weight.shape()[axis] == 1 || weight.strides()[axis] == step);
    }
    if (is_so) {
        return weight;
    }
    const Tensor room = empty({weight.size()}, weight.dtype(), weight.device());
    return emitted("weight layout", op::Copy{}, strided_view(room, weight.shape(), strides), weight);
}

void convolve_depthwise(const op::Convolve& how, const OpCall& call) {
    const auto launcher = how.pass == ConvPass::data
                              ? launch_windows<Depthwise, data_pass, Tensor, Tensor, Tensor, Tensor>
                          : how.relu ? launch_windows<Depthwise, forward_with_relu, Tensor, Tensor, Tensor, Tensor>
                                     : launch_windows<Depthwise, forward_pass, Tensor, Tensor, Tensor, Tensor>;
    launcher(call.result(), how.geometry.window, call.inputs[op::Convolve::image],
             with_taps_first(call.inputs[op::Convolve::weight]), call.inputs[op::Convolve::bias], call.result());
}

}  // namespace fluxnn::detail::cuda
