/// \file
/// Whole matrices of derivatives. For the gradient of one number, see gradient.hpp.
#pragma once

#include <fluxnn/tensor.hpp>

#include <functional>

namespace fluxnn {

/// The derivative of each element of `f(x)` by each element of `x`, as (outputs, inputs), both flattened in row-major
/// order. It calls `f` once for each output, as `gradient` would, so put a model with dropout or BatchNorm in
/// `testmode` first. An `f` whose values change between the calls is an ArgumentError. The result can itself be
/// differentiated.
///
///     jacobian([](const Tensor& v) { return v * sum(v); }, tensor({2}, {1, 2}))  // [[4, 1], [2, 5]]
Tensor jacobian(const std::function<Tensor(const Tensor&)>& f, const Tensor& x);

/// The second derivatives of the one number `f(x)`, as (inputs, inputs): the `jacobian` of its gradient.
///
///     hessian([](const Tensor& v) { return sum(pow(v, 3)); }, tensor({2}, {1, 2}))  // [[6, 0], [0, 12]]
Tensor hessian(const std::function<Tensor(const Tensor&)>& f, const Tensor& x);

}  // namespace fluxnn
