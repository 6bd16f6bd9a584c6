#include <fluxnn/conv.hpp>
#include <fluxnn/convolution.hpp>
#include <fluxnn/dense.hpp>
#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/pad.hpp>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

void check_groups(std::string_view caller, Index groups, Index channels) {
    check_at_least(caller, "the number of channels", channels, 1);
    check_at_least(caller, "groups", groups, 1);
    if (channels % groups != 0) {
        throw ArgumentError(caller, text(groups, " groups do not divide ", channels, " channels"));
    }
}

/// (whole, grouped / groups, kernel...).
Shape filter_shape(std::string_view caller, Index whole, Index grouped, Index groups, const Ints& kernel) {
    check_groups(caller, groups, whole);
    check_groups(caller, groups, grouped);
    return with_axis(with_axis(kernel, 0, grouped / groups), 0, whole);
}

Ints kernel_of(std::string_view caller, const Tensor& weight) {
    if (weight.rank() < 3 || weight.size() == 0) {
        throw ShapeError(
            caller, text("expected a weight with two channel axes and then the kernel, got shape ", weight.shape()));
    }
    return weight.shape().from(2);
}

Tensor flipped_if(bool flip, const Tensor& weight) {
    return flip ? reverse(weight, axes_from(2, weight.rank())) : weight;
}

/// `check_bias`, beside the option that says whether one is `wanted`.
void check_given_bias(std::string_view caller, const Tensor& weight, const Tensor& bias, Index length, bool wanted) {
    check_bias(caller, weight, bias, length);
    if (!wanted && !bias.is_none()) {
        throw ArgumentError(caller, "a bias was given beside .bias = false");
    }
}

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

constexpr const char* transposed_name = "ConvTranspose";

Window transposed_window(const Ints& kernel, const ConvTransposeOptions& options) {
    if (std::holds_alternative<CausalPad>(options.pad.value)) {
        throw ArgumentError(transposed_name, "CausalPad has no transposed form. Give the padding as integers.");
    }
    const Window window(transposed_name, kernel, options.stride, options.pad, options.dilation);
    const auto* same = std::get_if<SamePad>(&options.pad.value);
    // The matching Conv sees a multiple of the stride, whatever lengths the rule names.
    return same == nullptr || (same->input.empty() && !same->per_call)
               ? window
               : Window(transposed_name, kernel, options.stride, SamePad{same->extra, window.stride()},
                        options.dilation);
}

Ints resolved_outpad(const Window& window, const ConvTransposeOptions& options) {
    Ints outpad = per_axis(transposed_name, "outpad", options.outpad, window.rank(), 0);
    for (Index axis = 0; axis < window.rank(); ++axis) {
        const Index stride = window.stride()[axis];
        const Index limit = std::max(stride, window.dilation()[axis]);
        if (options.pad.is_rule()) {
            if (outpad[axis] != 0) {
                throw ArgumentError(transposed_name,
                                    "outpad goes with integer padding only: SamePad already fixes the output length");
            }
            outpad[axis] = stride - window.span(axis) + window.pad()[2 * axis] + window.pad()[2 * axis + 1];
        } else if (outpad[axis] >= limit) {
            throw ArgumentError(transposed_name, text("outpad must be below the larger of stride and dilation, ", limit,
                                                      ", got ", outpad[axis]));
        }
    }
    return outpad;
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
        .bias(bias);
}

std::string Conv::geometry() const {
    return text(window_text(), ", groups ", groups_, ", ", pad_mode_, flip_ ? ", flip" : "");
}

ConvTranspose::ConvTranspose(const Ints& kernel, Activation activation, const ConvTransposeOptions& options)
    : Windowed(transposed_window(kernel, options)),
      activation(std::move(activation)),
      outpad_(resolved_outpad(window_, options)),
      groups_(options.groups),
      flip_(options.flip) {}

ConvTranspose::ConvTranspose(const Extents& kernel, InOut channels, Activation activation,
                             const ConvTransposeOptions& options)
    : ConvTranspose(kernel.lengths, std::move(activation), options) {
    weight = options.init(filter_shape(transposed_name, channels.in, channels.out, groups_, kernel.lengths));
    bias = initial_bias(options.bias, channels.out, weight);
}

ConvTranspose::ConvTranspose(Tensor weight, Tensor bias, Activation activation, const ConvTransposeOptions& options)
    : ConvTranspose(kernel_of(transposed_name, weight), std::move(activation), options) {
    check_groups(transposed_name, groups_, weight.shape()[0]);
    check_given_bias(transposed_name, weight, bias, weight.shape()[1] * groups_, options.bias);
    this->weight = std::move(weight);
    this->bias = std::move(bias);
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const TransposedConvolveOptions& options) {
    return ConvTranspose(weight, {}, identity,
                         {options.stride, options.pad, options.outpad, options.dilation, options.groups})(x);
}

Tensor ConvTranspose::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        return detail::conv_transpose(x, flipped_if(flip_, weight), bias, activation, window_, outpad_, groups_);
    });
}

std::string ConvTranspose::describe() const {
    return Call(transposed_name)
        .list(kernel())
        .list({weight.shape()[0], weight.shape()[1] * groups_})
        .activation(activation)
        .option("stride", stride(), Ints(1))
        .option("pad", pad(), Ints(0))
        .option("outpad", outpad_, Ints(0))
        .option("dilation", dilation(), Ints(1))
        .option("groups", groups_, 1)
        .option("flip", flip_, false)
        .bias(bias);
}

std::string ConvTranspose::geometry() const {
    return text(window_text(), ", outpad ", outpad_, ", groups ", groups_, flip_ ? ", flip" : "");
}

}  // namespace fluxnn
