// Element-wise functions that are composed of ops.
#pragma once

#include <fluxnn/internal/fused.hpp>

#include "rules.hpp"

namespace fluxnn::detail {

/// Runs `function(x)` in one pass each way.
template <class F>
Tensor one_pass(const char* name, const Tensor& x, F function) {
    return fused(name, {x}, [function](std::span<const Tensor> in) { return function(in[0]); });
}

template <class F>
Tensor float_function(const char* name, const Tensor& x, F function) {
    check_floating(name, x);
    return one_pass(name, x, function);
}

/// Like `clamp`, but with derivative 0 at the limits.
inline Tensor saturate(In x, double low, double high) { return where(x <= low, low, where(x >= high, high, x)); }

/// For a function whose accurate formula has branches or kinks that its derivative has not.
template <class Value, class Derivative>
Tensor with_derivative(const char* name, In given, Value value, Derivative derivative) {
    return float_function(name, given, [=](In x) {
        return record_unary(name, ignore_derivatives([&] { return value(x); }), x,
                            [x = Saved(x), derivative](In dy) { return dy * derivative(*x); });
    });
}

}  // namespace fluxnn::detail
