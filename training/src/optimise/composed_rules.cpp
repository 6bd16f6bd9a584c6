// The built-in rules that have no kernel of their own. A plan fuses their ops.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>

#include <cfloat>
#include <cmath>

#include "optimise/builder.hpp"

namespace fluxnn {

using namespace detail;

namespace {

using N = UpdateNumbers;

/// One parameter's numbers and moments, for one update.
class Terms {
public:
    Terms(RuleArrays& moments, const UpdateItem& item)
        : moments_(moments), exact_(item.numbers), rounded_(cast(exact_, item.parameter.dtype())) {}

    /// In the parameter's type.
    Tensor operator[](double N::*number) const { return number_view(rounded_, number); }
    /// In float64, for what float32 would round away, such as 1 - 0.999.
    Tensor exact(double N::*number) const { return number_view(exact_, number); }
    Tensor rounded(const Tensor& number) const { return cast(number, rounded_.dtype()); }

    /// Never 0, so that a gradient of 0 gives a change of 0 and not NaN.
    Tensor eps() const { return maximum((*this)[&N::eps], least_normal()); }

    /// Moves a running mean towards `value`, and returns it.
    Tensor blend(const char* name, double N::*keep, const Tensor& value) const {
        Tensor& mean = moments_.at(name);
        mean = (*this)[keep] * mean + rounded(1 - exact(keep)) * value;
        // Without gradients it would decay into the denormal numbers, which are slow, and stay there.
        mean = where(abs(mean) < least_normal(), 0, mean);
        return mean;
    }

    /// What Adam divides by: the root of a mean square, once its bias is corrected.
    Tensor spread(const Tensor& mean_square) const { return sqrt(mean_square * (*this)[&N::correction]) + eps(); }

private:
    double least_normal() const { return rounded_.dtype() == DType::float32 ? FLT_MIN : DBL_MIN; }

