/// \file
/// The rules of optimisation. Each turns a gradient g into a change, which `update` subtracts from the parameter x.
#pragma once

#include <fluxnn/tensor.hpp>

#include <functional>
#include <map>
#include <string>

namespace fluxnn {

/// What a rule of one's own keeps for one parameter: floating tensors, by name.
using RuleArrays = std::map<std::string, Tensor>;

/// A rule of one's own, written in ops. `init(x)` gives the arrays for a parameter. `apply(arrays, x, g)` rebinds those
/// that move on, and returns the change. `adjust` reaches arrays that are named "eta", "rho" and so on.
template <class R>
concept CustomRule = requires(const R& rule, RuleArrays& arrays, const Tensor& x) {
    { rule.init(x) } -> std::convertible_to<RuleArrays>;
    { rule.apply(arrays, x, x) } -> std::convertible_to<Tensor>;
};

namespace detail {

struct Recipe;

struct ErasedRule {
    std::string description;
    std::function<RuleArrays(const Tensor& x)> init;
    std::function<Tensor(RuleArrays& arrays, const Tensor& x, const Tensor& gradient)> apply;
};

template <CustomRule R>
ErasedRule erased_rule(const R& rule) {
    std::string description = "CustomRule()";
    if constexpr (requires { std::string(rule.describe()); }) {
        description = rule.describe();
    }
    return {std::move(description), [rule](const Tensor& x) { return rule.init(x); },
            [rule](RuleArrays& arrays, const Tensor& x, const Tensor& g) { return rule.apply(arrays, x, g); }};
}

}  // namespace detail

/// Any rule, by value. It holds no state: `setup` makes that.
class Optimiser {
public:
    /// Wraps a copy of a rule of one's own, which has `init` and `apply`.
    template <CustomRule R>
    Optimiser(const R& rule) : Optimiser(detail::erased_rule(rule)) {}
    /// For fluxnn's own use: how the built-in rules are made.
    explicit Optimiser(detail::Recipe recipe);

    /// For fluxnn's own use: the rule's stages and numbers.
    const detail::Recipe& recipe() const { return *recipe_; }

    /// Copies the rule. There is no move, so that no Optimiser is ever empty.
    Optimiser(const Optimiser&) = default;
    /// Takes the other's rule, and leaves that as it is.
    Optimiser& operator=(const Optimiser&) = default;
    /// States that were set up with the rule outlive it.
    ~Optimiser() = default;

private:
    explicit Optimiser(detail::ErasedRule rule);

