#include <fluxnn/derivatives.hpp>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

Tensor jacobian(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
    check_function("jacobian", f);
    check_floating("jacobian", x);
    Tensor first;
    std::vector<Tensor> rows;
    // A tape is used up by one backward pass, so each row takes a call of its own.
    const auto next_output = [&](const Tensor& at) {
        const Tensor y = f(at);
        check_floating("jacobian", y);
        if (first.is_none()) {
            in_name_of("jacobian", [&] { return element_count({y.size(), x.size()}); });
            first = deepcopy(ignore_derivatives(y));
        } else {
            check_shape("jacobian", "every call's result", y, first.shape());
            emit("check", op::Require{Requirement::function_repeats}, {}, (y == first) | isnan(first));
        }
        return y.size() == 0 ? sum(y) : selectdim(reshape(y, {y.size()}), 0, std::ssize(rows));
    };
    while (first.is_none() || std::ssize(rows) < first.size()) {
        rows.push_back(reshape(gradient(next_output, x)[x], {1, x.size()}));
    }
    return slice(cat(rows, 0), 0, 0, first.size());
}

Tensor hessian(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
    check_function("hessian", f);
    check_floating("hessian", x);
    const auto one_number = [&](const Tensor& at) {
        Tensor y = f(at);
        if (y.size() != 1) {
            throw ShapeError("hessian", text("expected the function to return one number, got shape ", y.shape()));
        }
        return y;
    };
    return jacobian([&](const Tensor& at) { return gradient(one_number, at)[at]; }, x);
}

}  // namespace fluxnn
