// Arithmetic, comparisons and activations.
#include <fluxnn/activations.hpp>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

template <Tensor (*combine)(const Operand&, const Operand&)>
Tensor folded(At at) {
    Tensor y = at[0];
    for (std::size_t i = 1; i < at.node.inputs.size(); ++i) {
        y = combine(y, at[i]);
    }
    return y;
}

Tensor plus(const Operand& a, const Operand& b) { return a + b; }

Tensor divide(At at) {
    const Tensor a = at[0];
    return is_floating(a.dtype()) ? a / at[1] : trunc_divide(a, at[1]);
}

Tensor power(At at) {
    const Tensor base = at[0];
    if (!is_floating(base.dtype())) {
        const Tensor y = pow(f64(base), f64(at[1]));
        // The result is cut off, and a GPU's pow may fall just short of a whole number.
        return cast(where(abs(y - round(y)) <= 1e-14 * abs(y), round(y), y), base.dtype());
    }
    const std::optional<double> exponent = at.known_number(1);
    return exponent && at.rank(1) <= base.rank() ? raised(base, *exponent) : pow(base, cast(at[1], base.dtype()));
}

Tensor clip(At at) {
    Tensor x = at[0];
    const auto limit = [&](std::size_t i, std::string_view name, double otherwise) -> std::optional<double> {
        return at.has(i) ? at.known_number(i) : at.has(name) ? at.number(name) : otherwise;
    };
    // A bound that is left out is the largest finite number of the type.
    const ElementType type = at.node.opset < 11 ? ElementType::float32 : at.declared_type(0);
    const double largest = type == ElementType::float16   ? 65504
                           : type == ElementType::float64 ? std::numeric_limits<double>::max()
                                                          : std::numeric_limits<float>::max();
    const auto low = limit(1, "min", -largest);
    const auto high = limit(2, "max", largest);
    if (is_floating(x.dtype()) && low && high && *low <= *high) {
        return *low == 0 && *high == 6 ? relu6(x) : clamp(x, *low, *high);
    }
    require(!at.has("min") && !at.has("max"), "expected floats, and a min that is at most the max");
    const bool is_float = is_floating(x.dtype());
    x = at.has(1) ? where(x < at[1], at[1], x) : is_float ? maximum(x, -largest) : x;
    return at.has(2) ? where(x > at[2], at[2], x) : is_float ? minimum(x, largest) : x;
}

Tensor is_infinite(At at) {
    const Tensor x = at[0];
    const bool negative = at.flag("detect_negative");
    const bool positive = at.flag("detect_positive");
    return negative && positive ? isinf(x) : negative ? x == -infinity : positive ? x == infinity : x > infinity;
}

Tensor shrink(At at) {
    const Tensor x = at[0];
    const double bias = at.number("bias");
    return where(x < -at.number("lambd"), x + bias, where(x > at.number("lambd"), x - bias, 0));
}

Tensor shift(At at) { return at.word("direction") == "LEFT" ? at[0] << at[1] : at[0] >> at[1]; }

Tensor flip_bits(In x) { return x ^ (x.dtype() == DType::boolean ? 1 : x.dtype() == DType::uint8 ? 255 : -1); }

}  // namespace

Tensor raised(const Tensor& x, double exponent) {
    return exponent == 1 ? x : exponent == 2 ? square(x) : exponent == 3 ? square(x) * x : pow(x, exponent);
}

