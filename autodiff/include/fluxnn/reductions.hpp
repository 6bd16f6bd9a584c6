/// \file
/// Reductions and ordering. Without axes, a reduction takes every element. Negative axes count from the end.
#pragma once

#include <fluxnn/tensor.hpp>

namespace fluxnn {

/// What a reduction such as `sum` or `max` does with the axes that it reduces.
struct ReduceOptions {
    bool keepdims = false;  ///< the reduced axes stay, with length 1
};

/// What `var` divides by, and what it does with the axes that it reduces.
struct VarianceOptions {
    bool keepdims = false;  ///< the reduced axes stay, with length 1
    bool corrected = true;  ///< divide by n - 1, not by n
};

/// The direction of `sort` and `argsort`.
struct SortOptions {
    bool descending = false;  ///< puts the largest value first
};

/// Which end of the order `topk` takes.
struct TopkOptions {
    bool largest = true;  ///< false takes the smallest values, in ascending order
};

/// What keeps `normalise` from dividing by 0.
struct NormaliseOptions {
    double eps = 1e-5;  ///< added to the variance
};

/// The sum of all elements, as a tensor without axes. bool and uint8 are summed as int64.
Tensor sum(const Tensor& x);
/// The sums over these axes, of which negative ones count from the end. bool and uint8 are summed as int64.
Tensor sum(const Tensor& x, const Ints& axes, ReduceOptions options = {});
/// The product of all elements, which for bool and uint8 is int64. Its gradients are exact at zeros too.
Tensor prod(const Tensor& x);
/// The products over these axes, which for bool and uint8 are int64. Their gradients are exact at zeros too.
Tensor prod(const Tensor& x, const Ints& axes, ReduceOptions options = {});
/// The mean of all elements, as a tensor without axes. For floating types only.
Tensor mean(const Tensor& x);
/// The means over these axes, of which negative ones count from the end. For floating types only.
Tensor mean(const Tensor& x, const Ints& axes, ReduceOptions options = {});
/// The variance of all n elements, divided by n - 1. For floating types only.
Tensor var(const Tensor& x);
/// The variances over these axes, divided by n - 1 unless `.corrected` is false. For floating types only.
Tensor var(const Tensor& x, const Ints& axes, VarianceOptions options = {});
/// (x - mean) / sqrt(variance + 1e-5) over the batch, axis 0, with the variance divided by n.
Tensor normalise(const Tensor& x);
/// (x - mean) / sqrt(variance + eps) over these axes, with the variance divided by n.
Tensor normalise(const Tensor& x, const Ints& axes, NormaliseOptions options = {});
/// The Euclidean length of all elements, sqrt(sum(x²)), whose gradient at 0 is 0.
Tensor norm(const Tensor& x);
/// The Euclidean lengths over these axes, sqrt(sum(x²)), whose gradient at 0 is 0.
Tensor norm(const Tensor& x, const Ints& axes, ReduceOptions options = {});
/// log(sum(exp(x))) of all elements, without overflow.
Tensor logsumexp(const Tensor& x);
/// log(sum(exp(x))) over these axes, without overflow.
Tensor logsumexp(const Tensor& x, const Ints& axes, ReduceOptions options = {});

// windows.h has macros of these names, unless NOMINMAX is defined.
#pragma push_macro("max")
#pragma push_macro("min")
#undef max
#undef min
/// The largest element. It propagates NaN, and tied elements share the gradient equally. No elements is a ShapeError.
Tensor max(const Tensor& x);
/// The largest elements over these axes. It propagates NaN, and tied elements share the gradient equally.
Tensor max(const Tensor& x, const Ints& axes, ReduceOptions options = {});
/// The smallest element. It propagates NaN, and tied elements share the gradient equally. No elements is a ShapeError.
Tensor min(const Tensor& x);
/// The smallest elements over these axes. It propagates NaN, and tied elements share the gradient equally.
Tensor min(const Tensor& x, const Ints& axes, ReduceOptions options = {});
#pragma pop_macro("min")
#pragma pop_macro("max")
/// The running sums along an axis. Those of integers and bool are int64.
Tensor cumsum(const Tensor& x, std::int64_t axis);
/// The running products along an axis. Those of integers and bool are int64. Its gradients are exact at zeros too.
Tensor cumprod(const Tensor& x, std::int64_t axis);

/// Whether some element is true, or not 0, as a bool tensor.
Tensor any(const Tensor& x);
/// Whether some element over these axes is true, or not 0, as a bool tensor.
Tensor any(const Tensor& x, const Ints& axes, ReduceOptions options = {});
/// Whether every element is true, or not 0, as a bool tensor.
Tensor all(const Tensor& x);
/// Whether every element over these axes is true, or not 0, as a bool tensor.
Tensor all(const Tensor& x, const Ints& axes, ReduceOptions options = {});

/// The middle value along an axis, or the mean of the middle two, for floating types only. It propagates NaN, and tied
/// elements share the gradient equally.
Tensor median(const Tensor& x, std::int64_t axis, ReduceOptions options = {});

/// The int64 position, in row-major order, of the first largest of all elements, or of the first NaN.
Tensor argmax(const Tensor& x);
/// The int64 positions along an axis of the first largest value, or of the first NaN.
Tensor argmax(const Tensor& x, std::int64_t axis, ReduceOptions options = {});
/// The int64 position, in row-major order, of the first smallest of all elements, or of the first NaN.
Tensor argmin(const Tensor& x);
/// The int64 positions along an axis of the first smallest value, or of the first NaN.
Tensor argmin(const Tensor& x, std::int64_t axis, ReduceOptions options = {});

/// The values in order along an axis, ascending by default. It is stable, with NaN as the largest value.
Tensor sort(const Tensor& x, std::int64_t axis = -1, SortOptions options = {});
/// The int64 positions that put an axis in order, ascending by default. It is stable, with NaN as the largest value.
Tensor argsort(const Tensor& x, std::int64_t axis = -1, SortOptions options = {});

/// The `k` largest values along an axis, in descending order, and their int64 positions. Of equal values the first
/// comes first, and NaN is the largest value.
///
///     const auto [scores, classes] = topk(logits, 5);
std::pair<Tensor, Tensor> topk(const Tensor& x, std::int64_t k, std::int64_t axis = -1, TopkOptions options = {});

}  // namespace fluxnn
