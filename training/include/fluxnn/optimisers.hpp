// The rules of optimisation. Each turns a gradient g into a change, which `update` subtracts from the parameter x.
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
    template <CustomRule R>
    Optimiser(const R& rule) : Optimiser(detail::erased_rule(rule)) {}
    explicit Optimiser(detail::Recipe recipe);

    const detail::Recipe& recipe() const { return *recipe_; }

    // Without moves, so that no Optimiser is ever empty.
    Optimiser(const Optimiser&) = default;
    Optimiser& operator=(const Optimiser&) = default;
    ~Optimiser() = default;

private:
    explicit Optimiser(detail::ErasedRule rule);

    std::shared_ptr<const detail::Recipe> recipe_;
};

/// Prints the constructor call.
std::ostream& operator<<(std::ostream& out, const Optimiser& rule);

struct MomentumOptions {
    double rho = 0.9;
};

struct RMSPropOptions {
    double rho = 0.9;
    double eps = 1e-8;
    bool centred = false;  ///< divide by the gradient's standard deviation, not by its root mean square
};

struct AdamOptions {
    std::array<double, 2> beta{0.9, 0.999};
    double eps = 1e-8;
};

struct AdamWOptions {
    std::array<double, 2> beta{0.9, 0.999};
    double lambda = 0;
    double eps = 1e-8;
    bool couple = true;  ///< multiply the decay by eta, as PyTorch does
};

struct OAdamOptions {
    std::array<double, 2> beta{0.5, 0.9};
    double eps = 1e-8;
};

struct AdaBeliefOptions {
    std::array<double, 2> beta{0.9, 0.999};
    double eps = 1e-16;
};

struct RpropOptions {
    std::array<double, 2> ell{0.5, 1.2};    ///< the factors by which a step shrinks and grows
    std::array<double, 2> gamma{1e-6, 50};  ///< the smallest and the largest step
};

struct AdaGradOptions {
    double eps = 1e-8;
};

struct AdaDeltaOptions {
    double rho = 0.9;
    double eps = 1e-8;
};

struct LionOptions {
    std::array<double, 2> beta{0.9, 0.999};
};

struct MuonOptions {
    double rho = 0.95;                                            ///< the momentum
    bool nesterov = true;                                         ///< look one step ahead
    double lambda = 0;                                            ///< the weight decay, which eta multiplies
    std::int64_t steps = 5;                                       ///< of the Newton-Schulz iteration, below 100
    std::array<double, 3> coefficients{3.4445, -4.7750, 2.0315};  ///< of that iteration
    double eps = 1e-7;                                            ///< the least norm by which it divides
    bool match_adamw = false;  ///< scale each change to the size of AdamW's, so that its rate and decay serve
};

struct ClipNormOptions {
    double p = 2;              ///< at least 1, and possibly infinite
    bool global = false;       ///< one norm over all the gradients, as in PyTorch, not one for each
    bool check_finite = true;  ///< a norm that is not finite is an ArgumentError
};

/// eta g.
struct Descent : Optimiser {
    explicit Descent(double eta = 0.1);
};

/// The velocity v = rho v + eta g. Unlike PyTorch's, it has eta inside, which matters once eta changes.
struct Momentum : Optimiser {
    explicit Momentum(double eta = 0.01, const MomentumOptions& options = {});
};

/// rho v + eta g, with Momentum's new velocity v.
struct Nesterov : Optimiser {
    explicit Nesterov(double eta = 0.001, const MomentumOptions& options = {});
};

/// eta g / (sqrt(the running mean of g²) + eps).
struct RMSProp : Optimiser {
    explicit RMSProp(double eta = 0.001, const RMSPropOptions& options = {});
};

/// eta m / (sqrt(v) + eps), where m and v are the bias-corrected running means of g and g².
struct Adam : Optimiser {
    explicit Adam(double eta = 0.001, const AdamOptions& options = {});
};

/// Adam's change plus eta lambda x. As in Flux, lambda is 0 unless given.
struct AdamW : Optimiser {
    explicit AdamW(double eta = 0.001, const AdamWOptions& options = {});
};

/// Rectified Adam: eta m in the first steps, then Adam's change times a factor that grows to 1.
struct RAdam : Optimiser {
    explicit RAdam(double eta = 0.001, const AdamOptions& options = {});
};

