// Convolution layers on (N, C, spatial...), with 1, 2 or 3 spatial axes. Their ops are in convolution.hpp.
#pragma once

#include <fluxnn/dense.hpp>
#include <fluxnn/windowed.hpp>

namespace fluxnn {

/// The options of Conv's constructors.
struct ConvOptions {
    Ints stride = 1;          ///< the step between windows: one number, or one for each spatial axis
    Padding pad = 0;          ///< one number, one or two for each spatial axis, `SamePad()` or `CausalPad()`
    Ints dilation = 1;        ///< the step between a kernel's taps: one number, or one for each spatial axis
    std::int64_t groups = 1;  ///< how many independent groups the channels form; it must divide `in` and `out`
    PadMode pad_mode = PadMode::constant;  ///< what fills the padding: zeros, or edge, reflect, symmetric or wrap
    bool flip = false;                     ///< reverses the kernel, which gives true convolution, as in Flux
    bool bias = true;                      ///< whether the layer learns a `bias`, which starts as zeros
    Init init = glorot_uniform;            ///< makes the first values of `weight`
};

/// A convolution layer on (N, C, spatial...), with 1, 2 or 3 spatial axes. It is cross-correlation, as in PyTorch,
/// TensorFlow and ONNX, unless `flip` is set. `weight` is (out, in / groups, kernel...).
///
/// ```cpp
/// const Conv layer({3, 3}, {1, 8}, relu, {.pad = SamePad()});
/// const Tensor y = layer(rand({2, 1, 28, 28}));  // {2, 8, 28, 28}
/// ```
class Conv : public Windowed {
public:
    /// Makes a layer with 1 to 3 kernel lengths and `{in, out}` channels, without an activation.
    Conv(const Extents& kernel, InOut channels, const ConvOptions& options = {})
        : Conv(kernel, channels, identity, options) {}
    /// Makes a layer with 1 to 3 kernel lengths and `{in, out}` channels that ends in `activation`.
    Conv(const Extents& kernel, InOut channels, Activation activation, const ConvOptions& options = {});
    /// Makes a layer from a given weight (out, in / groups, kernel...) and bias (out), which may be none.
    explicit Conv(Tensor weight, Tensor bias = {}, Activation activation = identity, const ConvOptions& options = {});

    /// Maps (N, in, spatial...) to (N, out, spatial...). An output length below 1 is a `ShapeError`.
    Tensor operator()(const Tensor& x) const;
    /// How many independent groups the channels form.
    std::int64_t groups() const { return groups_; }
    /// What fills the padding. `PadMode::constant` means zeros.
    PadMode pad_mode() const { return pad_mode_; }
    /// Whether the kernel is reversed, which gives true convolution.
    bool flip() const { return flip_; }
    /// The constructor call that the layer prints as, with its resolved padding.
    std::string describe() const;
    /// The window, groups, padding mode and flip, as text that a checkpoint stores and that loading compares.
    std::string geometry() const;
    FLUXNN_LAYER(Conv, weight, bias)

    Tensor weight;          ///< the filters: (out, in / groups, kernel...)
    Tensor bias;            ///< added to each output channel: (out), or none
    Activation activation;  ///< the function that is applied last, after the bias

protected:
    /// The type that a Conv prints as, and that its errors name.
    enum class Kind : std::uint8_t {
        plain,              ///< a Conv itself
        cross_correlation,  ///< a CrossCor
        depthwise,          ///< a DepthwiseConv
    };
    /// Makes a layer of this kind with new weights.
    Conv(Kind kind, const Ints& kernel, InOut channels, Activation activation, const ConvOptions& options);
    /// Makes a layer of this kind from a given weight and bias, which may be none.
    Conv(Kind kind, Tensor weight, Tensor bias, Activation activation, const ConvOptions& options);

private:
    Conv(Kind kind, const Ints& kernel, Activation activation, const ConvOptions& options);
    static const char* name_of(Kind kind);

