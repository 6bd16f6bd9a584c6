#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/tensor.hpp>

namespace fluxnn::detail {

/// A function at some distance along a line.
struct LinePoint {
    double step = 0;
    double value = 0;
    double slope = 0;  ///< along the line
    Tensor position{};
    Tensor gradient{};
};

/// Finds a point that meets the strong Wolfe conditions, by algorithms 3.5 and 3.6 of Nocedal and Wright (2006).
/// `start` has step 0 and a negative slope. Failing that, it gives the lowest point with enough decrease, which may be
/// `start`. A point whose value or slope is not finite counts as too far.
LinePoint search_line(const LinePoint& start, double first_step, FunctionRef<LinePoint(double step)> evaluate);

}  // namespace fluxnn::detail
