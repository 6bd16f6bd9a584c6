#pragma once

#include <fluxnn/running_layer.hpp>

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

/// Whether `Loss` takes these arguments. If not, compiling stops with a sentence that says why.
template <class Loss, class... Arguments>
consteval bool check_arguments_of() {
    if constexpr (std::is_invocable_v<Loss&, const Arguments&...>) {
        return true;
    } else {
        constexpr bool lacks_const = std::is_invocable_v<Loss&, Arguments&...>;
        static_assert(!lacks_const,
                      "a loss takes its model and tensors by const reference, as in (const Chain& m, const Tensor& x)");
        static_assert(lacks_const,
                      "a loss takes the model, by its own type, and then as many tensors as each step or batch has, or "
                      "as follow the model in the call to gradient");
        return false;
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
///
///     const auto [loss, grads] = withgradient([&](const Chain& m) { return mse(m(x), y); }, model);
template <class F, class... Targets>
auto withgradient(F&& f, const Targets&... targets) {
    if constexpr (detail::check_arguments_of<F, Targets...>()) {
        std::vector<Tensor> tensors;
        (detail::add_targets(tensors, targets), ...);
        using Value = std::decay_t<decltype(f(targets...))>;
        std::optional<Value> value;
        const auto call = [&] { return detail::differentiated_part(value.emplace(f(targets...))); };
        Gradients grads = detail::differentiate(tensors, [&] { return detail::run_within(call, targets...); });
        return ValueAndGradients<Value>{std::move(*value), std::move(grads)};
    } else {
        return ValueAndGradients<Tensor>{};
    }
}

/// The gradients of the one number `f(targets...)`. Targets are tensors or models. Calls nest.
///
///     const Tensor slope = gradient([](const Tensor& v) { return sum(square(v)); }, x)[x];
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