    Kind kind_;
    std::int64_t groups_;
    PadMode pad_mode_;
    bool flip_;
};

/// The options of CrossCor's constructors.
struct CrossCorOptions {
    Ints stride = 1;          ///< the step between windows: one number, or one for each spatial axis
    Padding pad = 0;          ///< one number, one or two for each spatial axis, `SamePad()` or `CausalPad()`
    Ints dilation = 1;        ///< the step between a kernel's taps: one number, or one for each spatial axis
    std::int64_t groups = 1;  ///< how many independent groups the channels form; it must divide `in` and `out`
    PadMode pad_mode = PadMode::constant;  ///< what fills the padding: zeros, or edge, reflect, symmetric or wrap
    bool bias = true;                      ///< whether the layer learns a `bias`, which starts as zeros
    Init init = glorot_uniform;            ///< makes the first values of `weight`
};

/// Cross-correlation on (N, C, spatial...): the unflipped Conv, under Flux's name.
///
/// ```cpp
/// const CrossCor layer({3, 3}, {1, 8}, relu);
/// const Tensor y = layer(rand({2, 1, 28, 28}));  // {2, 8, 26, 26}
/// ```
struct CrossCor : Conv {
    /// Makes a layer with 1 to 3 kernel lengths and `{in, out}` channels, without an activation.
    CrossCor(const Extents& kernel, InOut channels, const CrossCorOptions& options = {})
        : CrossCor(kernel, channels, identity, options) {}
    /// Makes a layer with 1 to 3 kernel lengths and `{in, out}` channels that ends in `activation`.
    CrossCor(const Extents& kernel, InOut channels, Activation activation, const CrossCorOptions& options = {});
    /// Makes a layer from a given weight (out, in / groups, kernel...) and bias (out), which may be none.
    explicit CrossCor(Tensor weight, Tensor bias = {}, Activation activation = identity,
                      const CrossCorOptions& options = {});

    FLUXNN_LAYER(CrossCor, weight, bias)
};

/// The options of DepthwiseConv's constructors.
struct DepthwiseConvOptions {
    Ints stride = 1;    ///< the step between windows: one number, or one for each spatial axis
    Padding pad = 0;    ///< one number, one or two for each spatial axis, `SamePad()` or `CausalPad()`
    Ints dilation = 1;  ///< the step between a kernel's taps: one number, or one for each spatial axis
    PadMode pad_mode = PadMode::constant;  ///< what fills the padding: zeros, or edge, reflect, symmetric or wrap
    bool flip = false;                     ///< reverses the kernel, which gives true convolution, as in Flux
    bool bias = true;                      ///< whether the layer learns a `bias`, which starts as zeros
    Init init = glorot_uniform;            ///< makes the first values of `weight`
};

/// A Conv with one group for each input channel. The outputs are a multiple of the inputs.
///
/// ```cpp
/// const DepthwiseConv layer({3, 3}, {4, 8}, {.pad = 1});
/// const Tensor y = layer(rand({2, 4, 16, 16}));  // {2, 8, 16, 16}
/// ```
struct DepthwiseConv : Conv {
    /// Makes a layer with 1 to 3 kernel lengths and `{in, out}` channels, without an activation.
    DepthwiseConv(const Extents& kernel, InOut channels, const DepthwiseConvOptions& options = {})
        : DepthwiseConv(kernel, channels, identity, options) {}
    /// Makes a layer with 1 to 3 kernel lengths and `{in, out}` channels that ends in `activation`.
    DepthwiseConv(const Extents& kernel, InOut channels, Activation activation,
                  const DepthwiseConvOptions& options = {});
    /// Makes a layer from a weight (channels, 1, kernel...) and bias (channels), which may be none. It has as many
    /// outputs as inputs.
    explicit DepthwiseConv(const Tensor& weight, Tensor bias = {}, Activation activation = identity,
                           const DepthwiseConvOptions& options = {});

