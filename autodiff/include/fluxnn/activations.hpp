/// \file
/// Flux's activations, beside relu, tanh and sigmoid. Values keep their relative accuracy for every input, and at the
/// infinities both values and gradients are the limits.
#pragma once

#include <fluxnn/arithmetic.hpp>

namespace fluxnn {

/// relu, capped at 6.
Tensor relu6(const Tensor& x);
/// x if positive, else 0.01 x.
Tensor leakyrelu(const Tensor& x);
/// x if positive, else `slope` x.
Tensor leakyrelu(const Tensor& x, double slope);
/// leakyrelu with a slope from [1/8, 1/3): random for each element while a tape records, else the middle one.
Tensor rrelu(const Tensor& x);
/// leakyrelu with a slope from [low, high): random for each element while a tape records, else the middle one.
Tensor rrelu(const Tensor& x, double low, double high);
/// The thresholded relu: x if above 1, else 0.
Tensor trelu(const Tensor& x);
/// The thresholded relu: x if above `threshold`, else 0.
Tensor trelu(const Tensor& x, double threshold);

/// x if positive, else exp(x) - 1.
Tensor elu(const Tensor& x);
/// x if positive, else alpha (exp(x) - 1).
Tensor elu(const Tensor& x, double alpha);
/// x if positive, else exp(x) - 1: the continuously differentiable elu, with an alpha of 1.
Tensor celu(const Tensor& x);
/// x if positive, else alpha (exp(x / alpha) - 1). Alpha must be positive.
Tensor celu(const Tensor& x, double alpha);
/// The scaled elu of self-normalising networks.
Tensor selu(const Tensor& x);
/// log(1 + exp(x)).
Tensor softplus(const Tensor& x);
/// x tanh(softplus(x)).
Tensor mish(const Tensor& x);
/// log(cosh(x)).
Tensor logcosh(const Tensor& x);

/// log(sigmoid(x)).
Tensor logsigmoid(const Tensor& x);
/// (x + 3) / 6, kept within [0, 1].
Tensor hardsigmoid(const Tensor& x);
/// x sigmoid(x), also known as SiLU.
Tensor swish(const Tensor& x);
/// x hardsigmoid(x).
Tensor hardswish(const Tensor& x);

/// x, kept within [-1, 1].
Tensor hardtanh(const Tensor& x);
/// x - tanh(x).
Tensor tanhshrink(const Tensor& x);
/// x tanh(x).
Tensor lisht(const Tensor& x);
/// x / (1 + |x|).
Tensor softsign(const Tensor& x);
/// x moved towards 0 by 0.5, but not past it.
Tensor softshrink(const Tensor& x);
/// x moved towards 0 by `lambda`, but not past it. A negative lambda is an ArgumentError.
Tensor softshrink(const Tensor& x, double lambda);

/// The Gaussian error linear unit in its tanh approximation, as in Flux. PyTorch's default is `gelu_erf`.
Tensor gelu(const Tensor& x);
/// The exact Gaussian error linear unit: x times the normal distribution function.
Tensor gelu_erf(const Tensor& x);

/// The gated linear unit: the first half of the last axis times the sigmoid of its second half.
Tensor glu(const Tensor& x);
/// The gated linear unit: the first half of an axis times the sigmoid of its second. An odd length is a ShapeError.
Tensor glu(const Tensor& x, std::int64_t axis);

/// Flux's other name for `gelu`, the tanh approximation.
inline constexpr Tensor (*gelu_tanh)(const Tensor&) = gelu;
/// Flux's name for the approximation of `gelu` when written with a sigmoid. Here it is `gelu` itself.
inline constexpr Tensor (*gelu_sigmoid)(const Tensor&) = gelu;
/// Flux's name for a faster sigmoid. Here it is `sigmoid` itself.
inline constexpr Tensor (*sigmoid_fast)(const Tensor&) = sigmoid;
/// Flux's name for a faster tanh. Here it is `tanh` itself.
inline constexpr Tensor (*tanh_fast)(const Tensor&) = tanh;
/// PyTorch's name for `swish`: x sigmoid(x).
inline constexpr Tensor (*silu)(const Tensor&) = swish;

namespace detail {

inline constexpr double selu_scale = 1.0507009873554804934;
inline constexpr double selu_alpha = 1.6732632423543772848;

}  // namespace detail
}  // namespace fluxnn
