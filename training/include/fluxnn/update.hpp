/// \file
/// An optimiser's state, and the calls that use and steer it.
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
    /// For fluxnn's own use. To get a state, call `setup`.
    explicit OptimiserState(std::shared_ptr<detail::Updater> updater) : updater_(std::move(updater)) {}

    /// The parameters that it was set up for, each once, in the model's order.
    std::vector<Tensor> parameters() const;
    /// Whether it was set up for this very tensor. A view or a converted copy of a parameter is another tensor.
    bool contains(const Tensor& parameter) const;
    /// Whether `freeze` has stopped this parameter's updates. One that it does not contain is an ArgumentError.
    bool is_frozen(const Tensor& parameter) const;
    /// All that a parameter's later steps depend on: the moments, and as single float64 values the step counts and the
    /// numbers that `adjust` sets. The moments come with a parameter's first update, or with this call.
    std::vector<StateArray> arrays(const Tensor& parameter) const;
    /// The rule that `setup` was given for the whole model.
    const Optimiser& rule() const;

    /// For fluxnn's own use: the object that the copies of this handle share.
    detail::Updater& updater() const { return *updater_; }

    /// Another handle to the same state. There is no move, so that no handle is ever empty.
    OptimiserState(const OptimiserState&) = default;
    /// Makes this a handle to the other's state.
    OptimiserState& operator=(const OptimiserState&) = default;
    /// The moments are freed with the last handle to them.
    ~OptimiserState() = default;

private:
    std::shared_ptr<detail::Updater> updater_;
};

/// Prints the rule, and for each parameter its learning rate, its count of steps, any other number that has been
/// adjusted, and whether it is frozen.
std::ostream& operator<<(std::ostream& out, const OptimiserState& state);

/// A ModelRef to a model or a tensor. Anything else, such as a pointer or a function, does not compile.
struct AnyModel {
    /// Refers to a model or a tensor, which must outlive the reference.
    template <class T>
    AnyModel(const T& model) : ref(checked(model)) {}

    ModelRef ref;  ///< the model, without its type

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
    /// Gives the parameters of `part` the rule `own`, as `{layer, Adam(1e-2)}` does in a call to `setup`.
    PartRule(AnyModel part, const Optimiser& own) : parameters(trainables(part.ref)), rule(own) {}

    std::vector<Tensor> parameters;  ///< the part's parameters, each once
    Optimiser rule;                  ///< which for these parameters takes the place of the whole model's rule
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
    std::optional<double> eta{};                  ///< the learning rate
    std::optional<double> rho{};                  ///< the momentum, or the decay of a running mean, in [0, 1)
    std::optional<std::array<double, 2>> beta{};  ///< the two decays of Adam and its kin, or of Lion, each in [0, 1)
    std::optional<double> lambda{};  ///< the strength of the decay in AdamW, Muon, WeightDecay and SignDecay
    std::optional<double> eps{};     ///< the small number that keeps a divisor from 0
    std::optional<double> delta{};   ///< ClipGrad's limit for each element
    std::optional<double> omega{};   ///< ClipNorm's limit for the norm
};

/// Sets the learning rate or other numbers, in every rule of an OptimiserChain that has them, and keeps the moments. A
/// number that no rule has is an ArgumentError.
void adjust(const OptimiserState& state, const Adjustment& numbers);
/// Sets numbers for only a part of the model: a layer, a tensor, or a tuple of them.
void adjust(const OptimiserState& state, ModelRef part, const Adjustment& numbers);

/// Sets one learning rate for every parameter, so that no part keeps its own. The moments stay.
template <Number T>
void adjust(const OptimiserState& state, T eta) {
    adjust(state, Adjustment{.eta = static_cast<double>(eta)});
}

/// Sets the learning rate of a part of the model: a layer, a tensor, or a tuple of them. The moments stay.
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

/// Stops updating a part of the model, until `thaw`. Running statistics are not parameters: `testmode` stops those.
void freeze(const OptimiserState& state, ModelRef part);
/// Stops updating all the parameters, until `thaw`. Running statistics are not parameters: `testmode` stops those.
void freeze(const OptimiserState& state);
/// Undoes `freeze` for a part of the model. The moments go on from where they stopped.
void thaw(const OptimiserState& state, ModelRef part);
/// Undoes `freeze` for all the parameters. The moments go on from where they stopped.
void thaw(const OptimiserState& state);

}  // namespace fluxnn
