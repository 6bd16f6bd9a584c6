// Any convolution as one with the same padding on both sides. cuDNN accepts uneven padding, but several of its engines
// then report success and return wrong gradients.
#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/op.hpp>

namespace fluxnn::detail {

/// One pass of a convolution. Each tensor stands for a value or for its gradient, and the pass says which is written.
struct ConvCall {
    ConvPass pass;
    Tensor x;
    Tensor weight;
    Tensor y;
    ConvGeometry geometry;

    static ConvCall of(const op::Convolve& how, const OpCall& call);

    const Tensor& result() const { return pass == ConvPass::forward ? y : pass == ConvPass::data ? x : weight; }
    /// As `op::Convolve` takes them.
    std::vector<Tensor> inputs(const Tensor& bias = {}) const {
        return {pass == ConvPass::data ? y : x, pass == ConvPass::filter ? y : weight, bias};
    }
    /// One in which both images are dense: if either will do, channels-last.
    Layout layout() const {
        constexpr Layout last = Layout::channels_last;
        return is_dense(x, last) && is_dense(y, last) ? last : Layout::channels_first;
    }
};

/// Whether `with_even_padding` would change nothing.
bool has_even_padding(const Geometry& window);

/// Has `run` compute the call as one whose padding is even and whose output has the usual length. What padding is left
/// over goes into a copy of the input, or is cropped from its gradient.
void with_even_padding(const ConvCall& call, FunctionRef<void(const ConvCall&)> run);

}  // namespace fluxnn::detail