    RuleArrays& moments_;
    Tensor exact_;
    Tensor rounded_;
};

/// Dozat (2016), with a constant momentum.
Tensor nadam(RuleArrays& moments, const UpdateItem& item) {
    const Terms n(moments, item);
    const Tensor mean = n.blend("mean", &N::beta1, item.gradient);
    const Tensor mean_square = n.blend("mean_square", &N::beta2, square(item.gradient));
    const Tensor beta1 = n.exact(&N::beta1);
    const Tensor rate_of_mean = n.rounded(n.exact(&N::eta) * beta1 / (1 - pow(beta1, n.exact(&N::steps) + 1)));
    const Tensor rate_of_gradient = n.rounded(n.exact(&N::rate) * (1 - beta1));
    return (rate_of_mean * mean + rate_of_gradient * item.gradient) / n.spread(n[&N::beta2] * mean_square);
}

/// Reddi et al. (2018), algorithm 2.
Tensor amsgrad(RuleArrays& moments, const UpdateItem& item) {
    const Terms n(moments, item);
    const Tensor mean = n.blend("mean", &N::beta1, item.gradient);
    Tensor& largest = moments.at("max_mean_square");
    largest = maximum(largest, n.blend("mean_square", &N::beta2, square(item.gradient)));
    return n[&N::eta] * mean / (sqrt(largest) + n.eps());
}

/// Daskalakis et al. (2018), algorithm 1.
Tensor oadam(RuleArrays& moments, const UpdateItem& item) {
    const Terms n(moments, item);
    const Tensor mean = n.blend("mean", &N::beta1, item.gradient);
    const Tensor mean_square = n.blend("mean_square", &N::beta2, square(item.gradient));
    const Tensor adams_change = n[&N::rate] * mean / n.spread(mean_square);
    return 2 * adams_change - std::exchange(moments.at("last_change"), adams_change);
}

/// Zhuang et al. (2020), algorithm 2.
Tensor adabelief(RuleArrays& moments, const UpdateItem& item) {
    const Terms n(moments, item);
    const Tensor mean = n.blend("mean", &N::beta1, item.gradient);
    const Tensor variance = n.blend("variance", &N::beta2, square(item.gradient - mean)) + n[&N::eps];
    moments.at("variance") = variance;
    return n[&N::rate] * mean / n.spread(variance);
}

/// Riedmiller and Braun (1993), without taking steps back. A step's size is kept as a multiple of eta, so that `adjust`
/// and schedules act on it.
Tensor rprop(const RpropOptions& options, RuleArrays& moments, const UpdateItem& item) {
    const Tensor eta = Terms(moments, item)[&N::eta];
    const Tensor unit = where(eta > 0, eta, 1);
    Tensor& gain = moments.at("gain");
    Tensor& direction = moments.at("sign");
    const Tensor agreement = direction * item.gradient;
    const Tensor grown = minimum(options.ell[1] * gain, options.gamma[1] / unit);
    const Tensor shrunk = maximum(options.ell[0] * gain, options.gamma[0] / unit);
    const Tensor turned = agreement < 0;
    gain = where(agreement > 0, grown, where(turned, shrunk, gain));
    direction = where(turned, 0, sign(item.gradient));
    return eta * gain * direction;
}

Tensor sign_decay(RuleArrays& moments, const UpdateItem& item) {
    return item.gradient + Terms(moments, item)[&N::lambda] * sign(item.parameter);
}

template <class Options>
Builder adam_like(const char* name, ComposedRule rule, std::vector<Moment> moments, double eta,
                  const Options& options) {
    Builder builder(name, std::move(rule), std::move(moments));
    builder.eta(eta).beta(options.beta, Options().beta).eps(options.eps, Options().eps);
    return builder;
}

Recipe amsgrad_recipe(double eta, const AdamOptions& options) {
    const double start = options.eps;
    return adam_like("AMSGrad", amsgrad, {{"mean", start}, {"mean_square", start}, {"max_mean_square", start}}, eta,
                     options)
        .recipe();
}

Recipe rprop_recipe(double eta, const RpropOptions& options) {
    const auto [shrink, grow] = options.ell;
    if (const bool valid = shrink > 0 && shrink < 1 && grow > 1 && std::isfinite(grow); !valid) {
        throw ArgumentError(
            "Rprop", text("ell must be a factor in (0, 1) and a finite one above 1, got ", shrink, " and ", grow));
    }
    const auto [least, most] = options.gamma;
    if (const bool valid = least >= 0 && least <= most && std::isfinite(most); !valid) {
        throw ArgumentError(
            "Rprop", text("gamma must be two finite sizes from 0 up, the smaller first, got ", least, " and ", most));
    }
    const auto rule = [options](RuleArrays& moments, const UpdateItem& item) { return rprop(options, moments, item); };
    Builder builder("Rprop", rule, {{"sign"}, {"gain", 1}});
    builder.eta(eta).show_pair("ell", options.ell, RpropOptions().ell);
    return builder.show_pair("gamma", options.gamma, RpropOptions().gamma).recipe();
}

}  // namespace

NAdam::NAdam(double eta, const AdamOptions& options)
    : Optimiser(adam_like("NAdam", nadam, {{"mean"}, {"mean_square"}}, eta, options).counts_steps().recipe()) {}

AMSGrad::AMSGrad(double eta, const AdamOptions& options) : Optimiser(amsgrad_recipe(eta, options)) {}

OAdam::OAdam(double eta, const OAdamOptions& options)
    : Optimiser(adam_like("OAdam", oadam, {{"mean"}, {"mean_square"}, {"last_change"}}, eta, options)
                    .counts_steps()
                    .recipe()) {}

AdaBelief::AdaBelief(double eta, const AdaBeliefOptions& options)
    : Optimiser(adam_like("AdaBelief", adabelief, {{"mean"}, {"variance"}}, eta, options).counts_steps().recipe()) {}

Rprop::Rprop(double eta, const RpropOptions& options) : Optimiser(rprop_recipe(eta, options)) {}

SignDecay::SignDecay(double lambda)
    : Optimiser(Builder("SignDecay", sign_decay).argument(lambda_field, lambda).recipe()) {}

}  // namespace fluxnn
