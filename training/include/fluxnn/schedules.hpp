/// \file
/// Learning rates that change with time: `rescale(state, schedule(step))`.
#pragma once

#include <fluxnn/walk.hpp>

#include <functional>
#include <string>

namespace fluxnn {

/// A pure function from a step, counted from 0, to a number. A step may be a batch or an epoch.
class Schedule {
public:
    /// The same number at every step.
    Schedule(double constant);
    /// Any function from a step, counted from 0, to a number.
    template <class F>
        requires(!std::derived_from<F, Schedule> && std::is_invocable_r_v<double, const F&, std::int64_t>)
    Schedule(F function) : Schedule("<function>", std::move(function)) {}

    /// The value at a step, counted from 0. A negative step is an ArgumentError.
    double operator()(std::int64_t step) const;

    /// Prints the schedule as its constructor call.
    friend std::ostream& operator<<(std::ostream& out, const Schedule& schedule);

protected:
    /// For a derived schedule: its function, and the constructor call as which it prints.
    Schedule(std::string description, std::function<double(std::int64_t)> function);

private:
    std::string description_;
    std::function<double(std::int64_t)> function_;
};

/// How far StepDecay falls at a time.
struct StepDecayOptions {
    double factor = 0.1;  ///< multiplies the rate after every period. It must be positive
};

/// Where CosineDecay ends.
struct CosineDecayOptions {
    double minimum = 0;  ///< the rate from step `steps` on
};

/// Where OneCycle starts, peaks and ends.
struct OneCycleOptions {
    double rise = 0.3;          ///< the fraction of the steps before the peak
    double start_divisor = 25;  ///< the first rate is the peak divided by this
    double end_divisor = 1e4;   ///< the last rate is the first divided by this
};

/// eta, multiplied by the factor after every `period` steps. PyTorch's StepLR.
struct StepDecay : Schedule {
    /// Starts at `eta`, and is multiplied by the factor after every `period` steps.
    StepDecay(double eta, Integer period, const StepDecayOptions& options = {});
};

/// eta factor^step. PyTorch's ExponentialLR.
struct ExponentialDecay : Schedule {
    /// Starts at `eta`, and is multiplied by `factor`, which must be positive, at every step.
    ExponentialDecay(double eta, double factor);
};

/// Half a cosine from eta down to the minimum, which it reaches at `steps` and keeps. PyTorch's CosineAnnealingLR.
struct CosineDecay : Schedule {
    /// Falls along half a cosine from `eta` to the minimum, which it reaches at `steps` and keeps.
    CosineDecay(double eta, Integer steps, const CosineDecayOptions& options = {});
};

/// `steps` equal steps up to the first value of `then`, which starts after them.
struct Warmup : Schedule {
    /// Rises in `steps` equal steps to `then(0)`, and then follows `then` from its own step 0.
    Warmup(Integer steps, const Schedule& then);
};

/// Up to `peak` and down again over `steps`, along half cosines; then it stays. The rate of PyTorch's OneCycleLR.
struct OneCycle : Schedule {
    /// Rises to `peak` and falls again along half cosines, over `steps` in all.
    OneCycle(double peak, Integer steps, const OneCycleOptions& options = {});
};

/// When ReduceOnPlateau lowers the rate, and how far.
struct ReduceOnPlateauOptions {
    double factor = 0.1;         ///< multiplies the rate when it falls; in (0, 1)
    std::int64_t patience = 10;  ///< how many scores in a row may be no better before the rate falls
    double threshold = 1e-4;     ///< a score counts as better if it beats the best by this fraction of it
    std::int64_t cooldown = 0;   ///< how many scores after a fall do not count against the patience
    double minimum = 0;          ///< the lowest rate
    bool maximise = false;       ///< higher scores are better, as for an accuracy
};

/// A learning rate that starts at eta, and falls whenever a score has stopped getting better. PyTorch's
/// ReduceLROnPlateau. Like a layer, it keeps its state in buffers, which copies share and a checkpoint holds.
///
///     ReduceOnPlateau plateau(1e-3, {.patience = 3});
///     rescale(state, plateau(validation_loss));  // after each epoch
///     save("run.safetensors", std::tie(model, plateau), state);
class ReduceOnPlateau {
public:
    /// Starts at the learning rate `eta`, with no score so far.
    explicit ReduceOnPlateau(double eta, const ReduceOnPlateauOptions& options = {});

    /// Takes the latest score, and returns the rate from now on. NaN is never better.
    double operator()(double score);
    /// Takes the latest score as a tensor of one element, and returns the rate from now on. NaN is never better.
    double operator()(const Tensor& score) { return (*this)(score.item<double>()); }

    /// The constructor call, with the rate as it is now.
    std::string describe() const;

    Buffer eta;      ///< the present learning rate, as one float64
    Buffer best;     ///< the best score so far, as one float64. It starts as an infinity that any score beats
    Buffer waited;   ///< how many scores in a row were no better, as one int64
    Buffer resting;  ///< how many scores of the cooldown are left, as one int64
    FLUXNN_LAYER(ReduceOnPlateau, eta, best, waited, resting)

private:
    ReduceOnPlateauOptions options_;
};

}  // namespace fluxnn
