#pragma once

#include <fluxnn/layer.hpp>
#include <fluxnn/update.hpp>

namespace fluxnn {
namespace detail {

/// All of TrainStep that does not depend on the types of the loss and the model.
class StepCore {
public:
    /// Gives the loss, followed by whatever rides along.
    using Loss = std::function<Tensors()>;

    enum class Plans : std::uint8_t { own, kept_with_the_state };

    static std::unique_ptr<StepCore> make(ModelRef model, const OptimiserState& state, Plans plans = Plans::own);
    virtual ~StepCore() = default;

    /// Makes a step an error once a layer has been replaced in the model that it was copied from.
    virtual void watch(ModelRef original) = 0;
    /// For a tuple of references, whose layers may have been replaced since the last step.
    virtual void follow(ModelRef model) = 0;
    virtual std::vector<Tensor> run(const CopyableModel& model, std::span<const Tensor> inputs, const Loss& loss) = 0;
    virtual std::ostream& print(std::ostream& out) const = 0;

    bool measures_gradients = false;
    Tensor gradient_norm;  ///< of the latest step that measured it
};

/// Whether `Loss` takes a model and these tensors. If not, compiling stops with a sentence that says why.
template <class Loss, class M, class... Inputs>
consteval bool check_loss() {
    constexpr bool takes_tensors = ((std::derived_from<Inputs, Tensor> || std::same_as<Inputs, Tensors>)&&...);
    static_assert(takes_tensors,
                  "a step takes only tensors: pass a number as full({}, number), or capture it by reference");
    if constexpr (takes_tensors) {
        return check_arguments_of<Loss, M, Inputs...>();
    } else {
        return false;
    }
}

/// The tensors of a step's arguments, in a row.
template <class... Inputs>
auto batch_tensors(const Inputs&... inputs) {
    if constexpr ((std::derived_from<Inputs, Tensor> && ...)) {
        return std::array<Tensor, sizeof...(Inputs)>{inputs...};
    } else {
        Tensors all;
        (append_outputs(all, inputs), ...);
        return all;
    }
}

/// One step of `core`, with the result in the form that `loss` gives it.
template <class Loss, class M, class... Inputs>
auto run_checked_step(StepCore& core, Loss& loss, const M& model, const Inputs&... inputs) {
    using Value = std::decay_t<decltype(loss(model, inputs...))>;
    const auto flat_loss = [&] {
        const Value value = run_within([&] { return loss(model, inputs...); }, model);
        if constexpr (TupleLike<Value>) {
            return std::apply([](const auto&... parts) { return std::vector<Tensor>{parts...}; }, value);
        } else {
            return std::vector<Tensor>{differentiated_part(value)};
        }
    };
    if constexpr (holds_references<M>) {
        core.follow(model);
    }
    const std::vector<Tensor> outputs = core.run(CopyableModel(model), batch_tensors(inputs...), flat_loss);
    if constexpr (TupleLike<Value>) {
        return [&]<std::size_t... I>(std::index_sequence<I...>) {
            return Value{outputs[I]...};
        }(std::make_index_sequence<std::tuple_size_v<Value>>{});
    } else {
        return Tensor(outputs[0]);
    }
}

/// Keeps a slip in the loss to one error.
template <class Loss, class M, class... Inputs>
auto run_step(StepCore& core, Loss& loss, const M& model, const Inputs&... inputs) {
    if constexpr (check_loss<Loss, M, Inputs...>()) {
        return run_checked_step(core, loss, model, inputs...);
    } else {
        return Tensor();
    }
}

}  // namespace detail

/// One whole step, gradient and update, of `loss(model, tensors...)`. The loss is called every time, but its ops are
/// captured and then run as a fused plan, so it cannot read values. The step shares the model's parameters and modes.
///
///     TrainStep step(loss, model, setup(Adam(), model));
///     const Tensor value = step(x, y);
///     std::cout << step;  // the plan
template <class Loss, class M>
class TrainStep {
public:
    /// A step that updates the model by `state`. It keeps a copy of the model, which shares its parameters, so after
    /// replacing a layer, make a new step.
    TrainStep(Loss loss, const M& model, const OptimiserState& state)
        : loss_(std::move(loss)), model_(model), core_(detail::StepCore::make(model_, state)) {
        if constexpr (!detail::holds_references<M>) {
            core_->watch(model);
        }
    }
    /// A step that updates by `state` a temporary model, such as `std::tie(encoder, decoder)`, which it takes over.
    TrainStep(Loss loss, M&& model, const OptimiserState& state)
        : loss_(std::move(loss)), model_(std::move(model)), core_(detail::StepCore::make(model_, state)) {}

    /// Takes one step. Each argument is a Tensor or a `Tensors`, and goes to the loss as it is. Returns the loss, or
    /// the tuple of tensors that starts with it, without waiting for the device. A loss or a gradient that is not
    /// finite is an ArgumentError, and leaves the parameters as they were.
    template <class... Inputs>
    auto operator()(const Inputs&... inputs) {
        core_->measures_gradients = measures_gradients_;
        return detail::run_step(*core_, loss_, model_, inputs...);
    }

    /// The Euclidean norm of all the latest step's gradients, before any rule, without waiting for the device. Before
    /// the first step it is an ArgumentError.
    Tensor gradient_norm() const {
        static_cast<void>(&asks_for_the_norm_);
        if (core_->gradient_norm.is_none()) {
            throw ArgumentError("gradient_norm", "no step has been taken yet, or the latest one failed");
        }
        return core_->gradient_norm;
    }

    /// Prints the latest step's plan: each kernel, the ops that were fused into it, and the size of its arena.
    friend std::ostream& operator<<(std::ostream& out, const TrainStep& step) { return step.core_->print(out); }

private:
    // The norm costs a pass over the gradients. A template's static member exists only if something uses it, so the
    // second of these sets the first, as the program starts, just if it calls `gradient_norm` anywhere.
    static inline bool measures_gradients_ = false;
    static inline const bool asks_for_the_norm_ = (measures_gradients_ = true);

    Loss loss_;
    M model_;
    std::unique_ptr<detail::StepCore> core_;
};

}  // namespace fluxnn
