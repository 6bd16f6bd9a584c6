// Convolution straight from its definition, summed in float64: what faster kernels are checked against.
#include "general/arithmetic.hpp"
#include "general/image.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// The forward pass, or if `transposed` the data pass: each takes an image to an image.
template <class T, bool transposed>
void convolve_image(const op::Convolve& how, const OpCall& call) {
    const Tensor& result = call.outputs[0];
    const Image<T> to(result);
    const Image<T> from(call.inputs[op::Convolve::image]);
    const Image<T> filter(call.inputs[op::Convolve::weight]);
    const T* bias = elements<T>(call.inputs[op::Convolve::bias]);
    const bool relu = how.relu;
    const Geometry geometry = how.geometry.window;
    const Index group_targets = to.channels() / how.geometry.groups;
    const Index group_sources = from.channels() / how.geometry.groups;
    launch(result.device(), result.size(), 32 + geometry.taps() * group_sources, [=] FLUXNN_KERNEL(Index element) {
        const ImagePosition at = to.position(element);
        const Index first = at.channel / group_targets * group_sources;
        double total = 0;
        const auto add_tap = [&](const Point& source, const Point& tap) {
            for (Index c = 0; c < group_sources; ++c) {
                const T weight =
                    transposed ? filter(first + c, at.channel % group_targets, tap) : filter(at.channel, c, tap);
                total += static_cast<double>(from(at.sample, first + c, source)) * weight;
            }
        };
        if (transposed) {
            for_each_window_on(geometry, at.point, add_tap);
        } else {
            WindowPixels(geometry, at.point).for_each(add_tap);
        }
        to[element] = after_epilogue(total, bias, at.channel, relu);
    });
}

/// The outputs whose windows have this tap on a real pixel.
FLUXNN_SHARED IndexRange outputs_with_real(const AxisGeometry& axis, Index tap) {
    const Index shift = tap * axis.dilation - axis.before;
    const Index end = axis.input > shift ? ceil_div(axis.input - shift, axis.stride) : 0;
    return {shift < 0 ? ceil_div(-shift, axis.stride) : 0, std::min(end, axis.output)};
}

template <class T>
void backward_filter(const Tensor& dweight, const Tensor& x, const Tensor& dy, const ConvGeometry& conv) {
    const Image<T> filter(dweight);
    const Image<T> in(x);
    const Image<T> out(dy);
    const Geometry geometry = conv.window;
    const Index group_outputs = out.channels() / conv.groups;
    launch(x.device(), dweight.size(), in.samples() * geometry.output_pixels(), [=] FLUXNN_KERNEL(Index element) {
        const ImagePosition at = filter.position(element);
        const Index output = at.sample;
        const Index input = output / group_outputs * filter.channels() + at.channel;
        const auto pixel = [&](int i, Index place) {
            const AxisGeometry& axis = geometry.axes[i];
            return place * axis.stride + at.point[i] * axis.dilation - axis.before;
        };
        const IndexRange first = outputs_with_real(geometry.axes[0], at.point[0]);
        const IndexRange second = outputs_with_real(geometry.axes[1], at.point[1]);
        const IndexRange third = outputs_with_real(geometry.axes[2], at.point[2]);
        double total = 0;
        for (Index sample = 0; sample < in.samples(); ++sample) {
            for (Index k = third.begin; k < third.end; ++k) {
                for (Index i = first.begin; i < first.end; ++i) {
                    for (Index j = second.begin; j < second.end; ++j) {
                        total += static_cast<double>(in(sample, input, {pixel(0, i), pixel(1, j), pixel(2, k)})) *
                                 out(sample, output, {i, j, k});
                    }
                }
            }
        }
        filter[element] = static_cast<T>(total);
    });
}

}  // namespace

void run_plain(const op::Convolve& how, const OpCall& call) {
    with_floating_type(call.outputs[0].dtype(), [&]<class T>(T) {
        switch (how.pass) {
            case ConvPass::forward: return convolve_image<T, false>(how, call);
            case ConvPass::data: return convolve_image<T, true>(how, call);
            default:
                return backward_filter<T>(call.outputs[0], call.inputs[op::Convolve::image],
                                          call.inputs[op::Convolve::filter_dy], how.geometry);
        }
    });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
