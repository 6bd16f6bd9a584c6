// Element-wise functions that are composed of ops.
#pragma once

#include <fluxnn/internal/fused.hpp>

#include "rules.hpp"

namespace fluxnn::detail {

using In = const Tensor&;

/// Runs `function(x)` in one pass each way.
template <class F>
Tensor one_pass(const char* name, const Tensor& x, F function) {
    return fused(name, {x}, [function](std::span<const Tensor> in) { return function(in[0]); });
}

template <class F>
Tensor real_function(const char* name, const Tensor& x, F function) {
    check_floating(name, x);
    return one_pass(name, x, function);
}

/// Like `clamp`, but with slope 0 at the limits.
inline Tensor saturate(In x, double low, double high) { return where(x <= low, low, where(x >= high, high, x)); }

/// For a function whose accurate formula has branches or kinks that its slope has not.
template <class Value, class Slope>
Tensor with_own_slope(const char* name, In given, Value value, Slope slope) {
    return real_function(name, given, [=](In x) {
        return record(name, ignore_derivatives([&] { return value(x); }), {x},
                      [x = Saved(x), slope](Backward& back) { back.give(0, [&] { return back.dy * slope(*x); }); });
    });
}

}  // namespace fluxnn::detail
