#pragma once

#include <fluxnn/train_step.hpp>

namespace fluxnn {

/// How far `lbfgs` has come.
struct LBFGSSummary {
    double loss = 0;
    double gradient = 0;  ///< the largest size of an element of the gradient
    std::int64_t iterations = 0;
    std::int64_t evaluations = 0;  ///< of the loss and its gradient
    bool converged = false;        ///< whether it met one of the tolerances
};

struct LBFGSOptions {
    std::int64_t iterations = 100;     ///< the most that it takes
    std::int64_t history = 100;        ///< how many past steps it keeps, each as two copies of the parameters
    double gradient_tolerance = 1e-7;  ///< it stops once no element of the gradient is larger
    double change_tolerance = 1e-9;    ///< or once an iteration changes the loss, or every parameter, by less
    std::function<void(const LBFGSSummary&)> report{};  ///< called after each iteration
};

namespace detail {
LBFGSSummary minimise(ModelRef model, const std::function<Tensor()>& loss, const LBFGSOptions& options);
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
            model, [&] { return Tensor(detail::differentiated_part(loss(model))); }, options);
    } else {
        return {};
    }
}

}  // namespace fluxnn
