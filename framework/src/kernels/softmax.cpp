#include "kernels/arithmetic.hpp"
#include "kernels/general_backend.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

/// About how many simple operations an exponential costs.
constexpr Index exp_cost = 16;

template <class T>
struct Normaliser {
    T shift;  ///< the largest logit
    T total;  ///< the sum of exp(logit - shift)
};

/// Also leaves exp(logit - shift) in `exps`, unless that is null. A line of nothing but -inf gets probability 0
/// everywhere, not NaN.
template <class T>
FLUXNN_SHARED Normaliser<T> normalise(const T* line, Index step, Index length, T* exps, Index exps_step) {
    T largest = line[0];
    for (Index i = 1; i < length; ++i) {
        largest = apply<BinaryOp::maximum>(largest, line[i * step]);
    }
    const bool masked = largest == -std::numeric_limits<T>::infinity();
    const T shift = masked ? T(0) : largest;
    double total = masked ? 1 : 0;
    for (Index i = 0; i < length; ++i) {
        const T value = std::exp(line[i * step] - shift);
        total += value;
        if (exps != nullptr) {
            exps[i * exps_step] = value;
        }
    }
    return {shift, static_cast<T>(total)};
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
        const T log_total = std::log(norm.total);
        for (Index i = 0; i < length; ++i) {
            result[i * out_step] =
                logarithm ? line[i * step] - norm.shift - log_total : result[i * out_step] / norm.total;
        }
    });
}

template <class T>
void cross_entropy_as(const Tensor& loss, const Tensor& slope, const Tensor& logits, const Tensor& classes, Index axis,
                      std::optional<Index> ignored, Fault* fault) {
    T* losses = elements<T>(loss);
    T* slopes = elements<T>(slope);
    const T* from = elements<T>(logits);
    const auto* targets = elements<Index>(classes);
    const Tensor& slope_like = slope.is_none() ? logits : slope;
    const Index length = logits.shape()[axis];
    const Index step = logits.strides()[axis];
    const Index slope_step = slope_like.strides()[axis];
    const bool ignores = ignored.has_value();
    const Index ignored_class = ignored.value_or(0);
    const auto lines = line_loop(axis, logits, loss, classes, slope_like);
    launch(loss.device(), lines.count, exp_cost * length, [=] FLUXNN_KERNEL(Index item) {
        const Offsets<4> at = lines.offsets(item);
        const T* line = from + at[0];
        T* line_slopes = slopes != nullptr ? slopes + at[3] : nullptr;
        const Index target = targets[at[2]];
        bool kept = !ignores || target != ignored_class;
        if (kept && (target < 0 || target >= length)) {
            raise_fault(fault, Fault::bad_class, target, length);
            kept = false;
        }
        const Normaliser<T> norm = normalise(line, step, length, line_slopes, slope_step);
        losses[at[1]] = kept ? norm.shift - line[target * step] + std::log(norm.total) : T(0);
        for (Index i = 0; line_slopes != nullptr && i < length; ++i) {
            T& value = line_slopes[i * slope_step];
            value = kept ? value / norm.total - T(i == target ? 1 : 0) : T(0);
        }
    });
}

}  // namespace

void GeneralBackend::softmax(const Tensor& out, const Tensor& x, Index axis, bool logarithm) {
    with_floating_type(x.dtype(), [&]<class T>(T) { softmax_as<T>(out, x, axis, logarithm); });
}

void GeneralBackend::cross_entropy(const Tensor& loss, const Tensor& slope, const Tensor& logits, const Tensor& classes,
                                   Index axis, std::optional<Index> ignored) {
    with_floating_type(logits.dtype(), [&]<class T>(T) {
        cross_entropy_as<T>(loss, slope, logits, classes, axis, ignored, fault_record());
    });
    report_fault();
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