    std::shared_ptr<const detail::Recipe> recipe_;
};

/// Prints the rule as its constructor call, such as "Adam(0.001)".
std::ostream& operator<<(std::ostream& out, const Optimiser& rule);

/// The options of Momentum and Nesterov.
struct MomentumOptions {
    double rho = 0.9;  ///< the share of the velocity that each step keeps, in [0, 1)
};

/// The options of RMSProp.
struct RMSPropOptions {
    double rho = 0.9;      ///< the share of the running means that each step keeps, in [0, 1)
    double eps = 1e-8;     ///< added to the divisor, after its square root
    bool centred = false;  ///< divide by the gradient's standard deviation, not by its root mean square
};

/// The options of Adam, RAdam, AdaMax, NAdam and AMSGrad.
struct AdamOptions {
    std::array<double, 2> beta{0.9, 0.999};  ///< the decays of the running means of g and of g², each in [0, 1)
    double eps = 1e-8;                       ///< added to the divisor, to keep it from 0
};

/// The options of AdamW.
struct AdamWOptions {
    std::array<double, 2> beta{0.9, 0.999};  ///< the decays of the running means of g and of g², each in [0, 1)
    double lambda = 0;                       ///< the weight decay. There is none unless it is given
    double eps = 1e-8;                       ///< added to the divisor, to keep it from 0
    bool couple = true;                      ///< multiply the decay by eta, as PyTorch does
};

/// The options of OAdam.
struct OAdamOptions {
    std::array<double, 2> beta{0.5, 0.9};  ///< the decays of the running means of g and of g², each in [0, 1)
    double eps = 1e-8;                     ///< added to the divisor, to keep it from 0
};

/// The options of AdaBelief.
struct AdaBeliefOptions {
    std::array<double, 2> beta{0.9, 0.999};  ///< the decays of the running means of g and of (g - m)², each in [0, 1)
    double eps = 1e-16;                      ///< added to the mean of (g - m)² in each step, and to the divisor
};

/// The options of Rprop.
struct RpropOptions {
    std::array<double, 2> ell{0.5, 1.2};    ///< the factors by which a step shrinks and grows
    std::array<double, 2> gamma{1e-6, 50};  ///< the smallest and the largest step
};

/// The options of AdaGrad.
struct AdaGradOptions {
    double eps = 1e-8;  ///< where the sum of g² starts. It is also added to the divisor
};

/// The options of AdaDelta.
struct AdaDeltaOptions {
    double rho = 0.9;   ///< the share of the running means that each step keeps, in [0, 1)
    double eps = 1e-8;  ///< added to both mean squares, before their square roots
};

/// The options of Lion.
struct LionOptions {
    std::array<double, 2> beta{0.9, 0.999};  ///< the running mean's weight in the change, and its decay, each in [0, 1)
};

/// The options of Muon.
struct MuonOptions {
    double rho = 0.95;                                            ///< the momentum
    bool nesterov = true;                                         ///< look one step ahead
    double lambda = 0;                                            ///< the weight decay, which eta multiplies
    std::int64_t steps = 5;                                       ///< of the Newton-Schulz iteration, below 100
    std::array<double, 3> coefficients{3.4445, -4.7750, 2.0315};  ///< of the Newton-Schulz polynomial
    double eps = 1e-7;                                            ///< the least norm by which it divides
    bool match_adamw = false;  ///< scale each change to the size of AdamW's, so that its rate and decay serve
};

/// Which norm ClipNorm limits.
struct ClipNormOptions {
    double p = 2;              ///< the order of the norm: at least 1, and possibly infinite
    bool global = false;       ///< one norm over all the gradients, as in PyTorch, not one for each
    bool check_finite = true;  ///< a norm that is not finite is an ArgumentError
};

/// Plain gradient descent: the change is eta g, for a gradient g.
struct Descent : Optimiser {
    /// Plain gradient descent with the learning rate `eta`.
    explicit Descent(double eta = 0.1);
};

/// Descent with momentum: the change is the velocity v = rho v + eta g. Unlike PyTorch's, it has eta inside, which
/// matters once eta changes.
struct Momentum : Optimiser {
    /// Descent with momentum, at the learning rate `eta`.
    explicit Momentum(double eta = 0.01, const MomentumOptions& options = {});
};

/// Descent with Nesterov's momentum: the change is rho v + eta g, after the velocity v = rho v + eta g.
struct Nesterov : Optimiser {
    /// Descent with Nesterov's momentum, at the learning rate `eta`.
    explicit Nesterov(double eta = 0.001, const MomentumOptions& options = {});
};

/// Scales each gradient g by its recent size: the change is eta g / (sqrt(the running mean of g²) + eps).
struct RMSProp : Optimiser {
    /// Divides each gradient by its running root mean square, at the learning rate `eta`.
    explicit RMSProp(double eta = 0.001, const RMSPropOptions& options = {});
};

/// The change is eta m / (sqrt(v) + eps), where m and v are the bias-corrected running means of the gradient g and g².
struct Adam : Optimiser {
    /// Divides the gradient's running mean by its running root mean square, at the learning rate `eta`.
    explicit Adam(double eta = 0.001, const AdamOptions& options = {});
};

/// Adam with decoupled weight decay: its change plus eta lambda x, for a parameter x. As in Flux, lambda is 0 unless
/// given.
struct AdamW : Optimiser {
    /// Adam with decoupled weight decay, at the learning rate `eta`. There is no decay unless `.lambda` is given.
    explicit AdamW(double eta = 0.001, const AdamWOptions& options = {});
};

/// Rectified Adam: eta m in the first steps, then Adam's change times a factor that grows to 1.
struct RAdam : Optimiser {
    /// Rectified Adam, at the learning rate `eta`.
    explicit RAdam(double eta = 0.001, const AdamOptions& options = {});
};

/// Adam with a decaying maximum of |g| in place of sqrt(v).
struct AdaMax : Optimiser {
    /// Adam with a decaying maximum of the gradient's size as its divisor, at the learning rate `eta`.
    explicit AdaMax(double eta = 0.001, const AdamOptions& options = {});
};

/// Adam with Nesterov's momentum: its mean of the gradients looks one step ahead.
struct NAdam : Optimiser {
    /// Adam with Nesterov's momentum, at the learning rate `eta`.
    explicit NAdam(double eta = 0.001, const AdamOptions& options = {});
};

/// eta m / (sqrt(the largest v so far) + eps). As in Flux, the running means m of g and v of g² start at eps, and have
/// no bias correction.
struct AMSGrad : Optimiser {
    /// Adam with the largest mean square so far in its divisor, at the learning rate `eta`.
    explicit AMSGrad(double eta = 0.001, const AdamOptions& options = {});
};

/// Optimistic Adam, for adversarial training: twice Adam's change, less Adam's change of the step before.
struct OAdam : Optimiser {
    /// Optimistic Adam, for adversarial training, at the learning rate `eta`.
    explicit OAdam(double eta = 0.001, const OAdamOptions& options = {});
};

/// Adam with the running mean of (g - m)² in place of that of g², where m is the running mean of g.
struct AdaBelief : Optimiser {
    /// Adam with the gradient's running variance in its divisor, at the learning rate `eta`.
    explicit AdaBelief(double eta = 0.001, const AdaBeliefOptions& options = {});
};

/// sign(g) times a step for each element, for training on full batches. The step starts at eta, grows while the sign
/// holds, and shrinks and sits out one update when it turns. A change of eta scales every step.
struct Rprop : Optimiser {
    /// Steps by the gradient's sign alone, with a step for each element that starts at `eta`.
    explicit Rprop(double eta = 0.001, const RpropOptions& options = {});
};

/// Slows each element by its past gradients g: the change is eta g / (sqrt(eps + the sum of all g² so far) + eps).
struct AdaGrad : Optimiser {
    /// Divides each gradient by the root of the sum of all its squares so far, at the learning rate `eta`.
    explicit AdaGrad(double eta = 0.1, const AdaGradOptions& options = {});
};

/// g times the root mean square of past changes over that of gradients. It has no learning rate.
struct AdaDelta : Optimiser {
    /// AdaDelta, which has no learning rate, with a rho of 0.9 and an eps of 1e-8.
    AdaDelta() : AdaDelta(AdaDeltaOptions{}) {}
    /// AdaDelta, which has no learning rate, with this rho and eps.
    explicit AdaDelta(const AdaDeltaOptions& options);
};

/// eta sign(beta1 m + (1 - beta1) g), after which m = beta2 m + (1 - beta2) g, as in the Lion paper.
struct Lion : Optimiser {
    /// Steps by `eta` times the sign of a blend of the gradient and its running mean.
    explicit Lion(double eta = 0.001, const LionOptions& options = {});
};

/// The running mean of a matrix's gradients, made nearly orthogonal, times eta sqrt(max(1, rows / columns)). It is
/// PyTorch's Muon, in the parameter's own type. A parameter that is no matrix is a ShapeError in `setup`, so give it
/// only the hidden layers' weights.
///
///     setup(AdamW(1e-3), model, {{hidden.weight, Muon(0.02)}})
struct Muon : Optimiser {
    /// Steps by a matrix's orthogonalised momentum, at the learning rate `eta`. It takes only matrices.
    explicit Muon(double eta = 0.001, const MuonOptions& options = {});
};

/// Turns the gradient g of a parameter x into g + lambda x. Before another rule it is an L2 penalty.
struct WeightDecay : Optimiser {
    /// Adds `lambda` times each parameter to its gradient.
    explicit WeightDecay(double lambda = 5e-4);
};

/// Turns the gradient g of a parameter x into g + lambda sign(x). Before another rule it is an L1 penalty.
struct SignDecay : Optimiser {
    /// Adds `lambda` times each parameter's sign to its gradient.
    explicit SignDecay(double lambda = 1e-3);
};

/// Passes the gradient on with each element clamped to [-delta, delta].
struct ClipGrad : Optimiser {
    /// Clamps each element of the gradient to [-delta, delta]. Delta must be above 0.
    explicit ClipGrad(double delta = 10);
};

/// Scales the gradient down if its norm is above omega. As in Flux, each array has its own norm unless `.global` is
/// set.
struct ClipNorm : Optimiser {
    /// Scales the gradient down to a norm of at most `omega`, which must be above 0.
    explicit ClipNorm(double omega = 10, const ClipNormOptions& options = {});
};

/// The mean of the gradients of every n updates, where one that leaves a parameter out counts as 0. In between, the
/// parameters and the rules after it stand still.
struct AccumGrad : Optimiser {
    /// Passes on the mean gradient of every `n` updates. `n` is at least 1.
    explicit AccumGrad(Integer n);
};

/// Rules in a row: each one's change is the next one's gradient.
struct OptimiserChain : Optimiser {
    /// A braced list of rules, applied from left to right. An empty one is an ArgumentError.
    OptimiserChain(std::initializer_list<Optimiser> rules) : OptimiserChain(std::vector<Optimiser>(rules)) {}
    /// A vector of rules, applied from first to last. An empty one is an ArgumentError.
    explicit OptimiserChain(const std::vector<Optimiser>& rules);
    /// Two or more rules in round brackets, as in Flux, applied from left to right.
    template <class... More>
    OptimiserChain(const Optimiser& first, const Optimiser& second, const More&... more)
        : OptimiserChain(std::vector<Optimiser>{first, second, more...}) {}
};

}  // namespace fluxnn
