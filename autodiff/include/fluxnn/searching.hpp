/// \file
/// Finding and counting elements.
#pragma once

#include <fluxnn/tensor.hpp>

namespace fluxnn {

/// The int64 positions (count, rank) of the elements that are true, or not 0, in row-major order. It reads the values,
/// so a TrainStep's loss cannot call it.
Tensor nonzero(const Tensor& x);

/// A vector of the elements at which the bool `mask` is true, in row-major order. The two broadcast. It reads the mask,
/// so in a TrainStep's loss use `where`.
Tensor masked_select(const Tensor& x, const Tensor& mask);

/// On which side of its equals `searchsorted` puts a value.
struct SearchOptions {
    bool right = false;  ///< a value goes after its equals, not before them
};

/// The int64 position at which each value would have to be inserted to keep `sorted` in ascending order, where NaN is
/// the largest. A vector serves values of any shape. Otherwise each row of `sorted` serves that row of the values.
///
///     searchsorted(tensor({3}, {1, 3, 5}), tensor({2}, {3, 6}))  // 1, 3
Tensor searchsorted(const Tensor& sorted, const Tensor& values, SearchOptions options = {});

/// What `bincount` adds up, and into how many bins.
struct BincountOptions {
    Tensor weights{};            ///< what each element adds to its bin, in place of 1. They have gradients
    std::int64_t minlength = 0;  ///< the least number of bins
};

/// How often each of 0, 1, 2, ... occurs in a vector of integers, up to the largest. It reads the values, so in a
/// TrainStep's loss use `scatter_add`.
Tensor bincount(const Tensor& x, const BincountOptions& options = {});

}  // namespace fluxnn
