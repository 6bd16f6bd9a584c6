// An optimiser's step for one array: what is derived once, and the rules for single floats.
#pragma once

#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/update_op.hpp>

#include "general/arithmetic.hpp"

namespace fluxnn::detail {

/// The memory of an UpdateItem, but for its moments.
template <class T>
struct UpdateArrays {
    T* parameter;
    const T* gradient;
    T* change;
    UpdateNumbers* numbers;
    const UpdateNumbers* gate;
};

template <class T>
UpdateArrays<T> arrays_of(const UpdateItem& item) {
    return {elements<T>(item.parameter), elements<T>(item.gradient), elements<T>(item.change),
            elements<UpdateNumbers>(item.numbers), elements<UpdateNumbers>(item.gate)};
}

FLUXNN_SHARED bool is_open(const UpdateNumbers* gate) { return gate == nullptr || gate->open != 0; }

/// The arrays that only pass a change on share one set of numbers, which no kernel may write.
FLUXNN_SHARED bool has_own_numbers(UpdateRule rule) { return rule != UpdateRule::pass; }

/// Whether a stage goes over an array's elements. AccumGrad may have a mean to pass on even when it is given nothing,
/// and behind a closed gate it is given zeros.
template <class T>
FLUXNN_SHARED bool takes_step(UpdateRule rule, const UpdateArrays<T>& arrays) {
    return is_open(arrays.gate) || (rule == UpdateRule::accum_grad && arrays.numbers->open != 0);
}

/// Counts a step of Adam or a relative, and corrects for the moments having started at 0.
FLUXNN_SHARED void correct_bias(UpdateRule rule, UpdateNumbers& n) {
    n.steps += 1;
    n.rate = n.eta / (1 - std::pow(n.beta1, n.steps));
    n.correction = 1 / (1 - std::pow(n.beta2, n.steps));
    n.decay = n.coupled != 0 ? n.eta * n.lambda : n.lambda;
    if (rule == UpdateRule::nadam) {
        n.next_rate = n.eta * n.beta1 / (1 - std::pow(n.beta1, n.steps + 1));
        n.rate *= 1 - n.beta1;
        n.correction *= n.beta2;
    } else if (rule == UpdateRule::radam) {
        // RAdam (Liu et al., 2019) uses the mean square only once its variance is finite, and then scales the step.
        const double limit = 2 / (1 - n.beta2) - 1;
        const double length = limit - 2 * n.steps * std::pow(n.beta2, n.steps) * n.correction;
        if (length > 4) {
            n.rate *= std::sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length));
        } else {
            n.correction = 0;
        }
    }
}

/// Counts a step, and derives the numbers that all of an array's elements share.
template <class T>
FLUXNN_SHARED void begin_step(UpdateRule rule, const UpdateArrays<T>& arrays) {
    UpdateNumbers& n = *arrays.numbers;
    const UpdateNumbers* gate = arrays.gate;
    n.rest_rho = 1 - n.rho;
    n.rest_beta1 = 1 - n.beta1;
    n.rest_beta2 = 1 - n.beta2;
    n.safe_eps = apply<BinaryOp::maximum, double>(n.eps, std::numeric_limits<T>::min());
    if (rule == UpdateRule::accum_grad) {
        n.steps += gate == nullptr ? 1 : gate->closes;
        n.closes = n.steps >= n.period ? 1 : 0;
        n.steps = n.closes != 0 ? 0 : n.steps;
        n.used = arrays.gradient != nullptr && is_open(gate) ? 1 : n.used;
        n.open = arrays.parameter != nullptr ? n.closes * n.used : 0;
        n.used -= n.open;
    } else if (clips_norm(rule)) {
        n.rate = n.norm <= n.omega ? 1 : n.omega / n.norm;
    } else if (rule == UpdateRule::rprop) {
        const double unit = T(n.eta) > 0 ? n.eta : 1;
        n.least_gain = n.least_step / unit;
        n.most_gain = n.most_step / unit;
    } else if (is_open(gate) && rule >= UpdateRule::adam && rule <= UpdateRule::adabelief) {
        correct_bias(rule, n);
    }
}

namespace rules {

template <class Condition, std::floating_point T>
FLUXNN_SHARED T select(Condition condition, T a, T b) {
    return condition != 0 ? a : b;
}

#include "general/update_rules-inl.hpp"

}  // namespace rules
}  // namespace fluxnn::detail
