#pragma once

#include <fluxnn/update.hpp>

namespace fluxnn {
namespace detail {

/// All of TrainStep that does not depend on the types of the loss and the model.
class StepCore {
public:
    /// From the step's arguments to the loss, followed by whatever rides along.
    using Loss = std::function<std::vector<Tensor>(std::span<const Tensor> inputs)>;

    /// With `check_gradients`, a gradient that is not finite is an error, like such a loss.
    StepCore(ModelRef model, const OptimiserState& state, bool check_gradients);
    StepCore(StepCore&&) noexcept;
    StepCore& operator=(StepCore&&) noexcept;
    ~StepCore();

    /// `loss` is the same function whenever there are as many inputs.
    std::vector<Tensor> run(std::span<const Tensor> inputs, const Loss& loss);

private:
    class Runner;
    std::unique_ptr<Runner> runner_;
};

/// One step of `core`, with the result in the form that `loss` gives it.
template <class Loss, class M, class... Inputs>
auto run_step(StepCore& core, Loss& loss, const M& model, const Inputs&... inputs) {
    static_assert((std::derived_from<Inputs, Tensor> && ...),
                  "a step takes only tensors, so that it can be replayed: pass a number as full({}, number)");
    using Value = std::decay_t<decltype(loss(model, inputs...))>;
    const auto flat_loss = [&](std::span<const Tensor> given) {
        const Value value = [&]<std::size_t... I>(std::index_sequence<I...>) {
            return loss(model, given[I]...);
        }(std::index_sequence_for<Inputs...>{});
        if constexpr (TupleLike<Value>) {
            return std::apply([](const auto&... parts) { return std::vector<Tensor>{parts...}; }, value);
        } else {
            return std::vector<Tensor>{differentiated_part(value)};
        }
    };
    const std::array<Tensor, sizeof...(Inputs)> arguments{inputs...};
    const std::vector<Tensor> outputs = core.run(arguments, flat_loss);
    if constexpr (TupleLike<Value>) {
        return [&]<std::size_t... I>(std::index_sequence<I...>) {
            return Value{outputs[I]...};
        }(std::make_index_sequence<std::tuple_size_v<Value>>{});
    } else {
        return Tensor(outputs[0]);
    }
}

}  // namespace detail

/// One whole step, gradient and update, of `loss(model, tensors...)`. A GPU records the step and replays it, so the
/// loss must be a pure function of its arguments, and cannot read values. It shares the model's parameters and modes.
template <class Loss, class M>
class TrainStep {
public:
    // NOLINTNEXTLINE(performance-unnecessary-value-param): a Layer has no cheaper move than its copy
    TrainStep(Loss loss, M model, const OptimiserState& state)
        : loss_(std::move(loss)), model_(std::move(model)), core_(model_, state, false) {}

    /// Returns the loss, or the tuple of tensors that starts with it, without waiting for the device. A loss that is
    /// not finite is an ArgumentError, and leaves the parameters as they were.
    template <class... Inputs>
    auto operator()(const Inputs&... inputs) {
        return detail::run_step(core_, loss_, model_, inputs...);
    }

private:
    Loss loss_;
    M model_;
    detail::StepCore core_;
};

}  // namespace fluxnn
