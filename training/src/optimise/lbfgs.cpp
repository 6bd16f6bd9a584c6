#include <fluxnn/arithmetic.hpp>
#include <fluxnn/destructure.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/lbfgs.hpp>
#include <fluxnn/reductions.hpp>

#include <cmath>
#include <deque>
#include <optional>

namespace fluxnn::detail {
namespace {

/// A function at some distance along a line.
struct LinePoint {
    double step = 0;
    double value = 0;
    double derivative = 0;  ///< along the line
    Tensor position{};
    Tensor gradient{};
};

constexpr double enough_decrease = 1e-4;
constexpr double enough_flattening = 0.9;
constexpr int most_evaluations = 25;

/// The minimum of the cubic that fits two points and their derivatives, within two limits, or else their middle.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double limit, double other_limit) {
    const double bend = a.derivative + b.derivative - 3 * (a.value - b.value) / (a.step - b.step);
    const double root = std::copysign(std::sqrt(bend * bend - a.derivative * b.derivative), b.step - a.step);
    const double step =
        b.step - (b.step - a.step) * (b.derivative + root - bend) / (b.derivative - a.derivative + 2 * root);
    return std::isnan(step) ? (limit + other_limit) / 2
                            : std::clamp(step, std::min(limit, other_limit), std::max(limit, other_limit));
}

/// Finds a point that meets the strong Wolfe conditions, by algorithms 3.5 and 3.6 of Nocedal and Wright (2006).
/// `start` has step 0 and a negative derivative. Failing that, it gives the lowest point with enough decrease, which
/// may be `start`. A point whose value or derivative is not finite counts as too far.
LinePoint search_line(const LinePoint& start, double first_step, FunctionRef<LinePoint(double)> evaluate) {
    LinePoint low = start;
    std::optional<LinePoint> high;  // once there is one, a point that will do lies between the two
    double step = first_step;
    for (int i = 0; i < most_evaluations; ++i) {
        LinePoint trial = evaluate(step);
        const LinePoint before = low;
        if (!std::isfinite(trial.value) || !std::isfinite(trial.derivative) || trial.value >= low.value ||
            trial.value > start.value + enough_decrease * step * start.derivative) {
            high = trial;
        } else if (std::abs(trial.derivative) <= -enough_flattening * start.derivative) {
            return trial;
        } else {
            if (trial.derivative * (step - low.step) >= 0) {
                high = low;
            }
            low = trial;
        }
        if (high) {
            const double margin = (high->step - low.step) / 10;  // so that the interval always shrinks
            step = cubic_minimum(low, *high, low.step + margin, high->step - margin);
        } else {
            step = cubic_minimum(before, low, step + (step - before.step) / 100, 10 * step);
        }
    }
    return low;
}

Tensor dot(const Tensor& a, const Tensor& b) { return sum(a * b); }
double largest_size(const Tensor& x) { return max(abs(x)).item<double>(); }

/// The latest steps and what each did to the gradient, which stand for the inverse of the Hessian.
class Curvature {
public:
    explicit Curvature(Index capacity) : capacity_(capacity) {}

    bool empty() const { return pairs_.empty(); }
    void clear() { pairs_.clear(); }

    /// A pair without positive curvature is left out, so that every direction leads downhill.
    void add(const Tensor& step, const Tensor& turn) {
        const auto product = dot(step, turn).item<double>();
        const double scale = product / dot(turn, turn).item<double>();
        if (scale > 0 && std::isfinite(scale)) {
            if (std::ssize(pairs_) == capacity_) {
                pairs_.pop_front();
            }
            pairs_.push_back({step, turn, product, scale});
        }
    }

    /// Algorithm 7.4 of Nocedal and Wright (2006). It never waits for the device.
    Tensor direction(const Tensor& gradient) const {
        Tensor result = -gradient;
        std::vector<Tensor> shares(pairs_.size());
        for (std::size_t i = pairs_.size(); i-- > 0;) {
            shares[i] = dot(pairs_[i].step, result) / pairs_[i].product;
            result = result - shares[i] * pairs_[i].turn;
        }
        result = empty() ? result : pairs_.back().scale * result;
        for (std::size_t i = 0; i < pairs_.size(); ++i) {
            result = result + (shares[i] - dot(pairs_[i].turn, result) / pairs_[i].product) * pairs_[i].step;
        }
        return result;
    }

private:
    struct Pair {
        Tensor step;
        Tensor turn;
        double product;
        double scale;
    };

