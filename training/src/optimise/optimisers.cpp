// The built-in rules' arguments and state. Their arithmetic is in backends/general/update_rules-inl.hpp.
#include <fluxnn/internal/layer_support.hpp>
#include <fluxnn/internal/recipe.hpp>

#include <cmath>

namespace fluxnn {

using namespace detail;

void detail::check_number(std::string_view caller, std::string_view name, double value) {
    const bool is_decay = name == "rho" || name == "beta1" || name == "beta2";
    const bool is_limit = name == "delta" || name == "omega";
    if (is_decay ? value >= 0 && value < 1 : is_limit ? value > 0 : value >= 0 && std::isfinite(value)) {
        return;
    }
    const char* range = is_decay ? "in [0, 1)" : is_limit ? "above 0" : "finite and at least 0";
    throw ArgumentError(caller, text(name, " must be ", range, ", got ", value));
}

namespace {

constexpr NumberField lambda_field{"lambda", &UpdateNumbers::lambda};

/// Checks a built-in rule's arguments, and collects its stage and its constructor call.
class Builder {
public:
    using Pair = std::array<double, 2>;

    Builder(const char* name, UpdateRule rule, std::vector<Moment> moments = {})
        : stage_{.name = name, .rule = rule, .moments = std::move(moments)}, call_(name) {}

    Builder& argument(NumberField field, double value) {
        call_.argument(value);
        return number(field, value);
    }
    Builder& eta(double value) { return argument({"eta", &UpdateNumbers::eta}, value); }
    Builder& rho(double value) { return option({"rho", &UpdateNumbers::rho}, value, MomentumOptions().rho); }
    Builder& eps(double value, double usual = AdamOptions().eps) {
        return option({"eps", &UpdateNumbers::eps}, value, usual);
    }
    Builder& beta(Pair value, Pair usual = AdamOptions().beta) {
        show_pair("beta", value, usual);
        return number({"beta1", &UpdateNumbers::beta1}, value[0]).number({"beta2", &UpdateNumbers::beta2}, value[1]);
    }
    Builder& option(NumberField field, double value, double usual) {
        return show(field.name, value, usual).number(field, value);
    }
    Builder& counts_steps() { return number({"steps", &UpdateNumbers::steps}, 0); }
    Builder& notes_use() { return number({"used", &UpdateNumbers::used}, 0); }
    Builder& fixed(double UpdateNumbers::*member, double value) {
        stage_.numbers.*member = value;
        return *this;
    }
    template <class T>
    Builder& show(std::string_view name, const T& value, const std::type_identity_t<T>& usual) {
        call_.option(name, value, usual);
        return *this;
    }
    Builder& show_pair(std::string_view name, Pair value, Pair usual) {
        return show<std::string>(name, value == usual ? "" : text('{', value[0], ", ", value[1], '}'), "");
    }

    operator Recipe() const { return {call_, {stage_}}; }

private:
    Builder& number(NumberField field, double value) {
        check_number(stage_.name, field.name, value);
        stage_.fields.push_back(field);
        return fixed(field.member, value);
    }

