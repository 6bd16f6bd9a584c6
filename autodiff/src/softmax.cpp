#include <fluxnn/softmax.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

Tensor normalised(const char* op, const Tensor& x, ClassOptions options, bool logarithm) {
    check_floating(op, x);
    const Index axis = class_axis(op, options.axis, x.rank());
    const Tensor y = emitted(op, op::Softmax{axis, logarithm}, empty_like(x), x);
    return record_unary(op, y, x, [axis, logarithm, y = Saved(y)](In dy) {
        const auto total = [&](const Tensor& t) { return sum(t, {axis}, {.keepdims = true}); };
        return logarithm ? dy - exp(*y) * total(dy) : *y * (dy - total(dy * *y));
    });
}

/// What the kernel leaves in its `derivative`, from differentiable ops.
Tensor cross_entropy_derivative(const Tensor& logits, const Tensor& classes, Index axis, std::optional<Index> ignored) {
    const Tensor is_target =
        along_axis(arange(logits.shape()[axis], {.device = classes.device()}), axis, logits) == classes;
    const Tensor derivative = softmax(logits, {axis}) - cast(is_target, logits.dtype());
    return ignored ? where(classes == *ignored, 0, derivative) : derivative;
}

}  // namespace

Tensor softmax(const Tensor& x) { return softmax(x, {}); }
Tensor softmax(const Tensor& x, ClassOptions options) { return normalised("softmax", x, options, false); }
Tensor logsoftmax(const Tensor& x) { return logsoftmax(x, {}); }
Tensor logsoftmax(const Tensor& x, ClassOptions options) { return normalised("logsoftmax", x, options, true); }

Tensor detail::class_cross_entropy(const Tensor& logits, const Tensor& classes, std::int64_t axis,
                                   std::optional<std::int64_t> ignored) {
    constexpr const char* op = "logitcrossentropy";
    check_floating(op, logits);
    check_dtype(op, "the classes", classes, DType::int64);
    axis = checked_axis(op, axis, logits.rank());
    const Shape shape = without_axis(logits.shape(), axis);
    if (classes.shape() != shape || (logits.size() == 0 && classes.size() > 0)) {
        throw ShapeError(
            op, text("logits of shape ", logits.shape(), " with classes on axis ", axis,
                     " need at least one class and a target of shape ", shape, ", got shape ", classes.shape()));
    }
    const Tensor targets = unsqueeze(classes, axis);
    const Device device = common_device(op, logits.device(), classes);
    const Tensor derivative =
        is_tracked({&logits, 1}) ? empty(logits.shape(), logits.dtype(), device, logits.layout()) : Tensor();
    Tensor y = empty(shape, logits.dtype(), device);
    emit(op, op::CrossEntropy{axis, ignored}, {y, derivative}, {logits, targets});
    return record_unary(
        op, std::move(y), logits, [axis, ignored, derivative, logits = Saved(logits), targets = Saved(targets)](In dy) {
            return (is_recording() ? cross_entropy_derivative(*logits, *targets, axis, ignored) : derivative) *
                   unsqueeze(dy, axis);
        });
}

}  // namespace fluxnn
