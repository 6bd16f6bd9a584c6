#include <fluxnn/arithmetic.hpp>
#include <fluxnn/destructure.hpp>
#include <fluxnn/internal/checks.hpp>
#include <fluxnn/internal/real_checks.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/lbfgs.hpp>
#include <fluxnn/reductions.hpp>

#include <cmath>
#include <deque>

#include "optimise/line_search.hpp"

namespace fluxnn::detail {
namespace {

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
    Minimiser(ModelRef model, const std::function<Tensor()>& loss, const LBFGSOptions& options)
        : parameters_(trainables(model)), loss_(loss), options_(options), curvature_(options.history) {
        try {
            (void)setup(Descent(), model);  // it refuses parameters that cannot be written, or that overlap
        } catch (Error& error) {
            error.locate("lbfgs:");
            throw;
        }
        here_.position = joined("lbfgs", parameters_);
        if (!has_data(here_.position)) {
            throw ArgumentError("lbfgs", "the model has no parameters with values");
        }
    }

    LBFGSSummary run() {
        here_ = evaluate(here_.position);
        note_progress();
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
        while (!summary_.converged && summary_.iterations < options_.iterations) {
            if (iterate()) {
                if (options_.report) {
                    options_.report(summary_);
                }
            } else if (curvature_.empty()) {
                break;
            } else {
                curvature_.clear();  // straight downhill may still do
            }
        }
        return summary_;
    }

private:
    void move_to(const Tensor& position) const {
        const std::vector<Tensor> values = split_like(position, parameters_);
        for (std::size_t i = 0; i < values.size(); ++i) {
            copyto(parameters_[i], values[i]);
        }
    }

    LinePoint evaluate(const Tensor& position) {
        move_to(position);
        Tensor value;
        const Gradients grads = differentiate(parameters_, [&] { return value = loss_(); });
        ++summary_.evaluations;
        if (std::ranges::none_of(parameters_, [&](const Tensor& x) { return grads.used(x); })) {
            throw ArgumentError("lbfgs",
                                "the loss depends on no parameter. Compute it from the model that it is given.");
        }
        std::vector<Tensor> parts(parameters_.size());
        std::ranges::transform(parameters_, parts.begin(), [&](const Tensor& x) { return grads[x]; });
        return {.value = value.item<double>(), .position = position, .gradient = joined("lbfgs", parts)};
    }

    void note_progress() {
        summary_.loss = here_.value;
        summary_.gradient = largest_size(here_.gradient);
        summary_.converged = summary_.gradient <= options_.gradient_tolerance;
    }

    /// The point to go to, with the parameters there.
    LinePoint search(const Tensor& direction) {
        const auto slope_of = [&](const LinePoint& point) {
            return dot(f64(point.gradient), f64(direction)).item<double>();
        };
        const LinePoint start{0, here_.value, slope_of(here_), here_.position, here_.gradient};
        // Without a curvature, the gradient's size says nothing of how far to go.
        const double first_step = curvature_.empty() ? std::min(1.0, 1 / sum(abs(f64(direction))).item<double>()) : 1;
        const auto along = [&](double step) {
            LinePoint point = evaluate(start.position + step * direction);
            point.step = step;
            point.slope = slope_of(point);
            return point;
        };
        try {
            LinePoint found = start.slope < 0 ? search_line(start, first_step, along) : start;
            move_to(found.position);
            return found;
        } catch (...) {
            move_to(start.position);
            throw;
        }
    }

    /// False if no step lowered the loss.
    bool iterate() {
        const LinePoint next = search(curvature_.direction(here_.gradient));
        if (next.step == 0) {
            return false;
        }
        const Tensor step = next.position - here_.position;
        const double change = std::min(here_.value - next.value, largest_size(step));
        curvature_.add(step, next.gradient - here_.gradient);
        here_ = next;
        ++summary_.iterations;
        note_progress();
        summary_.converged = summary_.converged || change < options_.change_tolerance;
        return true;
    }

    std::vector<Tensor> parameters_;
    const std::function<Tensor()>& loss_;
    const LBFGSOptions& options_;
    Curvature curvature_;
    LinePoint here_;
    LBFGSSummary summary_;
};

}  // namespace

LBFGSSummary minimise(ModelRef model, const std::function<Tensor()>& loss, const LBFGSOptions& options) {
    check_at_least("lbfgs", "iterations", options.iterations, 0);
    check_at_least("lbfgs", "history", options.history, 1);
    check_not_negative("lbfgs", "gradient_tolerance", options.gradient_tolerance);
    check_not_negative("lbfgs", "change_tolerance", options.change_tolerance);
    const PauseRecording pause;
    return Minimiser(model, loss, options).run();
}

}  // namespace fluxnn::detail