/// Adam with a decaying maximum of |g| in place of sqrt(v).
struct AdaMax : Optimiser {
    explicit AdaMax(double eta = 0.001, const AdamOptions& options = {});
};

/// Adam with Nesterov's momentum: its mean of the gradients looks one step ahead.
struct NAdam : Optimiser {
    explicit NAdam(double eta = 0.001, const AdamOptions& options = {});
};

/// eta m / (sqrt(the largest v so far) + eps). As in Flux, the running means m of g and v of g² start at eps, and have
/// no bias correction.
struct AMSGrad : Optimiser {
    explicit AMSGrad(double eta = 0.001, const AdamOptions& options = {});
};

/// Optimistic Adam, for adversarial training: twice Adam's change, less Adam's change of the step before.
struct OAdam : Optimiser {
    explicit OAdam(double eta = 0.001, const OAdamOptions& options = {});
};

/// Adam with the running mean of (g - m)² in place of that of g², where m is the running mean of g.
struct AdaBelief : Optimiser {
    explicit AdaBelief(double eta = 0.001, const AdaBeliefOptions& options = {});
};

/// sign(g) times a step for each element, for training on full batches. The step starts at eta, grows while the sign
/// holds, and shrinks and sits out one update when it turns. A change of eta scales every step.
struct Rprop : Optimiser {
    explicit Rprop(double eta = 0.001, const RpropOptions& options = {});
};

/// eta g / (sqrt(eps + the sum of all g² so far) + eps).
struct AdaGrad : Optimiser {
    explicit AdaGrad(double eta = 0.1, const AdaGradOptions& options = {});
};

/// g times the root mean square of past changes over that of gradients. It has no learning rate.
struct AdaDelta : Optimiser {
    AdaDelta() : AdaDelta(AdaDeltaOptions{}) {}
    explicit AdaDelta(const AdaDeltaOptions& options);
};

/// eta sign(beta1 m + (1 - beta1) g), after which m = beta2 m + (1 - beta2) g, as in the Lion paper.
struct Lion : Optimiser {
    explicit Lion(double eta = 0.001, const LionOptions& options = {});
};

/// The running mean of a matrix's gradients, made nearly orthogonal, times eta sqrt(max(1, rows / columns)). It is
/// PyTorch's Muon, in the parameter's own type. A parameter that is no matrix is a ShapeError in `setup`, so give it
/// only the hidden layers' weights.
///
///     setup(AdamW(1e-3), model, {{hidden.weight, Muon(0.02)}})
struct Muon : Optimiser {
    explicit Muon(double eta = 0.001, const MuonOptions& options = {});
};

/// g + lambda x. Before another rule it is an L2 penalty.
struct WeightDecay : Optimiser {
    explicit WeightDecay(double lambda = 5e-4);
};

/// g + lambda sign(x). Before another rule it is an L1 penalty.
struct SignDecay : Optimiser {
    explicit SignDecay(double lambda = 1e-3);
};

/// g, with each element clamped to [-delta, delta].
struct ClipGrad : Optimiser {
    explicit ClipGrad(double delta = 10);
};

/// g, scaled down if its norm is above omega. As in Flux, each array has its own norm unless `.global` is set.
struct ClipNorm : Optimiser {
    explicit ClipNorm(double omega = 10, const ClipNormOptions& options = {});
};

/// The mean of the gradients of every n updates, where one that leaves a parameter out counts as 0. In between, the
/// parameters and the rules after it stand still.
struct AccumGrad : Optimiser {
    explicit AccumGrad(Integer n);
};

/// Rules in a row: each one's change is the next one's gradient.
struct OptimiserChain : Optimiser {
    OptimiserChain(std::initializer_list<Optimiser> rules) : OptimiserChain(std::vector<Optimiser>(rules)) {}
    explicit OptimiserChain(const std::vector<Optimiser>& rules);
    /// For Flux's round brackets.
    template <class... More>
    OptimiserChain(const Optimiser& first, const Optimiser& second, const More&... more)
        : OptimiserChain(std::vector<Optimiser>{first, second, more...}) {}
};

}  // namespace fluxnn
