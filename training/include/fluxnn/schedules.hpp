// Learning rates that change with time: `adjust(state, schedule(step))`.
#pragma once

#include <fluxnn/dtype.hpp>

#include <functional>
#include <string>

namespace fluxnn {

/// A pure function from a step, counted from 0, to a number. A step may be a batch or an epoch.
class Schedule {
public:
    /// The same number at every step.
    Schedule(double constant);
    template <class F>
        requires(!std::derived_from<F, Schedule> && std::is_invocable_r_v<double, const F&, std::int64_t>)
    Schedule(F function) : Schedule("<function>", std::move(function)) {}

    double operator()(std::int64_t step) const;

    /// Prints the constructor call.
    friend std::ostream& operator<<(std::ostream& out, const Schedule& schedule);

protected:
    Schedule(std::string description, std::function<double(std::int64_t)> function);

private:
    std::string description_;
    std::function<double(std::int64_t)> function_;
};

struct StepDecayOptions {
    double factor = 0.1;
};

struct CosineDecayOptions {
    double minimum = 0;
};

struct OneCycleOptions {
    double rise = 0.3;          ///< the fraction of the steps before the peak
    double start_divisor = 25;  ///< the first rate is the peak over this
    double end_divisor = 1e4;   ///< the last rate is the first over this
};

/// eta, multiplied by the factor after every `period` steps. PyTorch's StepLR.
struct StepDecay : Schedule {
    StepDecay(double eta, Integer period, const StepDecayOptions& options = {});
};

/// eta factor^step. PyTorch's ExponentialLR.
struct ExponentialDecay : Schedule {
    ExponentialDecay(double eta, double factor);
};

/// Half a cosine from eta down to the minimum, which it reaches at `steps` and keeps. PyTorch's CosineAnnealingLR.
struct CosineDecay : Schedule {
    CosineDecay(double eta, Integer steps, const CosineDecayOptions& options = {});
};

/// `steps` equal steps up to the first value of `then`, which starts after them.
struct Warmup : Schedule {
    Warmup(Integer steps, const Schedule& then);
};

/// Up to `peak` and down again over `steps`, along half cosines; then it stays. The rate of PyTorch's OneCycleLR.
struct OneCycle : Schedule {
    OneCycle(double peak, Integer steps, const OneCycleOptions& options = {});
};

}  // namespace fluxnn
