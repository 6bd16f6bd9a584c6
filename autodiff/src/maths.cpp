// Element-wise functions of one tensor.
#include <numbers>

#include "composed.hpp"

namespace fluxnn {

using namespace detail;

namespace {

using Derivative = Tensor (*)(const Tensor& dy, const Tensor& value);

Tensor mapped(const char* op, UnaryOp kind, const Tensor& x) {
    if (takes_only_floats(kind)) {
        check_floating(op, x);
    } else {
        check_numbers(op, x);
    }
    return emitted(op, op::Unary{kind}, empty_like(x), x);
}

Tensor with_rule(const char* op, const Tensor& y, const Tensor& x, const Tensor& needed, Derivative derivative) {
    return record_unary(op, y, x, [derivative, needed = Saved(needed)](In dy) { return derivative(dy, *needed); });
}

/// A function whose derivative follows from its argument.
Tensor by_argument(const char* op, UnaryOp kind, const Tensor& x, Derivative derivative) {
    return with_rule(op, mapped(op, kind, x), x, x, derivative);
}

/// A function whose derivative follows from its result.
Tensor by_result(const char* op, UnaryOp kind, const Tensor& x, Derivative derivative) {
    const Tensor y = mapped(op, kind, x);
    return with_rule(op, y, x, y, derivative);
}

template <BinaryOp kind>
Tensor activation_slope(In dy, In y) {
    return activation_gradient(kind, dy, y);
}

/// The derivative of lgamma. Its series holds for large arguments, to which the others are moved.
Tensor digamma(In x) {
    constexpr std::array series{1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132, -691.0 / 32760, 1.0 / 12};
    const bool is_single = x.dtype() == DType::float32;
    const Tensor is_mirrored = x <= 0;
    Tensor z = where(is_mirrored, 1 - x, x);
    const Tensor angle = where(is_mirrored, x - round(x), 0.25) * std::numbers::pi;
    Tensor passed = where(is_mirrored, std::numbers::pi / tan(angle), 0);
    for (int i = 0; i < (is_single ? 4 : 10); ++i, z = z + 1) {
        passed = passed + 1 / z;
    }
    const Tensor small = 1 / square(z);
    std::size_t term = is_single ? 2 : series.size() - 1;
    Tensor tail = small * series[term];
    while (term-- > 0) {
        tail = (tail + series[term]) * small;
    }
    return log(z) - 0.5 / z - tail - passed;
}

}  // namespace

Tensor operator-(const Tensor& x) {
    return with_rule("negate", mapped("negate", UnaryOp::negate, x), x, {}, [](In dy, In) { return -dy; });
}

Tensor abs(const Tensor& x) {
    return by_argument("abs", UnaryOp::abs, x, [](In dy, In v) { return dy * sign(v); });
}
Tensor square(const Tensor& x) { return x * x; }
Tensor relu(const Tensor& x) { return by_result("relu", UnaryOp::relu, x, activation_slope<BinaryOp::relu_gradient>); }
Tensor tanh(const Tensor& x) { return by_result("tanh", UnaryOp::tanh, x, activation_slope<BinaryOp::tanh_gradient>); }
Tensor sigmoid(const Tensor& x) {
    return by_result("sigmoid", UnaryOp::sigmoid, x, activation_slope<BinaryOp::sigmoid_gradient>);
}
Tensor sqrt(const Tensor& x) {
    return by_result("sqrt", UnaryOp::sqrt, x, [](In dy, In y) { return dy / (y * 2); });
}
Tensor rsqrt(const Tensor& x) {
    return float_function("rsqrt", x, [](In v) { return 1 / sqrt(v); });
}
Tensor exp(const Tensor& x) {
    return by_result("exp", UnaryOp::exp, x, [](In dy, In y) { return dy * y; });
}
Tensor expm1(const Tensor& x) {
    return by_argument("expm1", UnaryOp::expm1, x, [](In dy, In v) { return dy * exp(v); });
}
Tensor log(const Tensor& x) {
    return by_argument("log", UnaryOp::log, x, [](In dy, In v) { return dy / v; });
}
Tensor log1p(const Tensor& x) {
    return by_argument("log1p", UnaryOp::log1p, x, [](In dy, In v) { return dy / (v + 1); });
}
Tensor sin(const Tensor& x) {
    return by_argument("sin", UnaryOp::sin, x, [](In dy, In v) { return dy * cos(v); });
}
Tensor cos(const Tensor& x) {
    return by_argument("cos", UnaryOp::cos, x, [](In dy, In v) { return -dy * sin(v); });
}
Tensor tan(const Tensor& x) {
    return by_result("tan", UnaryOp::tan, x, [](In dy, In y) { return dy * (square(y) + 1); });
}
Tensor atan(const Tensor& x) {
    return by_argument("atan", UnaryOp::atan, x, [](In dy, In v) { return dy / (square(v) + 1); });
}

Tensor erf(const Tensor& x) {
    return by_argument("erf", UnaryOp::erf, x,
                       [](In dy, In v) { return dy * exp(-square(v)) * (2 * std::numbers::inv_sqrtpi); });
}

Tensor lgamma(const Tensor& x) {
    return by_argument("lgamma", UnaryOp::lgamma, x, [](In dy, In v) { return dy * one_pass("digamma", v, digamma); });
}

Tensor detail::erfc(const Tensor& x) {
    return by_argument("erfc", UnaryOp::erfc, x,
                       [](In dy, In v) { return dy * exp(-square(v)) * (-2 * std::numbers::inv_sqrtpi); });
}

// Steps are flat, so they need no rule.
Tensor sign(const Tensor& x) { return mapped("sign", UnaryOp::sign, x); }
Tensor floor(const Tensor& x) { return mapped("floor", UnaryOp::floor, x); }
Tensor ceil(const Tensor& x) { return mapped("ceil", UnaryOp::ceil, x); }
Tensor trunc(const Tensor& x) {
    check_floating("trunc", x);
    return where(x < 0, ceil(x), floor(x));
}
Tensor round(const Tensor& x) { return mapped("round", UnaryOp::round, x); }

}  // namespace fluxnn