    Stage stage_;
    Call call_;
};

template <class Options>
Recipe adam_like(const char* name, UpdateRule rule, std::vector<Moment> moments, double eta, const Options& options) {
    Builder builder(name, rule, std::move(moments));
    builder.eta(eta).beta(options.beta, Options().beta).eps(options.eps, Options().eps);
    return rule == UpdateRule::amsgrad ? builder : builder.counts_steps();
}

Recipe rprop(double eta, const RpropOptions& options) {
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
    Builder builder("Rprop", UpdateRule::rprop, {{"sign"}, {"gain", 1}});
    builder.fixed(&UpdateNumbers::shrink, shrink).fixed(&UpdateNumbers::grow, grow);
    builder.fixed(&UpdateNumbers::least_step, least).fixed(&UpdateNumbers::most_step, most);
    builder.eta(eta).show_pair("ell", options.ell, RpropOptions().ell);
    return builder.show_pair("gamma", options.gamma, RpropOptions().gamma);
}

Recipe rmsprop(double eta, const RMSPropOptions& options) {
    Builder builder = options.centred ? Builder("RMSProp", UpdateRule::centred_rmsprop, {{"mean_square"}, {"mean"}})
                                      : Builder("RMSProp", UpdateRule::rmsprop, {{"mean_square"}});
    return builder.eta(eta).rho(options.rho).eps(options.eps).show("centred", options.centred, false);
}

Recipe adamw(double eta, const AdamWOptions& options) {
    Builder builder("AdamW", UpdateRule::adam, {{"mean"}, {"mean_square"}});
    builder.eta(eta).beta(options.beta).option(lambda_field, options.lambda, 0).eps(options.eps).counts_steps();
    return builder.fixed(&UpdateNumbers::coupled, options.couple ? 1 : 0).show("couple", options.couple, true);
}

Recipe clip_norm(double omega, const ClipNormOptions& options) {
    if (!(options.p >= 1)) {
        throw ArgumentError("ClipNorm", text("p must be at least 1, got ", options.p));
    }
    Builder builder("ClipNorm", options.global ? UpdateRule::clip_global_norm : UpdateRule::clip_norm);
    builder.argument({"omega", &UpdateNumbers::omega}, omega);
    builder.fixed(&UpdateNumbers::p, options.p).fixed(&UpdateNumbers::checks, options.check_finite ? 1 : 0);
    builder.show("p", options.p, 2).show("global", options.global, false);
    return builder.show("check_finite", options.check_finite, true);
}

Recipe accum_grad(Index n) {
    check_at_least("AccumGrad", "n", n, 1);
    Builder builder("AccumGrad", UpdateRule::accum_grad, {{"mean"}});
    Recipe recipe = builder.counts_steps().notes_use().fixed(&UpdateNumbers::period, static_cast<double>(n));
    recipe.description = text("AccumGrad(", n, ")");
    return recipe;
}

Recipe chained(const std::vector<Optimiser>& rules) {
    if (rules.empty()) {
        throw ArgumentError("OptimiserChain", "expected at least one rule");
    }
    if (rules.size() == 1 && rules[0].recipe().is_chain) {
        return rules[0].recipe();
    }
    Recipe chain{"OptimiserChain{", {}, true, rules[0].recipe().exchange};
    for (const Optimiser& rule : rules) {
        const Recipe& link = rule.recipe();
        if (link.exchange && !chain.stages.empty()) {
            throw ArgumentError("OptimiserChain", text(rule, " must come first, or go around the whole chain"));
        }
        chain.description += (chain.stages.empty() ? "" : ", ") + link.description;
        chain.stages.insert(chain.stages.end(), link.stages.begin(), link.stages.end());
    }
    chain.description += '}';
    return chain;
}

Recipe custom(ErasedRule rule) {
    const std::string description = rule.description;
    return {description, {{.name = description.substr(0, description.find_first_of("({")), .custom = std::move(rule)}}};
}

}  // namespace

Optimiser::Optimiser(Recipe recipe) : recipe_(std::make_shared<const Recipe>(std::move(recipe))) {}
Optimiser::Optimiser(ErasedRule rule) : Optimiser(custom(std::move(rule))) {}

std::ostream& operator<<(std::ostream& out, const Optimiser& rule) { return out << rule.recipe().description; }

Descent::Descent(double eta) : Optimiser(Builder("Descent", UpdateRule::descent).eta(eta)) {}

Momentum::Momentum(double eta, const MomentumOptions& options)
    : Optimiser(Builder("Momentum", UpdateRule::momentum, {{"velocity"}}).eta(eta).rho(options.rho)) {}

Nesterov::Nesterov(double eta, const MomentumOptions& options)
    : Optimiser(Builder("Nesterov", UpdateRule::nesterov, {{"velocity"}}).eta(eta).rho(options.rho)) {}

RMSProp::RMSProp(double eta, const RMSPropOptions& options) : Optimiser(rmsprop(eta, options)) {}

Adam::Adam(double eta, const AdamOptions& options)
    : Optimiser(adam_like("Adam", UpdateRule::adam, {{"mean"}, {"mean_square"}}, eta, options)) {}

AdamW::AdamW(double eta, const AdamWOptions& options) : Optimiser(adamw(eta, options)) {}

RAdam::RAdam(double eta, const AdamOptions& options)
    : Optimiser(adam_like("RAdam", UpdateRule::radam, {{"mean"}, {"mean_square"}}, eta, options)) {}

AdaMax::AdaMax(double eta, const AdamOptions& options)
    : Optimiser(adam_like("AdaMax", UpdateRule::adamax, {{"mean"}, {"maximum"}}, eta, options)) {}

NAdam::NAdam(double eta, const AdamOptions& options)
    : Optimiser(adam_like("NAdam", UpdateRule::nadam, {{"mean"}, {"mean_square"}}, eta, options)) {}

OAdam::OAdam(double eta, const OAdamOptions& options)
    : Optimiser(adam_like("OAdam", UpdateRule::oadam, {{"mean"}, {"mean_square"}, {"last_change"}}, eta, options)) {}

AdaBelief::AdaBelief(double eta, const AdaBeliefOptions& options)
    : Optimiser(adam_like("AdaBelief", UpdateRule::adabelief, {{"mean"}, {"variance"}}, eta, options)) {}

AMSGrad::AMSGrad(double eta, const AdamOptions& options)
    : Optimiser(adam_like("AMSGrad", UpdateRule::amsgrad,
                          {{"mean", options.eps}, {"mean_square", options.eps}, {"max_mean_square", options.eps}}, eta,
                          options)) {}

AdaGrad::AdaGrad(double eta, const AdaGradOptions& options)
    : Optimiser(Builder("AdaGrad", UpdateRule::adagrad, {{"sum_square", options.eps}}).eta(eta).eps(options.eps)) {}

AdaDelta::AdaDelta(const AdaDeltaOptions& options)
    : Optimiser(Builder("AdaDelta", UpdateRule::adadelta, {{"mean_square"}, {"mean_square_change"}})
                    .rho(options.rho)
                    .eps(options.eps)) {}

Lion::Lion(double eta, const LionOptions& options)
    : Optimiser(Builder("Lion", UpdateRule::lion, {{"mean"}}).eta(eta).beta(options.beta)) {}

Rprop::Rprop(double eta, const RpropOptions& options) : Optimiser(rprop(eta, options)) {}

SignDecay::SignDecay(double lambda)
    : Optimiser(Builder("SignDecay", UpdateRule::sign_decay).argument(lambda_field, lambda)) {}

WeightDecay::WeightDecay(double lambda)
    : Optimiser(Builder("WeightDecay", UpdateRule::weight_decay).argument(lambda_field, lambda)) {}

ClipGrad::ClipGrad(double delta)
    : Optimiser(Builder("ClipGrad", UpdateRule::clip_grad).argument({"delta", &UpdateNumbers::delta}, delta)) {}

ClipNorm::ClipNorm(double omega, const ClipNormOptions& options) : Optimiser(clip_norm(omega, options)) {}

AccumGrad::AccumGrad(Integer n) : Optimiser(accum_grad(n.value)) {}

OptimiserChain::OptimiserChain(const std::vector<Optimiser>& rules) : Optimiser(chained(rules)) {}

}  // namespace fluxnn
