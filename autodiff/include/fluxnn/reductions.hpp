// Reductions and ordering. Without axes, a reduction takes every element. Negative axes count from the end.
#pragma once

#include <fluxnn/tensor.hpp>

namespace fluxnn {

struct ReduceOptions {
    bool keepdims = false;  ///< the reduced axes stay, with length 1
};

struct VarianceOptions {
    bool keepdims = false;
    bool corrected = true;  ///< divide by n - 1, not by n
};

struct SortOptions {
    bool descending = false;
};

struct TopkOptions {
    bool largest = true;  ///< false takes the smallest values, in ascending order
};

struct NormaliseOptions {
    double eps = 1e-5;  ///< added to the variance
};

/// bool and uint8 are summed as int64.
Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, const Ints& axes, ReduceOptions options = {});
/// The product, which for bool and uint8 is int64. Its gradients are exact at zeros too.
Tensor prod(const Tensor& x);
Tensor prod(const Tensor& x, const Ints& axes, ReduceOptions options = {});
Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, const Ints& axes, ReduceOptions options = {});
Tensor var(const Tensor& x);
Tensor var(const Tensor& x, const Ints& axes, VarianceOptions options = {});
/// (x - mean) / sqrt(variance + eps), with the variance divided by n. Without axes, it works over the batch, axis 0.
Tensor normalise(const Tensor& x);
Tensor normalise(const Tensor& x, const Ints& axes, NormaliseOptions options = {});
/// The Euclidean length, sqrt(sum(x²)), whose gradient at 0 is 0.
Tensor norm(const Tensor& x);
Tensor norm(const Tensor& x, const Ints& axes, ReduceOptions options = {});
/// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Tensor& x);
Tensor logsumexp(const Tensor& x, const Ints& axes, ReduceOptions options = {});

/// These three propagate NaN, and tied elements share the gradient equally.
Tensor max(const Tensor& x);
Tensor max(const Tensor& x, const Ints& axes, ReduceOptions options = {});
Tensor min(const Tensor& x);
Tensor min(const Tensor& x, const Ints& axes, ReduceOptions options = {});
/// The running sums along an axis. Those of integers and bool are int64.
Tensor cumsum(const Tensor& x, std::int64_t axis);
/// The running products along an axis. Those of integers and bool are int64. Its gradients are exact at zeros too.
Tensor cumprod(const Tensor& x, std::int64_t axis);

/// Whether some element is true, or not 0, as a bool tensor.
Tensor any(const Tensor& x);
Tensor any(const Tensor& x, const Ints& axes, ReduceOptions options = {});
/// Whether every element is true, or not 0, as a bool tensor.
Tensor all(const Tensor& x);
Tensor all(const Tensor& x, const Ints& axes, ReduceOptions options = {});

Tensor median(const Tensor& x, std::int64_t axis, ReduceOptions options = {});

/// The int64 position of the first largest value, or of the first NaN. Without an axis, in row-major order.
Tensor argmax(const Tensor& x);
Tensor argmax(const Tensor& x, std::int64_t axis, ReduceOptions options = {});
Tensor argmin(const Tensor& x);
Tensor argmin(const Tensor& x, std::int64_t axis, ReduceOptions options = {});

/// Stable, with NaN as the largest value.
Tensor sort(const Tensor& x, std::int64_t axis = -1, SortOptions options = {});
Tensor argsort(const Tensor& x, std::int64_t axis = -1, SortOptions options = {});

/// The `k` largest values along an axis, in descending order, and their int64 positions. Of equal values the first
/// comes first, and NaN is the largest value.
///
///     const auto [scores, classes] = topk(logits, 5);
std::pair<Tensor, Tensor> topk(const Tensor& x, std::int64_t k, std::int64_t axis = -1, TopkOptions options = {});

}  // namespace fluxnn
