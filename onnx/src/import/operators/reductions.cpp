// Reductions, ordering, softmax and the losses.
#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

using Axes = const Ints&;

/// `reduce` keeps the axes.
template <Tensor (*reduce)(In, Axes)>
Operator reduction(std::string_view name) {
    return {name, "data host?", "axes:ints keepdims=1|0 noop_with_empty_axes=0|1", [](At at) {
                const Tensor x = at[0];
                const Ints given = checked_axes("", at.integers(1, "axes"), x.rank());
                const Ints axes = given.empty() && !at.flag("noop_with_empty_axes") ? axes_from(0, x.rank()) : given;
                Shape shape;
                for (Index axis = 0; axis < x.rank(); ++axis) {
                    const bool is_reduced = std::ranges::count(axes, axis) > 0;
                    if (!is_reduced || at.flag("keepdims")) {
                        shape.push_back(is_reduced ? 1 : x.shape()[axis]);
                    }
                }
                return reshape(cast(reduce(x, axes), x.dtype()), shape);
            }};
}

Tensor total(In x, Axes axes) { return sum(x, axes, keep); }
Tensor product(In x, Axes axes) { return prod(x, axes, keep); }
Tensor sum_of_sizes(In x, Axes axes) { return total(abs(x), axes); }
Tensor sum_of_squares(In x, Axes axes) { return total(square(x), axes); }
Tensor length(In x, Axes axes) { return norm(is_floating(x.dtype()) ? x : f64(x), axes, keep); }
Tensor log_of_sum(In x, Axes axes) { return log(total(x, axes)); }
Tensor log_of_exps(In x, Axes axes) { return logsumexp(x, axes, keep); }

Tensor average(In x, Axes axes) {
    if (is_floating(x.dtype())) {
        return mean(x, axes, keep);
    }
    const Tensor sums = total(x, axes);
    return trunc_divide(sums, x.size() / std::max<Index>(sums.size(), 1));
}

/// That of no values is the type's other end.
template <bool largest>
Tensor extreme(In x, Axes axes) {
    if (x.size() > 0) {
        return largest ? max(x, axes, keep) : min(x, axes, keep);
    }
    const Tensor end = full(total(x, axes).shape(), largest ? -infinity : infinity, {.device = x.device()});
    return x.dtype() == DType::boolean ? end > 0 : end;
}

template <Tensor (*find)(In, Index, ReduceOptions)>
Tensor position(At at) {
    const Index axis = at.axis();
    const ReduceOptions options{at.flag("keepdims")};
    return at.flag("select_last_index") ? at.shape(0)[axis] - 1 - find(reverse(at[0], axis), axis, options)
                                        : find(at[0], axis, options);
}

Tensor running_sum(At at) {
    const Index axis = checked_axis("", at.integer(1), at.rank(0));
    const Tensor x = at.flag("reverse") ? reverse(at[0], axis) : at[0];
    Tensor y = cumsum(x, axis);
    if (at.flag("exclusive") && x.shape()[axis] > 0) {
        y = cat({zeros(with_length(x.shape(), axis, 1), options_of(y)), slice(y, axis, 0, -1)}, axis);
    }
    return at.flag("reverse") ? reverse(y, axis) : y;
}

Tensors top(At at) {
    const Index count = at.has("k") ? at.integer("k") : at.integer(1);
    const auto [values, places] = topk(at[0], count, at.axis(), {.largest = at.flag("largest")});
    return {values, places};
}

Tensor hardmax(In x, ClassOptions options) {
    const Index axis = class_axis("", options.axis, x.rank());
    const Tensor places = along_axis(arange(x.shape()[axis], {.device = x.device()}), axis, x);
    return cast(places == argmax(x, axis, keep), x.dtype());
}

/// From log-probabilities (N, C, ...), with the classes and their weights as inputs 1 and 2.
Tensor negative_log_likelihood(At at, In logs) {
    const Tensor given = at[1];
    const Tensor counts = at.has("ignore_index") ? given != at.integer("ignore_index") : given == given;
    const Tensor classes = where(counts, given, 0);
    const Tensor weights = where(counts, at.has(2) ? take(at[2], 0, classes) : ones({}, options_of(logs)), 0);
    const Tensor picked = squeeze(gather(logs, 1, unsqueeze(classes, 1), IndexCheck::later), 1);
    const Tensor losses = where(counts, -picked, 0) * weights;
    const std::string& how = at.word("reduction");
    return how == "none" ? losses : how == "sum" ? sum(losses) : sum(losses) / sum(weights);
}

Tensors cross_entropy(At at) {
    const Tensor logs = logsoftmax(at[0], {.axis = 1});
    return {negative_log_likelihood(at, logs), logs};
}

}  // namespace

Tensor over_classes(At at, In x, Tensor (*normalise)(In, ClassOptions)) {
    const bool merges = at.node.opset < 13;
    const Index axis = checked_axis("", at.has("axis") ? at.integer("axis") : merges ? 1 : -1, x.rank());
    if (!merges || axis == x.rank() - 1) {
        return normalise(x, {axis});
    }
    const Shape rows = followed_by(part_of(x.shape(), 0, axis), element_count(x.shape().from(axis)));
    return reshape(normalise(reshape(x, rows), {axis}), x.shape());
}

Operators reduction_operators() {
    constexpr std::string_view positions = "axis=0 keepdims=1|0 select_last_index=0|1";
    constexpr std::string_view losses = "ignore_index:int reduction=mean|sum|none";
    return {
        reduction<total>("ReduceSum"),
        reduction<average>("ReduceMean"),
        reduction<product>("ReduceProd"),
        reduction<extreme<true>>("ReduceMax"),
        reduction<extreme<false>>("ReduceMin"),
        reduction<sum_of_sizes>("ReduceL1"),
        reduction<length>("ReduceL2"),
        reduction<sum_of_squares>("ReduceSumSquare"),
        reduction<log_of_sum>("ReduceLogSum"),
        reduction<log_of_exps>("ReduceLogSumExp"),
        {"ArgMax", "data", positions, position<argmax>},
        {"ArgMin", "data", positions, position<argmin>},
        {"CumSum", "data host", "exclusive=0|1 reverse=0|1", running_sum},
        {"TopK", "data host?", "axis=-1 k:int largest=1|0 sorted=1|0", top},
        {"Softmax", "data", "axis:int", [](At at) { return over_classes(at, at[0], softmax); }},
        {"LogSoftmax", "data", "axis:int", [](At at) { return over_classes(at, at[0], logsoftmax); }},
        {"Hardmax", "data", "axis:int", [](At at) { return over_classes(at, at[0], hardmax); }},
        {"NegativeLogLikelihoodLoss", "data data statistic?", losses,
         [](At at) { return negative_log_likelihood(at, at[0]); }},
        {"SoftmaxCrossEntropyLoss", "data data statistic?", losses, cross_entropy},
    };
}

}  // namespace fluxnn::detail::onnx_import
