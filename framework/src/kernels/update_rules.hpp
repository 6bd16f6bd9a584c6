// What each optimiser does to one element.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <cmath>

namespace fluxnn::detail {

/// Counts a step and derives the numbers that depend on it.
FLUXNN_SHARED void begin_step(UpdateNumbers& numbers) {
    numbers.steps += 1;
    numbers.correction1 = 1 / (1 - std::pow(numbers.beta1, numbers.steps));
    numbers.correction2 = 1 / (1 - std::pow(numbers.beta2, numbers.steps));
}

template <class T>
struct UpdateArrays {
    T* parameter;
    const T* gradient;
    T* first_moment;
    T* second_moment;
    UpdateNumbers* numbers;
};

template <class T>
UpdateArrays<T> arrays_of(const UpdateItem& item) {
    return {elements<T>(item.parameter), elements<T>(item.gradient), elements<T>(item.first_moment),
            elements<T>(item.second_moment), elements<UpdateNumbers>(item.numbers)};
}

template <class T>
FLUXNN_SHARED void update_element(UpdateRule rule, const UpdateArrays<T>& arrays, Index i) {
    const UpdateNumbers& numbers = *arrays.numbers;
    const T gradient = arrays.gradient[i];
    if (rule == UpdateRule::descent) {
        arrays.parameter[i] -= T(numbers.eta) * gradient;
        return;
    }
    T& mean = arrays.first_moment[i];
    T& square = arrays.second_moment[i];
    mean = T(numbers.beta1) * mean + T(1 - numbers.beta1) * gradient;
    square = T(numbers.beta2) * square + T(1 - numbers.beta2) * gradient * gradient;
    arrays.parameter[i] -=
        T(numbers.eta * numbers.correction1) * mean / (std::sqrt(square * T(numbers.correction2)) + T(numbers.epsilon));
}

}  // namespace fluxnn::detail
