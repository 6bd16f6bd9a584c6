#include "cpu/tuned/convolution.hpp"

#include "cpu/tuned/correlation.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

Prepared kernel_for(const op::Convolve& how, const OpCall& call) {
    const bool of_filter = how.pass == ConvPass::filter;
    const Convolution pass{.source = call.inputs[op::Convolve::image],
                           .target = of_filter ? call.inputs[op::Convolve::filter_dy] : call.outputs[0],
                           .weight = of_filter ? call.outputs[0] : call.inputs[op::Convolve::weight],
                           .bias = call.inputs[op::Convolve::bias],
                           .window = how.geometry.window,
                           .groups = how.geometry.groups,
                           .relu = how.relu,
                           .transposed = how.pass == ConvPass::data,
                           .of_filter = of_filter};
    if (!can_be_banded(pass.window, pass.sources, pass.targets)) {
        return nullptr;
    }
    if (pass.groups > 1 && pass.groups == pass.sources && pass.groups == pass.targets) {
        return depthwise_kernel(pass);
    }
    if (pass.transposed && suits_col2im(pass)) {
        return col2im_kernel(pass);
    }
    if (suits_planar(pass)) {
        return planar_kernel(pass);
    }
    return suits_winograd(pass) ? winograd_kernel(pass) : direct_kernel(pass);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
