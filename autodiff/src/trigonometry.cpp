// The inverse and hyperbolic functions. Each formula keeps its relative accuracy over the whole domain, and no branch
// that is not taken makes a NaN.
#include <numbers>

#include "composed.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// Beyond this, x^2 + 1 is x^2 even in float64.
constexpr double large = 1e9;
/// Beyond this, exp(-x) is lost beside exp(x) even in float64.
constexpr double steep = 20;

Tensor one_less_square(In x) { return (1 - x) * (1 + x); }

/// exp(x) / 2, which is finite a little further than exp(x) is.
Tensor half_exp(In x) {
    const Tensor root = exp(x / 2);
    return root * (root / 2);
}

/// sqrt(x^2 + 1)
Tensor hypotenuse(In x) { return where(abs(x) > large, abs(x), sqrt(square(saturate(x, -large, large)) + 1)); }

}  // namespace

Tensor asin(const Tensor& x) {
    return with_derivative(
        "asin", x, [](In v) { return atan(v / sqrt(one_less_square(v))); },
        [](In v) { return 1 / sqrt(one_less_square(v)); });
}

Tensor acos(const Tensor& x) {
    return with_derivative(
        "acos", x, [](In v) { return 2 * atan(sqrt((1 - v) / (1 + v))); },
        [](In v) { return -1 / sqrt(one_less_square(v)); });
}

Tensor sinh(const Tensor& x) {
    const auto value = [](In v) {
        const Tensor size = abs(v);
        const Tensor e = expm1(minimum(size, steep));
        return sign(v) * where(size > steep, half_exp(size), (e + e / (e + 1)) / 2);
    };
    return with_derivative("sinh", x, value, [](In v) { return cosh(v); });
}

Tensor cosh(const Tensor& x) {
    const auto value = [](In v) {
        const Tensor size = abs(v);
        const Tensor e = exp(size);
        return where(size > steep, half_exp(size), (e + 1 / e) / 2);
    };
    return with_derivative("cosh", x, value, [](In v) { return sinh(v); });
}

Tensor asinh(const Tensor& x) {
    const auto value = [](In v) {
        const Tensor size = abs(v);
        const Tensor a = minimum(size, large);
        const Tensor near = log1p(a + square(a) / (1 + sqrt(square(a) + 1)));
        return sign(v) * where(size > large, log(size) + std::numbers::ln2, near);
    };
    return with_derivative("asinh", x, value, [](In v) { return 1 / hypotenuse(v); });
}

Tensor acosh(const Tensor& x) {
    const auto value = [](In v) {
        const Tensor t = v - 1;
        return where(v > large, log(v) + std::numbers::ln2, log1p(t + sqrt(t) * sqrt(v + 1)));
    };
    return with_derivative("acosh", x, value, [](In v) { return 1 / (sqrt(v - 1) * sqrt(v + 1)); });
}

Tensor atanh(const Tensor& x) {
    const auto value = [](In v) {
        const Tensor size = abs(v);
        return sign(v) * (log1p(2 * size / (1 - size)) / 2);
    };
    return with_derivative("atanh", x, value, [](In v) { return 1 / one_less_square(v); });
}

}  // namespace fluxnn
