// Convolution straight from its definition, summed in float64: what faster kernels are checked against.
#include "general/arithmetic.hpp"
#include "general/general_backend.hpp"
#include "general/image.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

template <class T>
void forward(const Tensor& y, const Tensor& x, const Tensor& weight, const ConvGeometry& conv,
             const Epilogue& epilogue) {
    const Image<T> out(y);
    const Image<T> in(x);
    const Image<T> filter(weight);
    const T* bias = elements<T>(epilogue.bias);
    const bool relu = epilogue.relu;
    const Geometry geometry = conv.window;
    const Index group_outputs = out.channels() / conv.groups;
    launch(y.device(), y.size(), 32 + geometry.taps() * filter.channels(), [=] FLUXNN_KERNEL(Index element) {
        const ImagePosition at = out.position(element);
        const Index first_input = at.channel / group_outputs * filter.channels();
        double total = 0;
        WindowCells(geometry, at.point).for_each([&](const Point& cell, const Point& tap) {
            for (Index c = 0; c < filter.channels(); ++c) {
                total += static_cast<double>(in(at.sample, first_input + c, cell)) * filter(at.channel, c, tap);
            }
        });
        out[element] = after_epilogue(total, bias, at.channel, relu);
    });
}

template <class T>
void backward_data(const Tensor& dx, const Tensor& dy, const Tensor& weight, const ConvGeometry& conv,
                   const Epilogue& epilogue) {
    const Image<T> in(dx);
    const Image<T> out(dy);
    const Image<T> filter(weight);
    const T* bias = elements<T>(epilogue.bias);
    const bool relu = epilogue.relu;
    const Geometry geometry = conv.window;
    const Index group_outputs = out.channels() / conv.groups;
    launch(dx.device(), dx.size(), 32 + geometry.taps() * group_outputs, [=] FLUXNN_KERNEL(Index element) {
        const ImagePosition at = in.position(element);
        const Index first_output = at.channel / filter.channels() * group_outputs;
        const Index input = at.channel % filter.channels();
        double total = 0;
        for_each_window_on(geometry, at.point, [&](const Point& output, const Point& tap) {
            for (Index c = first_output; c < first_output + group_outputs; ++c) {
                total += static_cast<double>(out(at.sample, c, output)) * filter(c, input, tap);
            }
        });
        in[element] = after_epilogue(total, bias, at.channel, relu);
    });
}

/// The outputs whose windows have this tap on a real cell.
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
    launch(x.device(), dweight.size(), in.samples() * geometry.output_cells(), [=] FLUXNN_KERNEL(Index element) {
        const ImagePosition at = filter.position(element);
        const Index output = at.sample;
        const Index input = output / group_outputs * filter.channels() + at.channel;
        const auto cell = [&](int i, Index place) {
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
                        total += static_cast<double>(in(sample, input, {cell(0, i), cell(1, j), cell(2, k)})) *
                                 out(sample, output, {i, j, k});
                    }
                }
            }
        }
        filter[element] = static_cast<T>(total);
    });
}

}  // namespace

void GeneralBackend::run(const op::Convolve& how, const OpCall& call) {
    const Tensor& result = call.outputs[0];
    const Tensor& image = call.inputs[op::Convolve::image];
    const Tensor& weight = call.inputs[op::Convolve::weight];
    const Epilogue epilogue{call.inputs[op::Convolve::bias], how.relu};
    with_floating_type(result.dtype(), [&]<class T>(T) {
        switch (how.pass) {
            case ConvPass::forward: return forward<T>(result, image, weight, how.geometry, epilogue);
            case ConvPass::data: return backward_data<T>(result, image, weight, how.geometry, epilogue);
            default: return backward_filter<T>(result, image, call.inputs[op::Convolve::filter_dy], how.geometry);
        }
    });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
