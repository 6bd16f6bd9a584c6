// What each optimiser does to one element.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <cmath>

#include "general/arithmetic.hpp"

namespace fluxnn::detail {

/// The memory of an UpdateItem.
template <class T>
struct UpdateArrays {
    T* parameter;
    const T* gradient;
    T* change;
    T* first_moment;
    T* second_moment;
    UpdateNumbers* numbers;
    const UpdateNumbers* gate;
};

template <class T>
UpdateArrays<T> arrays_of(const UpdateItem& item) {
    return {elements<T>(item.parameter),       elements<T>(item.gradient),      elements<T>(item.change),
            elements<T>(item.first_moment),    elements<T>(item.second_moment), elements<UpdateNumbers>(item.numbers),
            elements<UpdateNumbers>(item.gate)};
}

FLUXNN_SHARED bool is_open(const UpdateNumbers* gate) { return gate == nullptr || gate->open != 0; }

/// RAdam (Liu et al., 2019) uses the mean square only once its variance is finite, and then scales the step.
FLUXNN_SHARED void rectify(UpdateNumbers& n) {
    const double limit = 2 / (1 - n.beta2) - 1;
    const double length = limit - 2 * n.steps * std::pow(n.beta2, n.steps) * n.correction;
    if (length > 4) {
        n.rate *= std::sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length));
    } else {
        n.correction = 0;
    }
}

/// Whether a stage goes over an array's elements. AccumGrad may have a mean to pass on even when it is given nothing,
/// and behind a closed gate it is given zeros.
template <class T>
FLUXNN_SHARED bool takes_step(UpdateRule rule, const UpdateArrays<T>& arrays) {
    if (rule == UpdateRule::accum_grad) {
        return arrays.gate == nullptr || is_open(arrays.gate) || arrays.numbers->open != 0;
    }
    return is_open(arrays.gate);
}

/// Counts a step and derives the numbers that depend on it.
template <class T>
FLUXNN_SHARED void begin_step(UpdateRule rule, const UpdateArrays<T>& arrays) {
    UpdateNumbers& n = *arrays.numbers;
    const UpdateNumbers* gate = arrays.gate;
    if (rule == UpdateRule::accum_grad) {
        n.steps += gate == nullptr ? 1 : gate->closes;
        n.closes = n.steps >= n.period ? 1 : 0;
        n.steps = n.closes != 0 ? 0 : n.steps;
        n.used = arrays.gradient != nullptr && is_open(gate) ? 1 : n.used;
        n.open = arrays.parameter != nullptr ? n.closes * n.used : 0;
        n.used -= n.open;
    } else if (clips_norm(rule)) {
        n.rate = n.norm <= n.omega ? 1 : n.omega / n.norm;
    } else if (is_open(gate) && (rule == UpdateRule::adam || rule == UpdateRule::radam || rule == UpdateRule::adamax)) {
        n.steps += 1;
        n.rate = n.eta / (1 - std::pow(n.beta1, n.steps));
        n.correction = 1 / (1 - std::pow(n.beta2, n.steps));
        n.decay = n.coupled != 0 ? n.eta * n.lambda : n.lambda;
        if (rule == UpdateRule::radam) {
            rectify(n);
        }
    }
}

/// Never 0, so that a gradient of 0 gives a change of 0 and not NaN.
template <class T>
FLUXNN_SHARED T eps_as(const UpdateNumbers& n) {
    constexpr T least = std::numeric_limits<T>::min();
    return T(n.eps) < least ? least : T(n.eps);
}

/// Moves a running mean towards `value`, and returns it.
template <class T>
FLUXNN_SHARED T blend(T& mean, double keep, T value) {
    return mean = T(keep) * mean + T(1 - keep) * value;
}

/// Advances the moments of element `i`, and returns its change.
template <class T>
FLUXNN_SHARED T change_of(UpdateRule rule, const UpdateNumbers& n, const UpdateArrays<T>& arrays, Index i) {
    const T g = rule == UpdateRule::accum_grad && arrays.gradient == nullptr ? T(0) : arrays.gradient[i];
    T* const first = arrays.first_moment;
    T* const second = arrays.second_moment;
    const T eta = T(n.eta);
    const T eps = eps_as<T>(n);
    switch (rule) {
        case UpdateRule::descent: return eta * g;
        case UpdateRule::momentum: return first[i] = T(n.rho) * first[i] + eta * g;
        case UpdateRule::nesterov: first[i] = T(n.rho) * first[i] + eta * g; return T(n.rho) * first[i] + eta * g;
        case UpdateRule::rmsprop: return eta * g / (std::sqrt(blend(first[i], n.rho, g * g)) + eps);
        case UpdateRule::centred_rmsprop: {
            const T mean = blend(second[i], n.rho, g);
            // Rounding can leave the variance of a steady gradient below zero.
            return eta * g / (std::sqrt(apply<UnaryOp::relu>(blend(first[i], n.rho, g * g) - mean * mean)) + eps);
        }
        case UpdateRule::adam:
        case UpdateRule::radam: {
            const T step = T(n.rate) * blend(first[i], n.beta1, g);
            const T spread = std::sqrt(blend(second[i], n.beta2, g * g) * T(n.correction)) + eps;
            return step / (n.correction != 0 ? spread : T(1)) + T(n.decay) * arrays.parameter[i];
        }
        case UpdateRule::adamax:
            second[i] = apply<BinaryOp::maximum>(T(n.beta2) * second[i], apply<UnaryOp::abs>(g));
            return T(n.rate) * blend(first[i], n.beta1, g) / (second[i] + eps);
        case UpdateRule::adagrad: return eta * g / (std::sqrt(first[i] += g * g) + eps);
        case UpdateRule::adadelta: {
            const T step = g * std::sqrt(second[i] + eps) / std::sqrt(blend(first[i], n.rho, g * g) + eps);
            blend(second[i], n.rho, step * step);
            return step;
        }
        case UpdateRule::lion: {
            const T direction = T(n.beta1) * first[i] + T(1 - n.beta1) * g;
            blend(first[i], n.beta2, g);
            return eta * apply<UnaryOp::sign>(direction);
        }
        case UpdateRule::weight_decay: return g + T(n.lambda) * arrays.parameter[i];
        case UpdateRule::clip_grad: return g > T(n.delta) ? T(n.delta) : g < -T(n.delta) ? -T(n.delta) : g;
        case UpdateRule::clip_norm:
        case UpdateRule::clip_global_norm: return T(n.rate) * g;
        case UpdateRule::accum_grad: {
            const T mean = first[i] + g / T(n.period);
            first[i] = n.open != 0 ? T(0) : mean;
            return n.open != 0 ? mean : T(0);
        }
        default: return g;
    }
}

}  // namespace fluxnn::detail
