#include <fluxnn/batch_norm.hpp>
#include <fluxnn/internal/fused.hpp>
#include <fluxnn/internal/moments.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

Device check_operands(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias) {
    check_floating(op, x);
    if (x.rank() < 2) {
        throw ShapeError(op, text("expected (N, C, ...), got shape ", x.shape()));
    }
    check_shape(op, "the scale", weight, {x.shape()[1]});
    check_shape(op, "the shift", bias, {x.shape()[1]});
    return check_alike(op, x, weight, bias);
}

/// From ops whose gradients can be differentiated again.
BatchNormalised composed_batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                                    const Activation& activation) {
    const auto [centre, variance] = moments(x, axes_except(x.rank(), 1));
    Tensor y = (x - centre) / sqrt(variance + eps);
    y = weight.is_none() ? y : y * along_axis(weight, 1, x);
    y = bias.is_none() ? y : y + along_axis(bias, 1, x);
    return {activation(y), reshaped(centre, {centre.size()}), reshaped(variance, {variance.size()})};
}

}  // namespace

Tensor detail::standardised(const Tensor& x, const Ints& axes, const Tensor& weight, const Tensor& bias, double eps) {
    return fused("layer_norm", {x, weight, bias}, [=](std::span<const Tensor> in) {
        const auto [centre, variance] = moments(in[0], axes);
        const Tensor scale = 1 / sqrt(variance + eps);
        const Tensor y = (in[0] - centre) * scale;
        const Tensor weighted = in[1].is_none() ? y : y * in[1];
        return in[2].is_none() ? weighted : weighted + in[2];
    });
}

Tensor detail::rms_normalised(const Tensor& x, const Ints& axes, const Tensor& weight, double eps) {
    return fused("rms_norm", {x, weight}, [=](std::span<const Tensor> in) {
        const Tensor y = in[0] * (1 / sqrt(mean(square(in[0]), axes, {.keepdims = true}) + eps));
        return in[1].is_none() ? y : y * in[1];
    });
}

BatchNormalised batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                           const Activation& activation) {
    constexpr const char* op = "batch_norm";
    const Device device = check_operands(op, x, weight, bias);
    check_not_negative(op, "eps", eps);
    if (x.size() == 0) {
        throw ShapeError(op, text("shape ", x.shape(), " has no values to take statistics from"));
    }
    const Layout layout = preferred_layout(x);
    const Tensor input = in_layout(x, layout);
    if (tape_depth() > 1) {
        return composed_batch_norm(input, weight, bias, eps, activation);
    }
    const bool has_relu = activation.is(relu);
    const Tensor y = empty(x.shape(), x.dtype(), device, layout);
    const Tensor centre = empty({x.shape()[1]}, x.dtype(), device);
    const Tensor variance = empty_like(centre);
    emit(op, op::BatchNorm{eps, has_relu}, {y, centre, variance}, {input, dense_or_none(weight), dense_or_none(bias)});
    record(op, y, {input, weight, bias},
           [eps, has_relu, layout, x = Saved(input), weight = Saved(weight), bias = Saved(bias), centre = Saved(centre),
            variance = Saved(variance)](Backward& back) {
               back.dy = in_layout(back.dy, layout);
               Tensor dx = back.owns_dy() ? back.dy : empty(back.dy.shape(), back.dy.dtype(), back.dy.device(), layout);
               Tensor dweight = empty((*centre).shape(), dx.dtype(), dx.device());
               Tensor dbias = empty_like(dweight);
               emit(op, op::BatchNormGradient{eps, has_relu}, {dx, dweight, dbias},
                    {back.dy, *x, *centre, *variance, dense_or_none(*weight), dense_or_none(*bias)});
               back.give(0, [&] { return std::move(dx); });
               back.give(1, [&] { return std::move(dweight); });
               back.give(2, [&] { return std::move(dbias); });
           });
    return {finish_activation(activation, y), centre, variance};
}

Tensor scale_channels(const Tensor& x, const Tensor& scale, const Tensor& shift, const Activation& activation) {
    constexpr const char* op = "scale_channels";
    const Device device = check_operands(op, x, scale, shift);
    const bool has_relu = activation.is(relu);
    const Tensor y = empty(x.shape(), x.dtype(), device, x.layout());
    emit(op, op::Evaluate{BuiltinFormula::scale_and_shift, {}, has_relu}, y,
         {x, along(scale, x, 1), shift.is_none() ? zeros({}, options_of(y)) : along(shift, x, 1)});
    record(op, y, {x, scale, shift},
           [epilogue = EpilogueRule(y, has_relu, 1, 2), x = Saved(x), scale = Saved(scale)](Backward& back) {
               const Tensor dz = epilogue(back);
               back.give(0, [&] { return scale_channels(dz, *scale, {}); });
               back.give(1, [&] { return sum(dz * *x, axes_except(dz.rank(), 1)); });
           });
    return finish_activation(activation, y);
}

}  // namespace fluxnn
