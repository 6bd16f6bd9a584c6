#include <fluxnn/activations.hpp>
#include <fluxnn/internal/random_uses.hpp>

#include <numbers>

#include "composed.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// scale x if positive, else scale alpha (exp(rate x) - 1). The branch not taken never sees a value that overflows.
Tensor exponential_unit(const char* name, In given, double alpha, double rate, double scale = 1) {
    return float_function(name, given, [=](In x) {
        const Tensor positive = x > 0;
        const Tensor y = where(positive, x, alpha * expm1(where(positive, 0, rate == 1 ? x : rate * x)));
        return scale == 1 ? y : scale * y;
    });
}

/// x gate(x), for a smooth gate that is 0 below -limit and 1 above the limit. `derivative` is that of the product.
/// Infinities never meet a 0.
template <class Gate, class Derivative>
Tensor gated(const char* name, In given, double limit, Gate gate, Derivative derivative) {
    const auto value = [=](In x) {
        const Tensor raised = maximum(x, -limit);
        return raised * gate(raised);
    };
    return with_derivative(name, given, value, [=](In x) {
        const Tensor z = minimum(maximum(x, -limit), limit);
        return derivative(z, gate(z));
    });
}

/// Beyond this, exp(-x) is 0 even in float64.
constexpr double exp_limit = 1000;

}  // namespace

Tensor relu6(const Tensor& x) {
    return one_pass("relu6", x, [](In v) { return saturate(v, 0, 6); });
}

Tensor leakyrelu(const Tensor& x) { return leakyrelu(x, 0.01); }
Tensor leakyrelu(const Tensor& x, double slope) {
    check_finite("leakyrelu", "the slope", slope);
    return float_function("leakyrelu", x, [slope](In v) { return slope == 0 ? relu(v) : where(v > 0, v, slope * v); });
}

Tensor rrelu(const Tensor& x) { return rrelu(x, 1.0 / 8, 1.0 / 3); }
Tensor rrelu(const Tensor& x, double low, double high) {
    check_not_negative("rrelu", "high - low", high - low);
    check_floating("rrelu", x);
    // It has no mode for testmode to fix. So in a layer it is random only while that is trained, not for a saliency
    // map.
    const bool is_random = RunningLayer::is_any() ? is_training_a_model() : is_training();
    if (!is_random || (low == 0 && high == 0)) {
        return leakyrelu(x, (low + high) / 2);
    }
    const Tensor uniform = dense(rand_for(RandomUse::rrelu, x.shape(), options_of(x)), x.layout());
    return fused("rrelu", {x, uniform}, [=](std::span<const Tensor> in) {
        return where(in[0] > 0, in[0], (low + (high - low) * in[1]) * in[0]);
    });
}

Tensor trelu(const Tensor& x) { return trelu(x, 1); }
Tensor trelu(const Tensor& x, double threshold) {
    check_finite("trelu", "the threshold", threshold);
    return one_pass("trelu", x, [threshold](In v) { return where(v <= threshold, 0, v); });
}

Tensor elu(const Tensor& x) { return elu(x, 1); }
Tensor elu(const Tensor& x, double alpha) {
    check_finite("elu", "alpha", alpha);
    return exponential_unit("elu", x, alpha, 1);
}

Tensor celu(const Tensor& x) { return celu(x, 1); }
Tensor celu(const Tensor& x, double alpha) {
    check_positive("celu", "alpha", alpha);
    return exponential_unit("celu", x, alpha, 1 / alpha);
}

Tensor selu(const Tensor& x) { return exponential_unit("selu", x, selu_alpha, 1, selu_scale); }

Tensor softplus(const Tensor& x) {
    return with_derivative(
        "softplus", x, [](In v) { return relu(v) + log1p(exp(-abs(v))); }, [](In v) { return sigmoid(v); });
}

Tensor mish(const Tensor& x) {
    const auto derivative = [](In z, In gate) { return gate + z * (1 - square(gate)) * sigmoid(z); };
    return gated(
        "mish", x, exp_limit, [](In z) { return tanh(softplus(z)); }, derivative);
}

