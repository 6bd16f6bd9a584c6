#include <fluxnn/conv.hpp>
#include <fluxnn/convolution.hpp>
#include <fluxnn/internal/geometry.hpp>

#include "filters.hpp"

namespace fluxnn {

using namespace detail;

namespace {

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
        .option("bias", !bias.is_none(), true);
}

std::string ConvTranspose::geometry() const {
    return text(window_text(), ", outpad ", outpad_, ", groups ", groups_, flip_ ? ", flip" : "");
}

}  // namespace fluxnn
