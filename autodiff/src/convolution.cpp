// The three passes of a convolution, which are one another's gradients.
#include <fluxnn/convolution.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// The forward pass or the data pass: each takes an image to an image.
Tensor image_pass(ConvPass pass, const Tensor& given_image, const Tensor& given_weight, const ConvGeometry& geometry,
                  const Epilogue& epilogue = {});

Tensor filter_pass(const Tensor& given_x, const Tensor& given_dy, const ConvGeometry& geometry) {
    const Layout layout = preferred_layout(given_x);
    const Tensor x = in_layout(given_x, layout);
    const Tensor dy = in_layout(given_dy, layout);
    Shape shape{dy.shape()[1], x.shape()[1] / geometry.groups};
    for (int axis = 0; axis < geometry.window.rank; ++axis) {
        shape.push_back(geometry.window.axes[axis].kernel);
    }
    Tensor dweight = empty(shape, x.dtype(), check_alike("conv", x, dy));
    emit("conv filter gradient", op::Convolve{ConvPass::filter, geometry}, dweight, {x, dy});
    return record("conv filter gradient", std::move(dweight), {x, dy},
                  [geometry, x = Saved(x), dy = Saved(dy)](Backward& back) {
                      back.give(0, [&] { return image_pass(ConvPass::data, *dy, back.dy, geometry); });
                      back.give(1, [&] { return image_pass(ConvPass::forward, *x, back.dy, geometry); });
                  });
}

Tensor image_pass(ConvPass pass, const Tensor& given_image, const Tensor& given_weight, const ConvGeometry& geometry,
                  const Epilogue& epilogue) {
    const bool transposed = pass == ConvPass::data;
    const char* op = transposed ? "conv transpose" : "conv";
    const Device device = check_alike(op, given_image, given_weight, epilogue.bias);
    const Layout layout = preferred_layout(given_image);
    const Index samples = given_image.shape()[0];
    const Shape& filters = given_weight.shape();
    Tensor y = empty(transposed ? geometry.window.input_shape(samples, filters[1] * geometry.groups)
                                : geometry.window.output_shape(samples, filters[0]),
                     given_image.dtype(), device, layout);
    const Tensor image = in_layout(given_image, layout);
    const Tensor weight = in_layout(given_weight, Layout::channels_first);
    emit(op, op::Convolve{pass, geometry, epilogue.relu}, y, {image, weight, dense_or_none(epilogue.bias)});
    const EpilogueRule epilogue_rule(y, epilogue.relu, 1, 2);
    return record(op, std::move(y), {image, weight, epilogue.bias},
                  [transposed, geometry, epilogue_rule, image = Saved(image), weight = Saved(weight)](Backward& back) {
                      const Tensor dz = epilogue_rule(back);
                      back.give(1, [&] {
                          return transposed ? filter_pass(dz, *image, geometry) : filter_pass(*image, dz, geometry);
                      });
                      const ConvPass adjoint = transposed ? ConvPass::forward : ConvPass::data;
                      back.give(0, [&] { return image_pass(adjoint, dz, *weight, geometry); });
                  });
}

/// A layer's public members may have been replaced since its constructor checked them.
void check_weight(const Tensor& weight, const Window& window, Index groups) {
    check_floating("conv", weight);
    check_at_least("conv", "groups", groups, 1);
    if (weight.rank() != window.rank() + 2 || weight.shape().from(2) != window.kernel() || weight.size() == 0) {
        throw ShapeError("conv", text("expected a weight with two channel axes and then the kernel ", window.kernel(),
                                      ", got shape ", weight.shape()));
    }
    if (weight.shape()[0] % groups != 0) {
        throw ArgumentError("conv", text(groups, " groups do not divide ", weight.shape()[0], " channels"));
    }
}

}  // namespace

void detail::check_image(std::string_view caller, const Tensor& x, std::int64_t spatial_rank, std::int64_t channels) {
    const Shape& shape = x.shape();
    check_spatial_rank(caller, shape, spatial_rank);
    if (shape[1] != channels) {
        constexpr std::array remedies{" For N, W, C data use permutedims(x, {0, 2, 1}).",
                                      " For N, H, W, C data use permutedims(x, {0, 3, 1, 2}).",
                                      " For N, D, H, W, C data use permutedims(x, {0, 4, 1, 2, 3})."};
        throw ShapeError(caller, text("expected ", channels, channels == 1 ? " channel" : " channels", " on axis 1 of ",
                                      axis_names(spatial_rank), ", got shape ", shape, '.',
                                      shape[-1] == channels ? remedies.at(spatial_rank - 1) : ""));
    }
    if (element_count(shape.from(2)) == 0) {
        throw ShapeError(caller, text("shape ", shape, " has an empty spatial axis"));
    }
    check_floating(caller, x);
}

Tensor detail::conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const Activation& activation,
                    const Window& window, std::int64_t groups) {
    check_weight(weight, window, groups);
    check_image("conv", x, window.rank(), weight.shape()[1] * groups);
    check_shape("conv", "the bias", bias, {weight.shape()[0]});
    const ConvGeometry geometry{window_geometry("conv", window, x.shape()), groups};
    return finish_activation(activation,
                             image_pass(ConvPass::forward, x, weight, geometry, {bias, activation.is(relu)}));
}

Tensor detail::conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias, const Activation& activation,
                              const Window& window, const Ints& outpad, std::int64_t groups) {
    check_weight(weight, window, groups);
    check_image("conv transpose", x, window.rank(), weight.shape()[0]);
    check_shape("conv transpose", "the bias", bias, {weight.shape()[1] * groups});
    const ConvGeometry geometry{transposed_geometry("conv transpose", window, outpad, x.shape()), groups};
    return finish_activation(activation, image_pass(ConvPass::data, x, weight, geometry, {bias, activation.is(relu)}));
}

Tensor conv(const Tensor& x, const Tensor& weight, const ConvolveOptions& options) {
    if (weight.rank() < 3) {
        throw ShapeError("conv", text("expected a weight (out, in / groups, kernel...), got shape ", weight.shape()));
    }
    return detail::conv(x, weight, {}, identity,
                        Window("conv", weight.shape().from(2), options.stride, options.pad, options.dilation),
                        options.groups);
}

}  // namespace fluxnn
