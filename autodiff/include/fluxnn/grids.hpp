/// \file
/// Tensors of evenly spaced numbers, and identity matrices.
#pragma once

#include <fluxnn/creation.hpp>

namespace fluxnn {

/// `count` evenly spaced floats from `start` to `stop`, both included.
///
///     linspace(0, 1, 5)  // 0, 0.25, 0.5, 0.75, 1
Tensor linspace(double start, double stop, Integer count, const TensorOptions& options = {});

/// The square identity matrix.
Tensor eye(Integer rows, const TensorOptions& options = {});
/// A matrix with ones on its main diagonal, and zeros elsewhere.
Tensor eye(Integer rows, Integer columns, const TensorOptions& options = {});

}  // namespace fluxnn