    FLUXNN_LAYER(DepthwiseConv, weight, bias)
};

/// The options of ConvTranspose's constructors.
struct ConvTransposeOptions {
    Ints stride = 1;    ///< the step in the output for each input position: one number, or one for each spatial axis
    Padding pad = 0;    ///< taken off the output: one number, one or two for each spatial axis, or `SamePad()`
    Ints outpad = 0;    ///< more positions at the end, fewer than max(stride, dilation); a SamePad sets it
    Ints dilation = 1;  ///< the step between a kernel's taps: one number, or one for each spatial axis
    std::int64_t groups = 1;     ///< how many independent groups the channels form; it must divide `in` and `out`
    bool flip = false;           ///< reverses the kernel, as Flux's ConvTranspose does
    bool bias = true;            ///< whether the layer learns a `bias`, which starts as zeros
    Init init = glorot_uniform;  ///< makes the first values of `weight`
};

/// A transposed convolution on (N, C, spatial...): the adjoint of the Conv with the same options. `weight` is
/// (in, out / groups, kernel...).
///
/// ```cpp
/// const ConvTranspose layer({4, 4}, {8, 3}, {.stride = 2, .pad = SamePad()});
/// const Tensor y = layer(rand({2, 8, 7, 7}));  // {2, 3, 14, 14}
/// ```
class ConvTranspose : public Windowed {
public:
    /// Makes a layer with 1 to 3 kernel lengths and `{in, out}` channels, without an activation.
    ConvTranspose(const Extents& kernel, InOut channels, const ConvTransposeOptions& options = {})
        : ConvTranspose(kernel, channels, identity, options) {}
    /// Makes a layer with 1 to 3 kernel lengths and `{in, out}` channels that ends in `activation`.
    ConvTranspose(const Extents& kernel, InOut channels, Activation activation,
                  const ConvTransposeOptions& options = {});
    /// Makes a layer from a given weight (in, out / groups, kernel...) and bias (out), which may be none.
    explicit ConvTranspose(Tensor weight, Tensor bias = {}, Activation activation = identity,
                           const ConvTransposeOptions& options = {});

    /// Maps (N, in, spatial...) to (N, out, spatial...). A length n becomes
    /// `(n - 1) stride + dilation (kernel - 1) + 1 + outpad`, less the padding.
    Tensor operator()(const Tensor& x) const;
    /// The positions added at the end of each spatial axis of the output, as given or as a SamePad set them.
    const Ints& outpad() const { return outpad_; }
    /// How many independent groups the channels form.
    std::int64_t groups() const { return groups_; }
    /// Whether the kernel is reversed, as in Flux.
    bool flip() const { return flip_; }
    /// The constructor call that the layer prints as, with its resolved padding.
    std::string describe() const;
    /// The window, outpad, groups and flip, as text that a checkpoint stores and that loading compares.
    std::string geometry() const;
    FLUXNN_LAYER(ConvTranspose, weight, bias)

    Tensor weight;          ///< the filters: (in, out / groups, kernel...)
    Tensor bias;            ///< added to each output channel: (out), or none
    Activation activation;  ///< the function that is applied last, after the bias

private:
    ConvTranspose(const Ints& kernel, Activation activation, const ConvTransposeOptions& options);

    Ints outpad_;
    std::int64_t groups_;
    bool flip_;
};

/// The options of `conv_transpose`.
struct TransposedConvolveOptions {
    Ints stride = 1;    ///< the step in the output for each input position: one number, or one for each spatial axis
    Padding pad = 0;    ///< taken off the output: one number, one or two for each spatial axis, or `SamePad()`
    Ints outpad = 0;    ///< more positions at the end, fewer than max(stride, dilation); a SamePad sets it
    Ints dilation = 1;  ///< the step between a kernel's taps: one number, or one for each spatial axis
    std::int64_t groups = 1;  ///< how many independent groups the channels form; it must divide those of the input
};

/// The adjoint of `conv` with the same options, on (N, C, spatial...) and a weight (C, out / groups, kernel...).
Tensor conv_transpose(const Tensor& x, const Tensor& weight, const TransposedConvolveOptions& options = {});

}  // namespace fluxnn
