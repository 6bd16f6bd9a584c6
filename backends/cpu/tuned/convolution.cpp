#include "cpu/tuned/convolution.hpp"

#include "cpu/tuned/correlation.hpp"
#include "cpu/tuned/packed.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

Prepared kernel_for(const op::Convolve& how, const OpCall& call) {
    const Tensor& result = call.outputs[0];
    const Tensor& image = call.inputs[op::Convolve::image];
    const Tensor& x = how.pass == ConvPass::data ? result : image;
    const Tensor& y = how.pass == ConvPass::forward ? result
                      : how.pass == ConvPass::data  ? image
                                                    : call.inputs[op::Convolve::filter_dy];
    const Index groups = how.geometry.groups;
    const bool is_depthwise = groups > 1 && groups == x.shape()[1] && groups == y.shape()[1];
    if (!can_be_banded(how.geometry.window, x.shape()[1], y.shape()[1])) {
        return nullptr;
    }
    if (how.pass == ConvPass::filter) {
        const FilterCall pass{result, x, y, how.geometry};
        return is_depthwise                                ? depthwise_kernel(pass)
               : suits_winograd(x, y, how.geometry, false) ? winograd_kernel(pass)
                                                           : direct_kernel(pass);
    }
    const ImageCall pass{result,       image,    call.inputs[op::Convolve::weight], call.inputs[op::Convolve::bias],
                         how.geometry, how.relu, how.pass == ConvPass::data};
    if (is_depthwise) {
        return depthwise_kernel(pass);
    }
    if (pass.transposed && suits_col2im(x, y, how.geometry)) {
        return col2im_kernel(pass);
    }
    return suits_winograd(x, y, how.geometry, is_constant(pass.weight)) ? winograd_kernel(pass) : direct_kernel(pass);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