    Index capacity_;
    std::deque<Pair> pairs_;
};

class Minimiser {
public:
    Minimiser(const CopyableModel& model, const std::function<Tensor()>& loss, const LBFGSOptions& options)
        : model_(model), loss_(loss), options_(options), curvature_(options.history) {
        targets_.add(model);
        try {
            (void)setup(Descent(), ModelRef(model));  // it refuses parameters that cannot be written, or that overlap
        } catch (Error& error) {
            error.locate("lbfgs:");
            throw;
        }
        here_.position = joined("lbfgs", targets_.tensors);
        if (!has_data(here_.position)) {
            throw ArgumentError("lbfgs", "the model has no parameters with values");
        }
    }

    LBFGSSummary run() {
        go_to(evaluate(here_.position));
        first_loss_ = here_.value;
        if (!std::isfinite(summary_.loss) || !std::isfinite(summary_.gradient)) {
            throw ArgumentError("lbfgs", text("the ", std::isfinite(summary_.loss) ? "gradient" : "loss",
                                              " is not finite at the start"));
        }
        // A line search on a noisy loss would stall, and pass for converged.
        if (const double again = evaluate(here_.position).value; again != here_.value) {
            throw ArgumentError("lbfgs",
                                "the loss gave another value for the same parameters. If a layer draws random "
                                "numbers, call testmode(model) first, and draw any random data outside the loss.");
        }
        if (summary_.gradient == 0) {
            stop(LBFGSStop::small_gradient);
        }
        while (summary_.stop == LBFGSStop::iterations && summary_.iterations < options_.iterations) {
            const Index before = summary_.iterations;
            iterate();
            if (options_.report && summary_.iterations > before) {
                options_.report(summary_);
            }
        }
        return summary_;
    }

private:
    void move_to(const Tensor& position) const {
        const std::vector<Tensor> values = split_like(position, targets_.tensors);
        for (std::size_t i = 0; i < values.size(); ++i) {
            copyto(targets_.tensors[i], values[i]);
        }
    }

    LinePoint evaluate(const Tensor& position) {
        move_to(position);
        Tensor value;
        const Gradients grads = differentiate(
            targets_, [&] { return value = loss_(); }, summary_.evaluations == 0 ? &model_ : nullptr);
        check_fields_are_named("lbfgs", grads, next_tensor_id());
        ++summary_.evaluations;
        if (std::ranges::none_of(targets_.tensors, [&](const Tensor& x) { return grads.used(x); })) {
            throw ArgumentError("lbfgs",
                                "the loss depends on no parameter. Compute it from the model that it is given.");
        }
        const std::vector<Tensor> parts = transformed(targets_.tensors, [&](const Tensor& x) { return grads[x]; });
        return {.value = value.item<double>(), .position = position, .gradient = joined("lbfgs", parts)};
    }

    void go_to(const LinePoint& point) {
        const Tensor size = abs(f64(point.gradient));
        steepest_ = steepest_.is_none() ? size : maximum(steepest_, size);
        farthest_ = std::max(farthest_, largest_size(point.position));
        here_ = point;
        summary_.loss = here_.value;
        summary_.gradient = largest_size(here_.gradient);
    }

    void stop(LBFGSStop reason) {
        summary_.stop = reason;
        summary_.converged = reason != LBFGSStop::stalled;
    }

    static double derivative_along(const LinePoint& point, const Tensor& direction) {
        return dot(f64(point.gradient), f64(direction)).item<double>();
    }

    /// A lower point, or else one with a step of 0. The parameters are left where they were.
    LinePoint search(const Tensor& direction, double first_step) {
        const LinePoint start{0, here_.value, derivative_along(here_, direction), here_.position, here_.gradient};
        const auto along = [&](double step) {
            LinePoint point = evaluate(start.position + step * direction);
            point.step = step;
            point.derivative = derivative_along(point, direction);
            return point;
        };
        try {
            LinePoint found = start.derivative < 0 ? search_line(start, first_step, along) : start;
            move_to(start.position);
            return found;
        } catch (...) {
            move_to(start.position);
            throw;
        }
    }

    LinePoint quasi_newton_step() {
        const Tensor direction = curvature_.direction(here_.gradient);
        // Without a curvature, the gradient's size says nothing of how far to go.
        return search(direction, curvature_.empty() ? std::min(1.0, 1 / sum(abs(f64(direction))).item<double>()) : 1);
    }

