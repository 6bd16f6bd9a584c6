#pragma once

#include <fluxnn/internal/recipe.hpp>
#include <fluxnn/internal/text.hpp>

namespace fluxnn::detail {

inline constexpr NumberField lambda_field{"lambda", &UpdateNumbers::lambda};

/// Checks a built-in rule's arguments, and collects its stage and its constructor call.
class Builder {
public:
    using Pair = std::array<double, 2>;

    Builder(const char* name, UpdateRule rule, std::vector<Moment> moments = {})
        : stage_{.name = name, .rule = rule, .moments = std::move(moments)} {}
    Builder(const char* name, ComposedRule rule, std::vector<Moment> moments = {})
        : stage_{.name = name, .moments = std::move(moments), .composed = std::move(rule)} {}

    Builder& argument(NumberField field, double value) {
        arguments_ = text(value);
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
        return show(value != usual, text(field.name, " = ", value)).number(field, value);
    }
    Builder& counts_steps() { return number({"steps", &UpdateNumbers::steps}, 0); }
    Builder& notes_use() { return number({"used", &UpdateNumbers::used}, 0); }
    Builder& fixed(double UpdateNumbers::*member, double value) {
        stage_.numbers.*member = value;
        return *this;
    }
    Builder& show(bool unusual, const std::string& option) {
        options_ += unusual ? (options_.empty() ? "." : ", .") + option : "";
        return *this;
    }
    Builder& show_pair(std::string_view name, Pair value, Pair usual) {
        return show(value != usual, text(name, " = {", value[0], ", ", value[1], "}"));
    }

    Recipe recipe() const {
        const std::string options = options_.empty() ? "" : (arguments_.empty() ? "{" : ", {") + options_ + "}";
        return {text(stage_.name, "(", arguments_, options, ")"), {stage_}};
    }

private:
    Builder& number(NumberField field, double value) {
        check_number(stage_.name, field.name, value);
        stage_.fields.push_back(field);
        return fixed(field.member, value);
    }

    Stage stage_;
    std::string arguments_;
    std::string options_;
};

}  // namespace fluxnn::detail
