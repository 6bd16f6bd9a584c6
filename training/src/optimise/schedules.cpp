#include <fluxnn/internal/layer_support.hpp>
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

}  // namespace

Schedule::Schedule(std::string description, std::function<double(Index)> function)
    : description_(std::move(description)), function_(std::move(function)) {}

Schedule::Schedule(double constant) : Schedule(text(constant), [constant](Index /*step*/) { return constant; }) {}

double Schedule::operator()(Index step) const {
    check_function("Schedule", function_);
    check_at_least(description_, "the step", step, 0);
    return function_(step);
}

std::ostream& operator<<(std::ostream& out, const Schedule& schedule) { return out << schedule.description_; }

StepDecay::StepDecay(double eta, Integer period, const StepDecayOptions& options)
    : Schedule(Call("StepDecay", eta, period.value).option("factor", options.factor, StepDecayOptions().factor),
               [=](Index step) { return eta * std::pow(options.factor, step / period.value); }) {
    check_not_negative("StepDecay", "eta", eta);
    check_at_least("StepDecay", "period", period.value, 1);
    check_positive("StepDecay", "factor", options.factor);
}

ExponentialDecay::ExponentialDecay(double eta, double factor)
    : Schedule(Call("ExponentialDecay", eta, factor), [=](Index step) { return eta * std::pow(factor, step); }) {
    check_not_negative("ExponentialDecay", "eta", eta);
    check_positive("ExponentialDecay", "factor", factor);
}

CosineDecay::CosineDecay(double eta, Integer steps, const CosineDecayOptions& options)
    : Schedule(Call("CosineDecay", eta, steps.value).option("minimum", options.minimum, 0),
               [=](Index step) { return ease(eta, options.minimum, step, steps.value); }) {
    check_not_negative("CosineDecay", "eta", eta);
    check_at_least("CosineDecay", "steps", steps.value, 1);
    check_not_negative("CosineDecay", "minimum", options.minimum);
}

Warmup::Warmup(Integer steps, const Schedule& then)
    : Schedule(Call("Warmup", steps.value, then), [=](Index step) {
          return step < steps.value ? then(0) * (step + 1) / steps.value : then(step - steps.value);
      }) {
    check_at_least("Warmup", "steps", steps.value, 0);
}

OneCycle::OneCycle(double peak, Integer steps, const OneCycleOptions& options)
    : Schedule(Call("OneCycle", peak, steps.value)
                   .option("rise", options.rise, OneCycleOptions().rise)
                   .option("start_divisor", options.start_divisor, OneCycleOptions().start_divisor)
                   .option("end_divisor", options.end_divisor, OneCycleOptions().end_divisor),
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

ReduceOnPlateau::ReduceOnPlateau(double eta, const ReduceOnPlateauOptions& options)
    : eta(full({}, eta, {.dtype = DType::float64})),
      best(full({}, options.maximise ? -HUGE_VAL : HUGE_VAL, {.dtype = DType::float64})),
      waited(zeros({}, {.dtype = DType::int64})),
      resting(zeros({}, {.dtype = DType::int64})),
      options_(options) {
    check_not_negative("ReduceOnPlateau", "eta", eta);
    check_at_least("ReduceOnPlateau", "patience", options.patience, 0);
    check_not_negative("ReduceOnPlateau", "threshold", options.threshold);
    check_at_least("ReduceOnPlateau", "cooldown", options.cooldown, 0);
    check_not_negative("ReduceOnPlateau", "minimum", options.minimum);
    if (!(options.factor > 0) || options.factor >= 1) {
        throw ArgumentError("ReduceOnPlateau", text("factor must be in (0, 1), got ", options.factor));
    }
}

double ReduceOnPlateau::operator()(double score) {
    const auto set = [](const Tensor& buffer, Scalar value) { copyto(buffer, full_like(buffer, value)); };
    const auto to_beat = best.item<double>();
    const double margin = std::isfinite(to_beat) ? options_.threshold * std::abs(to_beat) : 0;
    const bool improved = options_.maximise ? score > to_beat + margin : score < to_beat - margin;
    const auto rest = resting.item<Index>();
    const Index bad_scores = improved || rest > 0 ? 0 : waited.item<Index>() + 1;
    const bool falls = bad_scores > options_.patience;
    set(best, improved ? score : to_beat);
    set(waited, falls ? 0 : bad_scores);
    set(resting, falls ? options_.cooldown : rest > 0 ? rest - 1 : 0);
    if (const auto rate = eta.item<double>(); falls && rate > options_.minimum) {
        set(eta, std::max(rate * options_.factor, options_.minimum));
    }
    return eta.item<double>();
}

std::string ReduceOnPlateau::describe() const {
    const ReduceOnPlateauOptions usual;
    return Call("ReduceOnPlateau", eta.item<double>())
        .option("factor", options_.factor, usual.factor)
        .option("patience", options_.patience, usual.patience)
        .option("threshold", options_.threshold, usual.threshold)
        .option("cooldown", options_.cooldown, usual.cooldown)
        .option("minimum", options_.minimum, usual.minimum)
        .option("maximise", options_.maximise, usual.maximise);
}

}  // namespace fluxnn
