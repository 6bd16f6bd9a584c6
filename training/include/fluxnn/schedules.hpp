// Learning rates that change with time: `rescale(state, schedule(step))`.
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

struct ReduceOnPlateauOptions {
    double factor = 0.1;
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
    explicit ReduceOnPlateau(double eta, const ReduceOnPlateauOptions& options = {});

    /// Takes the latest score, and returns the rate from now on. NaN is never better.
    double operator()(double score);
    double operator()(const Tensor& score) { return (*this)(score.item<double>()); }

    /// The constructor call, with the rate as it is now.
    std::string describe() const;

    Buffer eta;
    Buffer best;
    Buffer waited;   ///< the scores in a row that were no better
    Buffer resting;  ///< what is left of the cooldown
    FLUXNN_LAYER(ReduceOnPlateau, eta, best, waited, resting)

private:
    ReduceOnPlateauOptions options_;
};

}  // namespace fluxnn
