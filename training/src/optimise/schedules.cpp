#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/real_checks.hpp>
#include <fluxnn/schedules.hpp>

#include <cmath>
#include <numbers>

namespace fluxnn {

using namespace detail;

namespace {

/// Half a cosine between two points. Where they coincide in time, the second wins.
double ease(double from, double to, double elapsed, double duration) {
    return elapsed >= duration ? to : to + (from - to) * (1 + std::cos(std::numbers::pi * elapsed / duration)) / 2;
}

struct Option {
    const char* name;
    double value;
    double usual;
};

/// ", {.name = value}", with the options that are not at their defaults.
std::string shown(std::initializer_list<Option> options) {
    std::string list;
    for (const auto& [name, value, usual] : options) {
        list += value != usual ? text(list.empty() ? ", {." : ", .", name, " = ", value) : "";
    }
    return list.empty() ? list : list + '}';
}

}  // namespace

Schedule::Schedule(std::string description, std::function<double(Index)> function)
    : description_(std::move(description)), function_(std::move(function)) {}

Schedule::Schedule(double constant) : Schedule(text(constant), [constant](Index /*step*/) { return constant; }) {}

double Schedule::operator()(Index step) const {
    if (!function_) {
        throw ArgumentError("Schedule", "the function is empty");
    }
    check_at_least(description_, "the step", step, 0);
    return function_(step);
}

std::ostream& operator<<(std::ostream& out, const Schedule& schedule) { return out << schedule.description_; }

StepDecay::StepDecay(double eta, Integer period, const StepDecayOptions& options)
    : Schedule(text("StepDecay(", eta, ", ", period.value,
                    shown({{"factor", options.factor, StepDecayOptions().factor}}), ")"),
               [=](Index step) { return eta * std::pow(options.factor, step / period.value); }) {
    check_not_negative("StepDecay", "eta", eta);
    check_at_least("StepDecay", "period", period.value, 1);
    check_positive("StepDecay", "factor", options.factor);
}

ExponentialDecay::ExponentialDecay(double eta, double factor)
    : Schedule(text("ExponentialDecay(", eta, ", ", factor, ")"),
               [=](Index step) { return eta * std::pow(factor, step); }) {
    check_not_negative("ExponentialDecay", "eta", eta);
    check_positive("ExponentialDecay", "factor", factor);
}

CosineDecay::CosineDecay(double eta, Integer steps, const CosineDecayOptions& options)
    : Schedule(text("CosineDecay(", eta, ", ", steps.value, shown({{"minimum", options.minimum, 0}}), ")"),
               [=](Index step) { return ease(eta, options.minimum, step, steps.value); }) {
    check_not_negative("CosineDecay", "eta", eta);
    check_at_least("CosineDecay", "steps", steps.value, 1);
    check_not_negative("CosineDecay", "minimum", options.minimum);
}

Warmup::Warmup(Integer steps, const Schedule& then)
    : Schedule(text("Warmup(", steps.value, ", ", then, ")"), [=](Index step) {
          return step < steps.value ? then(0) * (step + 1) / steps.value : then(step - steps.value);
      }) {
    check_at_least("Warmup", "steps", steps.value, 0);
}

OneCycle::OneCycle(double peak, Integer steps, const OneCycleOptions& options)
    : Schedule(text("OneCycle(", peak, ", ", steps.value,
                    shown({{"rise", options.rise, OneCycleOptions().rise},
                           {"start_divisor", options.start_divisor, OneCycleOptions().start_divisor},
                           {"end_divisor", options.end_divisor, OneCycleOptions().end_divisor}}),
                    ")"),
               [=](Index step) {
                   const double first = peak / options.start_divisor;
                   const double top = options.rise * steps.value - 1;
                   return step <= top ? ease(first, peak, step, top)
                                      : ease(peak, first / options.end_divisor, step - top, steps.value - 1 - top);
               }) {
    check_not_negative("OneCycle", "peak", peak);
    check_at_least("OneCycle", "steps", steps.value, 1);
    check_positive("OneCycle", "start_divisor", options.start_divisor);
    check_positive("OneCycle", "end_divisor", options.end_divisor);
    if (!(options.rise >= 0) || options.rise >= 1) {
        throw ArgumentError("OneCycle", text("rise must be in [0, 1), got ", options.rise));
    }
}

}  // namespace fluxnn
