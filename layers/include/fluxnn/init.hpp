// Initialisers: functions from a weight's shape to its first values, float32 and on the CPU.
#pragma once

#include <fluxnn/creation.hpp>

#include <functional>

namespace fluxnn {

/// A layer's `init` option: an initialiser's name, or any callable from a Shape to a Tensor.
class Init {
public:
    Init(Tensor (*function)(const Shape&));
    template <class F>
        requires(std::is_class_v<F> && !std::same_as<F, Init> && std::is_invocable_r_v<Tensor, const F&, const Shape&>)
    Init(F function) : function_(std::move(function)) {}

    /// Throws unless the result is floating and has this shape.
    Tensor operator()(const Shape& shape) const;

private:
    std::function<Tensor(const Shape&)> function_;
};

/// Uniform within sqrt(6 / (fan in + fan out)).
Tensor glorot_uniform(const Shape& shape);
/// Standard normal.
Tensor randn32(const Shape& shape);

}  // namespace fluxnn
