#pragma once

#include <fluxnn/tensor.hpp>

#include <optional>

namespace fluxnn {

/// Which axis of a tensor of scores holds the classes.
struct ClassOptions {
    /// Where the classes are: 1 unless given. With three axes it must be given, as -1 for (N, T, C) or 1 for (N, C, T).
    std::optional<std::int64_t> axis{};
};

/// exp(x) / sum(exp(x)) along axis 1. It holds for huge logits and for minus infinity, and a line of nothing but minus
/// infinity gives zeros. Three axes are an ArgumentError: give `.axis`.
Tensor softmax(const Tensor& x);
/// exp(x) / sum(exp(x)) along the classes' axis. It holds for huge logits and for minus infinity, and a line of nothing
/// but minus infinity gives zeros.
Tensor softmax(const Tensor& x, ClassOptions options);
/// log(softmax(x)) along axis 1, without overflow. Three axes are an ArgumentError: give `.axis`.
Tensor logsoftmax(const Tensor& x);
/// log(softmax(x)) along the classes' axis, without overflow.
Tensor logsoftmax(const Tensor& x, ClassOptions options);

namespace detail {

/// Minus the log-probability of each int64 class, in one kernel, shaped like `classes`: the logits' shape without
/// `axis`. The `ignored` class gives 0.
Tensor class_cross_entropy(const Tensor& logits, const Tensor& classes, std::int64_t axis,
                           std::optional<std::int64_t> ignored);

}  // namespace detail
}  // namespace fluxnn
