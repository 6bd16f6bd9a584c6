#pragma once

#include <fluxnn/tensor.hpp>

#include <optional>

namespace fluxnn {

struct ClassOptions {
    std::int64_t axis = 1;  ///< where the classes are; sequences pass -1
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