Operators elementwise_operators() {
    return {
        {"Abs", abs},
        {"Acos", acos},
        {"Acosh", acosh},
        {"Asin", asin},
        {"Asinh", asinh},
        {"Atan", atan},
        {"Atanh", atanh},
        {"Ceil", ceil},
        {"Cos", cos},
        {"Cosh", cosh},
        {"Erf", erf},
        {"Erfc", [](In x) { return 1 - erf(x); }},  // not ONNX's, but tf2onnx writes it for Keras's GELU
        {"Exp", exp},
        {"Expm1", expm1},
        {"Floor", floor},
        {"Log", log},
        {"Log1p", log1p},
        {"Neg", [](In x) { return -x; }},
        {"Reciprocal", [](In x) { return 1 / x; }},
        {"Round", round},
        {"Sign", sign},
        {"Sin", sin},
        {"Sinh", sinh},
        {"Sqrt", sqrt},
        {"Tan", tan},

        {"Add", "data data", "", folded<plus>},
        {"Sub", "data data", "", [](At at) { return at[0] - at[1]; }},
        {"Mul", "data data", "", [](At at) { return at[0] * at[1]; }},
        {"Div", "data data", "", divide},
        {"Mod", "data data", "fmod=0|1",
         [](At at) { return at.flag("fmod") ? fmod(at[0], at[1]) : remainder(at[0], at[1]); }},
        {"Pow", "data data", "", power},
        {"Sum", "data...", "", folded<plus>},
        {"Mean", "data...", "", [](At at) { return folded<plus>(at) / at.node.inputs.size(); }},
        {"Max", "data...", "", folded<maximum>},
        {"Min", "data...", "", folded<minimum>},
        {"Clip", "data data? data?", "min:float max:float", clip},

        {"Equal", "data data", "", [](At at) { return at[0] == at[1]; }},
        {"Less", "data data", "", [](At at) { return at[0] < at[1]; }},
        {"LessOrEqual", "data data", "", [](At at) { return at[0] <= at[1]; }},
        {"Greater", "data data", "", [](At at) { return at[0] > at[1]; }},
        {"GreaterOrEqual", "data data", "", [](At at) { return at[0] >= at[1]; }},
        {"And", "data data", "", [](At at) { return at[0] & at[1]; }},
        {"Or", "data data", "", [](At at) { return at[0] | at[1]; }},
        {"Xor", "data data", "", [](At at) { return at[0] != at[1]; }},
        {"Not", [](In x) { return !x; }},
        {"BitwiseAnd", "data data", "", [](At at) { return at[0] & at[1]; }},
        {"BitwiseOr", "data data", "", [](At at) { return at[0] | at[1]; }},
        {"BitwiseXor", "data data", "", [](At at) { return at[0] ^ at[1]; }},
        {"BitwiseNot", flip_bits},
        {"BitShift", "data data", "direction=LEFT|RIGHT", shift},
        {"IsNaN", isnan},
        {"IsInf", "data", "detect_negative=1|0 detect_positive=1|0", is_infinite},
        {"Where", "data data data", "", [](At at) { return where(at[0], at[1], at[2]); }},

        {"Relu", relu},
        {"Sigmoid", sigmoid},
        {"Tanh", tanh},
        {"HardSwish", hardswish},
        {"Mish", mish},
        {"Softplus", softplus},
        {"Softsign", softsign},
        {"Celu", "data", "alpha=1.0", [](At at) { return celu(at[0], at.number("alpha")); }},
        {"Elu", "data", "alpha=1.0", [](At at) { return elu(at[0], at.number("alpha")); }},
        {"Gelu", "data", "approximate=none|tanh",
         [](At at) { return at.word("approximate") == "tanh" ? gelu(at[0]) : gelu_erf(at[0]); }},
        {"HardSigmoid", "data", "alpha=0.2 beta=0.5",
         [](At at) { return clamp(at[0] * at.number("alpha") + at.number("beta"), 0, 1); }},
        {"LeakyRelu", "data", "alpha=0.01", [](At at) { return leakyrelu(at[0], at.number("alpha")); }},
        {"PRelu", "data weight", "", [](At at) { return where(at[0] > 0, at[0], at[0] * at[1]); }},
        {"Selu", "data", "alpha=1.6732632 gamma=1.050701",
         [](At at) { return elu(at[0], at.number("alpha")) * at.number("gamma"); }},
        {"Shrink", "data", "bias=0.0 lambd=0.5", shrink},
        {"Swish", "data", "alpha=1.0", [](At at) { return at[0] * sigmoid(at[0] * at.number("alpha")); }},
        {"ThresholdedRelu", "data", "alpha=1.0", [](At at) { return trelu(at[0], at.number("alpha")); }},
    };
}

}  // namespace fluxnn::detail::onnx_import
