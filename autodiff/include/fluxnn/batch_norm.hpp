/// \file
/// The ops that normalise channels. Their layers are in normalisation.hpp.
#pragma once

#include <fluxnn/activation.hpp>

namespace fluxnn {

/// What `batch_norm` returns: the result, and the batch's statistics.
struct BatchNormalised {
    Tensor output;    ///< with the input's shape, after the weight, the bias and the activation
    Tensor mean;      ///< of each channel, as a constant without a gradient
    Tensor variance;  ///< of each channel, divided by n and not by n - 1, as a constant without a gradient
};

/// Normalises each channel of (N, C, ...) by this batch's own statistics, then applies `weight` and `bias` (one value
/// for each channel, or none) and the activation. The batch cannot be empty.
BatchNormalised batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
                           const Activation& activation = identity);

/// activation(x * scale + shift), with one scale and one shift for each channel of (N, C, ...).
Tensor scale_channels(const Tensor& x, const Tensor& scale, const Tensor& shift,
                      const Activation& activation = identity);

}  // namespace fluxnn
