#include <fluxnn/batch_norm.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// One value for each channel, shaped to broadcast over `x`.
Tensor per_channel(const Tensor& values, const Tensor& x) {
    Shape shape = Ints::filled(x.rank() - 1, 1);
    shape[0] = x.shape()[1];
    return reshape(values, shape);
}

}  // namespace

BatchNormalised batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                           const Activation& activation) {
    const Ints axes = axes_except(x.rank(), 1);
    const Tensor centre = mean(x, axes);
    const Tensor centred = x - per_channel(centre, x);
    const Tensor variance = mean(square(centred), axes);
    const Tensor scale = (weight.is_none() ? Operand(1) : Operand(weight)) / sqrt(variance + eps);
    return {scale_channels(centred, scale, bias.is_none() ? zeros_like(scale) : bias, activation),
            ignore_derivatives(centre), ignore_derivatives(variance)};
}

Tensor scale_channels(const Tensor& x, const Tensor& scale, const Tensor& shift, const Activation& activation) {
    return activation(x * per_channel(scale, x) + per_channel(shift, x));
}

}  // namespace fluxnn