Tensor logcosh(const Tensor& x) {
    const auto value = [](In v) {
        // With e = exp(|x|) - 1, cosh(x) - 1 is e^2 / (2 e + 2). Beyond the limit, the function is a straight line.
        constexpr double limit = 20;
        const Tensor size = abs(v);
        const Tensor e = expm1(minimum(size, limit));
        return where(size > limit, size - std::numbers::ln2, log1p(square(e) / (2 * e + 2)));
    };
    return with_derivative("logcosh", x, value, [](In v) { return tanh(v); });
}

Tensor logsigmoid(const Tensor& x) {
    return float_function("logsigmoid", x, [](In v) { return -softplus(-v); });
}

Tensor hardsigmoid(const Tensor& x) {
    return float_function("hardsigmoid", x, [](In v) { return (saturate(v, -3, 3) + 3) / 6; });
}

Tensor swish(const Tensor& x) {
    const auto derivative = [](In z, In gate) { return gate * ((1 - gate) * z + 1); };
    return gated(
        "swish", x, exp_limit, [](In z) { return sigmoid(z); }, derivative);
}

Tensor hardswish(const Tensor& x) {
    const auto value = [](In v) {
        const Tensor raised = maximum(v, -3);
        return raised * ((minimum(raised, 3) + 3) / 6);
    };
    return with_derivative("hardswish", x, value,
                           [](In v) { return where(v <= -3, 0, where(v >= 3, 1, v * (1.0 / 3) + 0.5)); });
}

Tensor hardtanh(const Tensor& x) {
    return float_function("hardtanh", x, [](In v) { return saturate(v, -1, 1); });
}

Tensor tanhshrink(const Tensor& x) {
    const auto value = [](In v) {
        // Lambert's continued fraction gives tanh(x) as x / (1 + t), and so x - tanh(x) without a subtraction.
        const Tensor squared = square(v);
        const int last = v.dtype() == DType::float64 ? 19 : 11;
        Tensor t = squared / last;
        for (int odd = last - 2; odd >= 3; odd -= 2) {
            t = squared / (odd + t);
        }
        return where(squared < 1, v * t / (1 + t), v - tanh(v));
    };
    return with_derivative("tanhshrink", x, value, [](In v) { return square(tanh(v)); });
}

Tensor lisht(const Tensor& x) {
    return float_function("lisht", x, [](In v) { return v * tanh(saturate(v, -exp_limit, exp_limit)); });
}

Tensor softsign(const Tensor& x) {
    const auto value = [](In v) {
        const Tensor finite = saturate(v, -1e30, 1e30);
        return finite / (1 + abs(finite));
    };
    return with_derivative("softsign", x, value, [](In v) { return square(1 / (1 + abs(v))); });
}

Tensor softshrink(const Tensor& x) { return softshrink(x, 0.5); }
Tensor softshrink(const Tensor& x, double lambda) {
    check_not_negative("softshrink", "lambda", lambda);
    return float_function("softshrink", x, [lambda](In v) { return v - clamp(v, -lambda, lambda); });
}

Tensor gelu(const Tensor& x) {
    // (1 + tanh(u)) / 2 is sigmoid(2 u), which keeps its precision on the negative side.
    constexpr double rate = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    constexpr double bend = rate * 0.044715;
    const auto gate = [](In z) { return sigmoid(z * (rate + bend * square(z))); };
    return gated("gelu", x, 30, gate,
                 [](In z, In open) { return open * ((rate + 3 * bend * square(z)) * z * (1 - open) + 1); });
}

Tensor gelu_erf(const Tensor& x) {
    constexpr double peak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    const auto gate = [](In z) { return erfc(z * (-1 / std::numbers::sqrt2)) * 0.5; };
    return gated("gelu_erf", x, 40, gate, [](In z, In open) { return open + exp(square(z) * -0.5) * peak * z; });
}

Tensor glu(const Tensor& x) { return glu(x, -1); }
Tensor glu(const Tensor& x, std::int64_t axis) {
    check_floating("glu", x);
    axis = checked_axis("glu", axis, x.rank());
    if (x.shape()[axis] % 2 != 0) {
        throw ShapeError("glu", text("expected an even length on axis ", axis, ", got shape ", x.shape()));
    }
    const Index half = x.shape()[axis] / 2;
    return slice(x, axis, 0, half) * sigmoid(slice(x, axis, half));
}

}  // namespace fluxnn
