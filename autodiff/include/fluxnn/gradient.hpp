#pragma once

#include <fluxnn/running_layer.hpp>

#include <functional>

namespace fluxnn {

namespace detail {

/// The oldest tensor that a model held and used, but that no FLUXNN_LAYER names.
struct UnnamedField {
    std::uint64_t id = 0;  ///< 0 if there is none
    std::string use{};
};

}  // namespace detail

/// The gradient of one value with respect to each target.
class Gradients {
public:
    /// One target with its gradient.
    struct Entry {
        Tensor target;    ///< the tensor by which the value was differentiated
        Tensor gradient;  ///< shaped like the target, or none if the value does not depend on that
    };

    /// No gradients: it contains no target.
    Gradients() = default;
    /// Gradients from a list of targets, each with its own. The second argument is for fluxnn's own use.
    explicit Gradients(std::vector<Entry> entries, detail::UnnamedField unnamed_field = {});

    /// The gradient by `target`, in its shape. It is zeros if the value does not depend on `target`, and an
    /// ArgumentError if that was not among the targets.
    Tensor operator[](const Tensor& target) const;
    /// Whether the value depends on `target`.
    bool used(const Tensor& target) const { return !entry(target).gradient.is_none(); }
    /// Whether `target` was among the targets.
    bool contains(const Tensor& target) const { return find(target) != nullptr; }
    /// For fluxnn's own use: a field that the model used but FLUXNN_LAYER does not name, which `update` refuses.
    const detail::UnnamedField& unnamed_field() const { return unnamed_field_; }

private:
    const Entry* find(const Tensor& target) const;
    const Entry& entry(const Tensor& target) const;

    std::vector<Entry> entries_;
    detail::UnnamedField unnamed_field_;
};

/// What `withgradient` returns, to be taken apart as `const auto [value, grads]`.
template <class Value>
struct ValueAndGradients {
    Value value;      ///< what the function returned: one number, or a tuple that starts with it
    Gradients grads;  ///< of that number, by each target
};

namespace detail {

class Tape;

struct GradientTargets {
    std::vector<Tensor> tensors{};
    bool are_trained = false;  ///< as a layer's parameters are, and a saliency map's input is not
    std::uint64_t models = 0;  ///< the sum of the ids of the models' parameters, which tells one model from the next

    void add(const Tensor& target);
    void add(ModelRef model);
};

/// A copy that shares no handle with the model, even if that is a tuple of references.
template <class M>
auto owning_copy(const M& model) {
    if constexpr (holds_references<M>) {
        return std::apply([](const auto&... parts) { return std::make_tuple(owning_copy(parts)...); }, model);
    } else if constexpr (std::is_copy_constructible_v<M>) {
        return model;
    } else {
        return nullptr;
    }
}

class CopyableModel : public ModelRef {
public:
    template <class M>
    explicit CopyableModel(const M& model)
        : ModelRef(model), object_(&model), with_copy_([](const void* object, const std::function<void()>& then) {
              [[maybe_unused]] const auto copy = owning_copy(*static_cast<const M*>(object));
              then();
          }) {}

    /// Calls `then` while a copy of the model lives.
    void with_copy(const std::function<void()>& then) const { with_copy_(object_, then); }

private:
    const void* object_;
    void (*with_copy_)(const void*, const std::function<void()>&);
};

/// Calls `f` under a new tape, and differentiates the number that it returns. With a model `to_vet`, it also looks for
/// an unnamed field.
Gradients differentiate(const GradientTargets& targets, const std::function<Tensor()>& f,
                        const CopyableModel* to_vet = nullptr);
/// An ArgumentError if the gradient call has found an unnamed field. A tensor from `first_later_id` on was made after
/// the model, so it is a cache and no parameter.
void check_fields_are_named(std::string_view caller, const Gradients& grads, std::uint64_t first_later_id);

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
        detail::GradientTargets all;
        (all.add(targets), ...);
        using Value = std::decay_t<decltype(f(targets...))>;
        std::optional<Value> value;
        const auto call = [&] { return detail::differentiated_part(value.emplace(f(targets...))); };
        static std::atomic<std::uint64_t> vetted = 0;  // the last models in which this function found no fault
        const auto tied = std::tie(targets...);
        const detail::CopyableModel model(tied);
        const bool vets = all.are_trained && all.models != vetted;
        Gradients grads = detail::differentiate(
            all, [&] { return detail::run_within(call, targets...); }, vets ? &model : nullptr);
        if (vets && grads.unnamed_field().id == 0) {
            vetted = all.models;
        }
        return ValueAndGradients<Value>{std::move(*value), std::move(grads)};
    } else {
        return ValueAndGradients<Tensor>{};
    }
}

/// The gradients of the one number `f(targets...)`. Targets are tensors or models. Calls nest.
///
///     const Tensor dx = gradient([](const Tensor& v) { return sum(square(v)); }, x)[x];
template <class F, class... Targets>
Gradients gradient(F&& f, const Targets&... targets) {
    return withgradient(f, targets...).grads;
}

/// The values of `x` as a constant, through which no gradient passes.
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
/// Whether a layer with this mode is in training: as `testmode` or `trainmode` has fixed it, and else whether a tape
/// records on this thread. If neither has, and the gradient calls are only for bare tensors, as for a saliency map, it
/// is an ArgumentError: either mode may be meant.
bool is_training(const Mode& mode);

}  // namespace fluxnn
