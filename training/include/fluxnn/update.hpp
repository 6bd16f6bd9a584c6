// An optimiser's state, and the calls that use and steer it.
#pragma once

#include <fluxnn/gradient.hpp>
#include <fluxnn/optimisers.hpp>

namespace fluxnn {

namespace detail {
class Updater;
}

/// One of the arrays that an optimiser keeps for a parameter.
struct StateArray {
    std::string name;  ///< such as "Adam.mean" or "Adam.eta"; in an OptimiserChain, "1.Adam.mean"
    Tensor value;      ///< the state's own memory, so `copyto` changes the state
};

/// What `setup` returns: a shared handle to a rule's moments and numbers for each parameter. One thread at a time
/// may use it.
class OptimiserState {
public:
    explicit OptimiserState(std::shared_ptr<detail::Updater> updater) : updater_(std::move(updater)) {}

    /// Each once, in the model's order.
    std::vector<Tensor> parameters() const;
    bool contains(const Tensor& parameter) const;
    bool is_frozen(const Tensor& parameter) const;
    /// All that later steps depend on: the moments, and as single float64 values the step counts and the numbers
    /// that `adjust` sets. The moments come with a parameter's first update, or with this call.
    std::vector<StateArray> arrays(const Tensor& parameter) const;
    /// The rule that `setup` was given for the whole model.
    const Optimiser& rule() const;

    detail::Updater& updater() const { return *updater_; }

    // Without moves, so that no handle is ever empty.
    OptimiserState(const OptimiserState&) = default;
    OptimiserState& operator=(const OptimiserState&) = default;
    ~OptimiserState() = default;

private:
    std::shared_ptr<detail::Updater> updater_;
};

/// Prints the rule, and for each parameter its learning rate, its count of steps, any other number that has been
/// adjusted, and whether it is frozen.
std::ostream& operator<<(std::ostream& out, const OptimiserState& state);

/// A ModelRef to a model or a tensor. Anything else, such as a pointer or a function, does not compile.
struct AnyModel {
    template <class T>
    AnyModel(const T& model) : ref(checked(model)) {}

    ModelRef ref;

private:
    template <class T>
    static ModelRef checked(const T& model) {
        constexpr bool is_model = Model<T> || std::derived_from<T, Tensor> || detail::Optional<T> ||
                                  std::same_as<T, Rng> || std::same_as<T, ModelRef>;
        static_assert(is_model,
                      "setup, save and load take a model: a layer, a tensor, a struct with FLUXNN_LAYER(Type, field, "
                      "...) inside it, or a tuple or vector of those");
        if constexpr (is_model) {
            return model;
        } else {
            return is_model;  // any plain value, so that no second error follows
        }
    }
};

/// The state of `rule` for each parameter of a model, tensor or tuple of them, on that parameter's device.
[[nodiscard]] OptimiserState setup(const Optimiser& rule, AnyModel model);

/// A rule for a layer, a tensor, or a tuple or vector of them.
struct PartRule {
    PartRule(AnyModel part, const Optimiser& own) : parameters(trainables(part.ref)), rule(own) {}

    std::vector<Tensor> parameters;  ///< the part's
    Optimiser rule;                  ///< which takes the place of the whole model's
};

/// One state, in which some parts have other rules. Where parts overlap, the later one counts. `rescale` keeps all the
/// learning rates in proportion.
///
///     setup(AdamW(1e-3), model, {{hidden.weight, Muon(0.02)}, {embedding, Adam(1e-2)}})
[[nodiscard]] OptimiserState setup(const Optimiser& rule, AnyModel model, const std::vector<PartRule>& parts);

/// Takes one step, in place. It leaves alone what is frozen or has no part in the loss. If it throws, nothing changed.
void update(const OptimiserState& state, ModelRef model, const Gradients& grads);

/// New values for a rule's numbers. Those left out stay.
struct Adjustment {
    std::optional<double> eta{};
    std::optional<double> rho{};
    std::optional<std::array<double, 2>> beta{};
    std::optional<double> lambda{};
    std::optional<double> eps{};
    std::optional<double> delta{};
    std::optional<double> omega{};
};

/// Sets the learning rate or other numbers, in every rule of an OptimiserChain that has them, and keeps the moments. A
/// number that no rule has is an ArgumentError.
void adjust(const OptimiserState& state, const Adjustment& numbers);
/// Sets numbers for only a part of the model: a layer, a tensor, or a tuple of them.
void adjust(const OptimiserState& state, ModelRef part, const Adjustment& numbers);

template <Number T>
void adjust(const OptimiserState& state, T eta) {
    adjust(state, Adjustment{.eta = static_cast<double>(eta)});
}

template <Number T>
void adjust(const OptimiserState& state, ModelRef part, T eta) {
    adjust(state, part, Adjustment{.eta = static_cast<double>(eta)});
}

/// Sets the model's learning rate, as for a schedule, and keeps each part that `adjust` gave its own rate in
/// proportion. That proportion is to the latest rate that `setup` or `adjust` gave the whole model.
///
///     const OptimiserState state = setup(Adam(1e-3), model);
///     adjust(state, model[0], 1e-4);
///     rescale(state, 5e-4);  // and 5e-5 for model[0]
void rescale(const OptimiserState& state, double eta);

/// Stops updating a part of the model, or all of it. Running statistics are not parameters: `testmode` stops those.
void freeze(const OptimiserState& state, ModelRef part);
void freeze(const OptimiserState& state);
/// Undoes `freeze`. The moments go on from where they stopped.
void thaw(const OptimiserState& state, ModelRef part);
void thaw(const OptimiserState& state);

}  // namespace fluxnn
