#include "optimise/line_search.hpp"

#include <cmath>
#include <optional>

namespace fluxnn::detail {
namespace {

constexpr double enough_decrease = 1e-4;
constexpr double enough_flattening = 0.9;
constexpr int most_evaluations = 25;

/// The minimum of the cubic through two points and their slopes, kept between two limits. Without one, their middle.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double limit, double other_limit) {
    const double bend = a.slope + b.slope - 3 * (a.value - b.value) / (a.step - b.step);
    const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), b.step - a.step);
    const double step = b.step - (b.step - a.step) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
    return std::isnan(step) ? (limit + other_limit) / 2
                            : std::clamp(step, std::min(limit, other_limit), std::max(limit, other_limit));
}

}  // namespace

LinePoint search_line(const LinePoint& start, double first_step, FunctionRef<LinePoint(double)> evaluate) {
    LinePoint low = start;
    std::optional<LinePoint> high;  // once there is one, a point that will do lies between the two
    double step = first_step;
    for (int i = 0; i < most_evaluations; ++i) {
        LinePoint trial = evaluate(step);
        const LinePoint before = low;
        if (!std::isfinite(trial.value) || !std::isfinite(trial.slope) || trial.value >= low.value ||
            trial.value > start.value + enough_decrease * step * start.slope) {
            high = trial;
        } else if (std::abs(trial.slope) <= -enough_flattening * start.slope) {
            return trial;
        } else {
            if (trial.slope * (step - low.step) >= 0) {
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

}  // namespace fluxnn::detail
