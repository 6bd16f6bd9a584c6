#include <fluxnn/conv.hpp>
#include <fluxnn/convolution.hpp>
#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/pad.hpp>

#include "filters.hpp"

namespace fluxnn {

using namespace detail;

namespace {

ConvOptions as_conv(const CrossCorOptions& given) {
    return {given.stride, given.pad, given.dilation, given.groups, given.pad_mode, false, given.bias, given.init};
}

ConvOptions as_conv(const DepthwiseConvOptions& given, Index groups) {
    return {given.stride, given.pad, given.dilation, groups, given.pad_mode, given.flip, given.bias, given.init};
}

Index depthwise_channels(const Tensor& weight) {
    if (weight.rank() < 3 || weight.shape()[1] != 1) {
        throw ShapeError("DepthwiseConv",
                         text("expected a weight (channels, 1, kernel...), got shape ", weight.shape()));
    }
    return weight.shape()[0];
}

}  // namespace

const char* Conv::name_of(Kind kind) {
    return kind == Kind::plain ? "Conv" : kind == Kind::depthwise ? "DepthwiseConv" : "CrossCor";
}

Conv::Conv(Kind kind, const Ints& kernel, Activation activation, const ConvOptions& options)
    : Windowed({name_of(kind), kernel, options.stride, options.pad, options.dilation}),
      activation(std::move(activation)),
      kind_(kind),
      groups_(options.groups),
      pad_mode_(options.pad_mode),
      flip_(options.flip) {
    if (pad_mode_ > PadMode::wrap) {
        throw ArgumentError(
            name_of(kind),
            "pad_mode takes constant, edge, reflect, symmetric or wrap. For the other modes, put a Pad layer first.");
    }
}

Conv::Conv(Kind kind, const Ints& kernel, InOut channels, Activation activation, const ConvOptions& options)
    : Conv(kind, kernel, std::move(activation), options) {
    weight = options.init(filter_shape(name_of(kind), channels.out, channels.in, groups_, kernel));
    bias = initial_bias(options.bias, channels.out, weight);
}

Conv::Conv(Kind kind, Tensor weight, Tensor bias, Activation activation, const ConvOptions& options)
    : Conv(kind, kernel_of(name_of(kind), weight), std::move(activation), options) {
    check_groups(name_of(kind), groups_, weight.shape()[0]);
    check_given_bias(name_of(kind), weight, bias, weight.shape()[0], options.bias);
    this->weight = std::move(weight);
    this->bias = std::move(bias);
}

Conv::Conv(const Extents& kernel, InOut channels, Activation activation, const ConvOptions& options)
    : Conv(Kind::plain, kernel.lengths, channels, std::move(activation), options) {}

Conv::Conv(Tensor weight, Tensor bias, Activation activation, const ConvOptions& options)
    : Conv(Kind::plain, std::move(weight), std::move(bias), std::move(activation), options) {}

CrossCor::CrossCor(const Extents& kernel, InOut channels, Activation activation, const CrossCorOptions& options)
    : Conv(Kind::cross_correlation, kernel.lengths, channels, std::move(activation), as_conv(options)) {}

CrossCor::CrossCor(Tensor weight, Tensor bias, Activation activation, const CrossCorOptions& options)
    : Conv(Kind::cross_correlation, std::move(weight), std::move(bias), std::move(activation), as_conv(options)) {}

DepthwiseConv::DepthwiseConv(const Extents& kernel, InOut channels, Activation activation,
                             const DepthwiseConvOptions& options)
    : Conv(Kind::depthwise, kernel.lengths, channels, std::move(activation), as_conv(options, channels.in)) {}

DepthwiseConv::DepthwiseConv(const Tensor& weight, Tensor bias, Activation activation,
                             const DepthwiseConvOptions& options)
    : Conv(Kind::depthwise, weight, std::move(bias), std::move(activation),
           as_conv(options, depthwise_channels(weight))) {}

Tensor Conv::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        if (pad_mode_ == PadMode::constant) {
            return detail::conv(x, flipped_if(flip_, weight), bias, activation, window_, groups_);
        }
        // Before padding, so that an error speaks of the caller's shape.
        check_image("conv", x, window_.rank(), weight.shape()[1] * groups_);
        window_geometry("conv", window_, x.shape());
        return detail::conv(pad_from(x, 2, pad_for(x.shape()), {.mode = pad_mode_}), flipped_if(flip_, weight), bias,
                            activation, {"conv", kernel(), stride(), 0, dilation()}, groups_);
    });
}

std::string Conv::describe() const {
    return Call(name_of(kind_))
        .list(kernel())
        .list({weight.shape()[1] * groups_, weight.shape()[0]})
        .activation(activation)
        .option("stride", stride(), Ints(1))
        .pad(window_)
        .option("dilation", dilation(), Ints(1))
        .option("groups", groups_, kind_ == Kind::depthwise ? groups_ : 1)
        .option("pad_mode", pad_mode_, PadMode::constant)
        .option("flip", flip_, false)
        .option("bias", !bias.is_none(), true);
}

std::string Conv::geometry() const {
    return text(window_text(), ", groups ", groups_, ", ", pad_mode_, flip_ ? ", flip" : "");
}

}  // namespace fluxnn
