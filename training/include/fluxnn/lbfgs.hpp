#pragma once

#include <fluxnn/train_step.hpp>

namespace fluxnn {

/// Why `lbfgs` stopped.
enum class LBFGSStop : std::uint8_t {
    iterations,      ///< it has taken as many as it may, or is still running
    small_gradient,  ///< it met `gradient_tolerance`
    small_change,    ///< it met `change_tolerance`
    stalled,         ///< no step lowers the loss, although neither is met: a kink, a wrong gradient, or too few digits
};

/// How far `lbfgs` has come.
struct LBFGSSummary {
    double loss = 0;                         ///< at the present parameters
    double gradient = 0;                     ///< the largest size of an element of the gradient
    std::int64_t iterations = 0;             ///< how many have been finished
    std::int64_t evaluations = 0;            ///< how often the loss and its gradient have been computed
    bool converged = false;                  ///< whether it met one of the tolerances
    LBFGSStop stop = LBFGSStop::iterations;  ///< why it stopped
};

/// Prints the loss and the count of iterations in one line, which ends with the reason for stopping.
std::ostream& operator<<(std::ostream& out, const LBFGSSummary& summary);

/// When `lbfgs` stops, and how much it remembers. The tolerances follow the scale of the loss and of the parameters, so
/// small units do not pass for convergence.
struct LBFGSOptions {
    std::int64_t iterations = 100;  ///< the most iterations that it takes
    std::int64_t history = 100;     ///< how many past steps it keeps, each as two copies of the parameters
    /// It stops once each element of the gradient is this fraction of its largest so far, or of 1 if that is less.
    double gradient_tolerance = 1e-7;
    /// It stops once no step lowers the loss by more than this fraction.
    double change_tolerance = 1e-9;
    std::function<void(const LBFGSSummary&)> report{};  ///< called after each iteration
};

namespace detail {
LBFGSSummary minimise(const CopyableModel& model, const std::function<Tensor()>& loss, const LBFGSOptions& options);
}

/// Minimises `loss(model)` in place by L-BFGS, with a line search for the strong Wolfe conditions. The loss must give
/// the same value for the same parameters, so it takes the whole data and no Dropout. It also stops when no step lowers
/// the loss. If the loss throws, the parameters are those of the last finished iteration.
///
///     const LBFGSSummary fit = lbfgs([&](const Chain& m) { return mse(m(x), y); }, model, {.iterations = 500});
template <class Loss, class M>
LBFGSSummary lbfgs(Loss&& loss, const M& model, const LBFGSOptions& options = {}) {
    if constexpr (detail::check_loss<Loss, M>()) {
        return detail::minimise(
            detail::CopyableModel(model), [&] { return Tensor(detail::differentiated_part(loss(model))); }, options);
    } else {
        return {};
    }
}

}  // namespace fluxnn
