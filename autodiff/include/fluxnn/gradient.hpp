#pragma once

#include <fluxnn/walk.hpp>

#include <functional>

namespace fluxnn {

/// The gradient of one value with respect to each target.
class Gradients {
public:
    struct Entry {
        Tensor target;
        Tensor gradient;  ///< none if the value does not depend on the target
    };

    Gradients() = default;
    explicit Gradients(std::vector<Entry> entries);

    /// Zeros if the value does not depend on `target`, and an ArgumentError if that was not among the targets.
    Tensor operator[](const Tensor& target) const;
    /// Whether the value depends on `target`.
    bool used(const Tensor& target) const { return !entry(target).gradient.is_none(); }
    /// Whether `target` was among the targets.
    bool contains(const Tensor& target) const { return find(target) != nullptr; }

private:
    const Entry* find(const Tensor& target) const;
    const Entry& entry(const Tensor& target) const;

    std::vector<Entry> entries_;
};

template <class Value>
struct ValueAndGradients {
    Value value;
    Gradients grads;
};

namespace detail {

class Tape;

/// Calls `f` under a new tape, and differentiates the number that it returns.
Gradients differentiate(const std::vector<Tensor>& targets, const std::function<Tensor()>& f);

void add_targets(std::vector<Tensor>& targets, const Tensor& target);
void add_targets(std::vector<Tensor>& targets, ModelRef model);

template <class Value>
const Tensor& differentiated_part(const Value& value) {
    if constexpr (TupleLike<Value>) {
        return std::get<0>(value);
    } else {
        static_assert(std::derived_from<Value, Tensor>,
                      "the function must return a Tensor, or a tuple that starts with one");
        return value;
    }
}

/// While one lives, the calling thread records nothing.
class PauseRecording {
public:
    PauseRecording();
    ~PauseRecording();
    PauseRecording(const PauseRecording&) = delete;
    PauseRecording& operator=(const PauseRecording&) = delete;

private:
    Tape* paused_;
};

}  // namespace detail

/// Calls `f(targets...)` and returns its value with the gradients. Targets are tensors or models. The value is one
/// number, or a tuple whose first element is differentiated. Calls nest.
template <class F, class... Targets>
auto withgradient(F&& f, const Targets&... targets) {
    std::vector<Tensor> tensors;
    (detail::add_targets(tensors, targets), ...);
    using Value = std::decay_t<decltype(f(targets...))>;
    std::optional<Value> value;
    Gradients grads =
        detail::differentiate(tensors, [&] { return detail::differentiated_part(value.emplace(f(targets...))); });
    return ValueAndGradients<Value>{std::move(*value), std::move(grads)};
}

/// Like `withgradient`, without the value.
template <class F, class... Targets>
Gradients gradient(F&& f, const Targets&... targets) {
    return withgradient(f, targets...).grads;
}

/// The same values, as a constant.
Tensor ignore_derivatives(const Tensor& x);

/// Calls `f` as if outside any gradient call: nothing is recorded, and layers are in test mode.
template <std::invocable F>
auto ignore_derivatives(F&& f) {
    const detail::PauseRecording pause;
    if constexpr (std::derived_from<std::decay_t<decltype(f())>, Tensor>) {
        return ignore_derivatives(f());  // `f` may hand back a recorded tensor as it is
    } else {
        return f();
    }
}

/// From the result's gradient to one gradient for each input. A "none" stands for zeros.
using Pullback = std::function<std::vector<Tensor>(const Tensor& dy)>;

/// Returns `result` with `pullback` as its only rule. Nested gradients differentiate the pullback's own ops.
Tensor custom_gradient(const Tensor& result, const std::vector<Tensor>& inputs, Pullback pullback);

/// Whether a tape records on this thread.
bool is_training();
/// The same, unless `testmode` or `trainmode` has fixed the mode.
bool is_training(const Mode& mode);

}  // namespace fluxnn
