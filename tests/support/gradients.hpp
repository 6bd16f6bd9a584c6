#pragma once

#include "support/check.hpp"

namespace test {

using Inputs = std::vector<fluxnn::Tensor>;
using Function = std::function<fluxnn::Tensor(const Inputs&)>;

/// Standard normal float64 tensors on the device under test.
Inputs random_inputs(const std::vector<fluxnn::Shape>& shapes);

/// Whether the first and second derivatives of `f` at these float64 inputs agree with central differences.
Outcome differentiates(const Function& f, const Inputs& inputs);

/// The result of `f`, then the gradient of a fixed random weighting of it for each input.
Inputs value_and_gradients(const Function& f, const Inputs& inputs);

}  // namespace test
