#pragma once

#include <fluxnn/tensor.hpp>

#include <optional>

namespace fluxnn {

struct ClassOptions {
    /// Where the classes are: 1 unless given. With three axes it must be given, as -1 for (N, T, C) or 1 for (N, C, T).
    std::optional<std::int64_t> axis{};
};

/// Holds for huge logits and for minus infinity. A line of nothing but minus infinity gives zeros.
Tensor softmax(const Tensor& x);
Tensor softmax(const Tensor& x, ClassOptions options);
Tensor logsoftmax(const Tensor& x);
Tensor logsoftmax(const Tensor& x, ClassOptions options);

namespace detail {

/// Minus the log-probability of each int64 class, in one kernel, shaped like `classes`: the logits' shape without
/// `axis`. The `ignored` class gives 0.
Tensor class_cross_entropy(const Tensor& logits, const Tensor& classes, std::int64_t axis,
                           std::optional<std::int64_t> ignored);

}  // namespace detail
}  // namespace fluxnn
