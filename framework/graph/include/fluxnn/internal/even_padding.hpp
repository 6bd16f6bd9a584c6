// Any convolution as one with the same padding on both sides. cuDNN accepts uneven padding, but several of its engines
// then report success and return wrong gradients.
#pragma once

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/function_ref.hpp>

namespace fluxnn::detail {

enum class ConvPass : std::uint8_t { forward, backward_data, backward_filter };

/// One pass of a convolution. Each tensor stands for a value or for its gradient, and the pass says which is written.
struct ConvCall {
    ConvPass pass;
    Tensor x;
    Tensor weight;
    Tensor y;
    ConvGeometry geometry;

    const Tensor& result() const {
        return pass == ConvPass::forward ? y : pass == ConvPass::backward_data ? x : weight;
    }
    /// One in which both images are dense: if either will do, channels-last.
    Layout layout() const {
        constexpr Layout last = Layout::channels_last;
        return is_dense(x, last) && is_dense(y, last) ? last : Layout::channels_first;
    }
};

/// Runs the pass, without an epilogue.
void run_conv(Backend& kernels, const ConvCall& call);

/// Whether `with_even_padding` would change nothing.
bool has_even_padding(const Geometry& window);

/// Has `run` compute the call as one whose padding is even and whose output has the usual length. What padding is left
/// over goes into a copy of the input, or is cropped from its gradient.
void with_even_padding(const ConvCall& call, FunctionRef<void(const ConvCall&)> run);

}  // namespace fluxnn::detail
