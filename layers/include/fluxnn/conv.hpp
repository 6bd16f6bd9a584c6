// Convolution layers on (N, C, spatial...), with 1, 2 or 3 spatial axes. Their ops are in convolution.hpp.
#pragma once

#include <fluxnn/dense.hpp>
#include <fluxnn/windowed.hpp>

namespace fluxnn {

struct ConvOptions {
    Ints stride = 1;
    Padding pad = 0;
    Ints dilation = 1;
    std::int64_t groups = 1;
    PadMode pad_mode = PadMode::constant;  ///< or edge, reflect, symmetric or wrap
    bool flip = false;                     ///< true convolution, as in Flux
    bool bias = true;
    Init init = glorot_uniform;
};

/// Cross-correlation, as in PyTorch, TensorFlow and ONNX. `weight` is (out, in / groups, kernel...).
class Conv : public Windowed {
public:
    Conv(const Extents& kernel, InOut channels, const ConvOptions& options = {})
        : Conv(kernel, channels, identity, options) {}
    Conv(const Extents& kernel, InOut channels, Activation activation, const ConvOptions& options = {});
    /// From given weights. The bias may be none.
    explicit Conv(Tensor weight, Tensor bias = {}, Activation activation = identity, const ConvOptions& options = {});

    Tensor operator()(const Tensor& x) const;
    std::int64_t groups() const { return groups_; }
    PadMode pad_mode() const { return pad_mode_; }
    bool flip() const { return flip_; }
    std::string describe() const;
    std::string geometry() const;
    FLUXNN_LAYER(Conv, weight, bias)

    Tensor weight;
    Tensor bias;
    Activation activation;

protected:
    enum class Kind : std::uint8_t { plain, cross_correlation, depthwise };
    Conv(Kind kind, const Ints& kernel, InOut channels, Activation activation, const ConvOptions& options);
    Conv(Kind kind, Tensor weight, Tensor bias, Activation activation, const ConvOptions& options);

private:
    Conv(Kind kind, const Ints& kernel, Activation activation, const ConvOptions& options);
    static const char* name_of(Kind kind);

    Kind kind_;
    std::int64_t groups_;
    PadMode pad_mode_;
    bool flip_;
};

struct CrossCorOptions {
    Ints stride = 1;
    Padding pad = 0;
    Ints dilation = 1;
    std::int64_t groups = 1;
    PadMode pad_mode = PadMode::constant;
    bool bias = true;
    Init init = glorot_uniform;
};

/// The unflipped Conv, under Flux's name.
struct CrossCor : Conv {
    CrossCor(const Extents& kernel, InOut channels, const CrossCorOptions& options = {})
        : CrossCor(kernel, channels, identity, options) {}
    CrossCor(const Extents& kernel, InOut channels, Activation activation, const CrossCorOptions& options = {});
    explicit CrossCor(Tensor weight, Tensor bias = {}, Activation activation = identity,
                      const CrossCorOptions& options = {});

    FLUXNN_LAYER(CrossCor, weight, bias)
};

struct DepthwiseConvOptions {
    Ints stride = 1;
    Padding pad = 0;
    Ints dilation = 1;
    PadMode pad_mode = PadMode::constant;
    bool flip = false;
    bool bias = true;
    Init init = glorot_uniform;
};

/// A Conv with one group for each input channel. The outputs are a multiple of the inputs.
struct DepthwiseConv : Conv {
    DepthwiseConv(const Extents& kernel, InOut channels, const DepthwiseConvOptions& options = {})
        : DepthwiseConv(kernel, channels, identity, options) {}
    DepthwiseConv(const Extents& kernel, InOut channels, Activation activation,
                  const DepthwiseConvOptions& options = {});
    /// From a weight (channels, 1, kernel...).
    explicit DepthwiseConv(const Tensor& weight, Tensor bias = {}, Activation activation = identity,
                           const DepthwiseConvOptions& options = {});

    FLUXNN_LAYER(DepthwiseConv, weight, bias)
};

struct ConvTransposeOptions {
    Ints stride = 1;
    Padding pad = 0;
    Ints outpad = 0;  ///< more positions at the end, fewer than max(stride, dilation); a SamePad sets it
    Ints dilation = 1;
    std::int64_t groups = 1;
    bool flip = false;
    bool bias = true;
    Init init = glorot_uniform;
};

/// The adjoint of the Conv with the same options. `weight` is (in, out / groups, kernel...).
class ConvTranspose : public Windowed {
public:
    ConvTranspose(const Extents& kernel, InOut channels, const ConvTransposeOptions& options = {})
        : ConvTranspose(kernel, channels, identity, options) {}
    ConvTranspose(const Extents& kernel, InOut channels, Activation activation,
                  const ConvTransposeOptions& options = {});
    explicit ConvTranspose(Tensor weight, Tensor bias = {}, Activation activation = identity,
                           const ConvTransposeOptions& options = {});

    Tensor operator()(const Tensor& x) const;
    const Ints& outpad() const { return outpad_; }
    std::int64_t groups() const { return groups_; }
    bool flip() const { return flip_; }
    std::string describe() const;
    std::string geometry() const;
    FLUXNN_LAYER(ConvTranspose, weight, bias)

    Tensor weight;
    Tensor bias;
    Activation activation;

private:
    ConvTranspose(const Ints& kernel, Activation activation, const ConvTransposeOptions& options);

    Ints outpad_;
    std::int64_t groups_;
    bool flip_;
};

struct TransposedConvolveOptions {
    Ints stride = 1;
    Padding pad = 0;
    Ints outpad = 0;
    Ints dilation = 1;
    std::int64_t groups = 1;
};

/// The adjoint of `conv` with the same options, on (N, C, spatial...) and a weight (C, out / groups, kernel...).
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const TransposedConvolveOptions& options = {});

}  // namespace fluxnn