    /// Downhill, with each parameter in units of its own largest derivative. L-BFGS takes one scale for all, so it
    /// hardly moves the weight of a flag beside that of an income. The first trial would take a linear loss to 0.
    LinePoint rescaled_step() {
        const Tensor downhill = where(steepest_ > 0, -f64(here_.gradient) / steepest_ / steepest_, 0);
        const Tensor direction = cast(downhill / largest_size(downhill), here_.position.dtype());
        return search(direction, here_.value != 0 ? std::abs(here_.value / derivative_along(here_, direction)) : 1);
    }

    /// A steep start makes any later gradient look small, so derivatives above 1 count as 1, and the next step must be
    /// short too.
    bool has_small_gradient() const {
        const double tolerance = options_.gradient_tolerance;
        return max(abs(f64(here_.gradient)) - tolerance * minimum(steepest_, 1)).item<double>() <= 0 &&
               largest_size(curvature_.direction(here_.gradient)) <= std::sqrt(tolerance) * farthest_;
    }

    /// Whether the gradient is well below what it was, or too small to change the loss much over the parameters' own
    /// size. At a kink it is neither.
    bool has_levelled_off() const {
        constexpr double fraction = 0.01;
        const auto reach = sum(abs(f64(here_.gradient))).item<double>() * largest_size(here_.position);
        return summary_.gradient <= fraction * largest_size(steepest_) ||
               (reach > 0 && reach <= fraction * fraction * std::abs(here_.value));
    }

    void iterate() {
        // A constant in the loss makes the first of these large, and a steep start the second.
        const double scale = std::min(std::abs(here_.value), first_loss_ - here_.value);
        const double small_gain = options_.change_tolerance * scale;
        const auto gain_of = [&](const LinePoint& point) { return here_.value - point.value; };
        LinePoint next = quasi_newton_step();
        if (gain_of(next) <= small_gain) {
            const double noise = 8 * std::abs(here_.value) *
                                 (here_.position.dtype() == DType::float32 ? std::numeric_limits<float>::epsilon()
                                                                           : std::numeric_limits<double>::epsilon());
            if (LinePoint other = rescaled_step(); gain_of(other) > std::max(small_gain, noise)) {
                if (next.step == 0) {
                    curvature_.clear();
                }
                next = std::move(other);
            } else if (options_.change_tolerance > 0 && has_levelled_off()) {
                stop(LBFGSStop::small_change);
            } else if (next.step == 0) {
                curvature_.empty() ? stop(LBFGSStop::stalled) : curvature_.clear();  // straight downhill may still do
            }
        }
        if (next.step != 0) {
            curvature_.add(next.position - here_.position, next.gradient - here_.gradient);
            move_to(next.position);
            go_to(next);
            ++summary_.iterations;
            if (has_small_gradient()) {
                stop(LBFGSStop::small_gradient);
            }
        }
    }

    const CopyableModel& model_;
    GradientTargets targets_;
    const std::function<Tensor()>& loss_;
    const LBFGSOptions& options_;
    Curvature curvature_;
    LinePoint here_;
    double first_loss_ = 0;
    Tensor steepest_;      ///< the largest size that each element of the gradient has had
    double farthest_ = 0;  ///< the largest size that any parameter has had
    LBFGSSummary summary_;
};

}  // namespace

LBFGSSummary minimise(const CopyableModel& model, const std::function<Tensor()>& loss, const LBFGSOptions& options) {
    check_at_least("lbfgs", "iterations", options.iterations, 0);
    check_at_least("lbfgs", "history", options.history, 1);
    check_not_negative("lbfgs", "gradient_tolerance", options.gradient_tolerance);
    check_not_negative("lbfgs", "change_tolerance", options.change_tolerance);
    const PauseRecording pause;
    return Minimiser(model, loss, options).run();
}

}  // namespace fluxnn::detail

std::ostream& fluxnn::operator<<(std::ostream& out, const LBFGSSummary& summary) {
    constexpr std::array reasons{"not converged within the limit of iterations", "converged, with a small gradient",
                                 "converged, with a small change", "not converged, but no step lowers the loss"};
    return out << detail::text("loss ", summary.loss, " after ", summary.iterations,
                               summary.iterations == 1 ? " iteration: " : " iterations: ",
                               reasons.at(static_cast<std::size_t>(summary.stop)));
}
