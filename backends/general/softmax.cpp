// Softmax, log-softmax and cross-entropy, with the largest logit subtracted first: [1000, 1000] gives [0.5, 0.5].
#include "general/arithmetic.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// About how many simple operations an exponential costs.
constexpr Index exp_cost = 16;

/// Also leaves exp(logit - largest) in `exps`, unless that is null. A line of nothing but -inf gets probability 0
/// everywhere, not NaN.
template <class T>
FLUXNN_SHARED Normaliser<T> normalise(const T* line, Index step, Index length, T* exps, Index exps_step) {
    T largest = line[0];
    for (Index i = 1; i < length; ++i) {
        largest = apply<BinaryOp::maximum>(largest, line[i * step]);
    }
    Normaliser<T> norm{largest, 0};
    double excess = 0;
    bool has_its_one = false;
    for (Index i = 0; i < length; ++i) {
        const T shifted = norm.shifted(line[i * step]);
        const T value = std::exp(shifted);
        excess += shifted == 0 && !has_its_one ? T(0) : value;
        has_its_one = has_its_one || shifted == 0;
        if (exps != nullptr) {
            exps[i * exps_step] = value;
        }
    }
    norm.excess = static_cast<T>(excess);
    return norm;
}

template <class T>
void softmax_as(const Tensor& out, const Tensor& x, Index axis, bool logarithm) {
    T* to = elements<T>(out);
    const T* from = elements<T>(x);
    const Index length = x.shape()[axis];
    const Index out_step = out.strides()[axis];
    const Index step = x.strides()[axis];
    const auto lines = line_loop(axis, out, x);
    launch(out.device(), lines.count, exp_cost * length, [=] FLUXNN_KERNEL(Index item) {
        const Offsets<2> at = lines.offsets(item);
        T* result = to + at[0];
        const T* line = from + at[1];
        const Normaliser<T> norm = normalise(line, step, length, result, out_step);
        const T log_total = norm.log_total();
        for (Index i = 0; i < length; ++i) {
            result[i * out_step] =
                logarithm ? norm.shifted(line[i * step]) - log_total : result[i * out_step] / (1 + norm.excess);
        }
    });
}

template <class T>
void cross_entropy_as(const op::CrossEntropy& how, const OpCall& call, Fault* fault) {
    const Tensor& logits = call.inputs[op::CrossEntropy::logits];
    T* losses = elements<T>(call.outputs[op::CrossEntropy::loss]);
    T* derivatives = elements<T>(call.outputs[op::CrossEntropy::derivatives]);
    const T* from = elements<T>(logits);
    const auto* targets = elements<Index>(call.inputs[op::CrossEntropy::classes]);
    const Index length = logits.shape()[how.axis];
    const Index step = logits.strides()[how.axis];
    const Index derivative_step = step_along(call.outputs[op::CrossEntropy::derivatives], how.axis);
    const bool ignores = how.ignored.has_value();
    const Index ignored_class = how.ignored.value_or(0);
    const StridedLoop<4> lines = class_lines(how, call);
    launch(logits.device(), lines.count, exp_cost * length, [=] FLUXNN_KERNEL(Index item) {
        const Offsets<4> at = lines.offsets(item);
        const T* line = from + at[0];
        T* line_derivatives = derivatives != nullptr ? derivatives + at[1] : nullptr;
        const Index target = targets[at[3]];
        bool kept = !ignores || target != ignored_class;
        if (kept && (target < 0 || target >= length)) {
            raise_fault(fault, Fault::bad_class, target, length);
            kept = false;
        }
        const Normaliser<T> norm = normalise(line, step, length, line_derivatives, derivative_step);
        losses[at[2]] = kept ? norm.log_total() - norm.shifted(line[target * step]) : T(0);
        for (Index i = 0; line_derivatives != nullptr && i < length; ++i) {
            T& value = line_derivatives[i * derivative_step];
            value /= 1 + norm.excess;
            value = !kept ? T(0) : i == target ? norm.less_one(value) : value;
        }
    });
}

}  // namespace

void run_plain(const op::Softmax& how, const OpCall& call) {
    const Tensor& x = call.inputs[0];
    with_floating_type(x.dtype(), [&]<class T>(T) { softmax_as<T>(call.outputs[0], x, how.axis, how.logarithm); });
}

void run_plain(const op::CrossEntropy& how, const OpCall& call, Fault* fault) {
    with_floating_type(call.result().dtype(), [&]<class T>(T) { cross_entropy_as<T>(how, call, fault); });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
