// Relative accuracy where a plain formula cancels or a sum is long, against long double or paper.
#include <fluxnn/fluxnn.hpp>

#include <numbers>

#ifdef FLUXNN_TEST_QUADMATH
#include <quadmath.h>
#endif

#include "support/systems.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(accuracy_test)

using namespace fluxnn;
using test::holds;
using test::on_device;
using test::on_every_target;
using test::values;

namespace {

using Wide = long double;
using Exact = Wide (*)(Wide);

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Every power of two of the type, times a few mantissas, a fine grid of moderate values, and the special ones.
Tensor whole_range(DType dtype) {
    std::vector<double> points{0, infinity, NAN};
    const int most = dtype == DType::float32 ? 127 : 1023;
    for (int exponent = -most - 10; exponent <= most; ++exponent) {
        for (const double mantissa : {1.0, 1.2345678901, 1.9876543210}) {
            points.push_back(std::ldexp(mantissa, exponent));
        }
    }
    for (int i = 1; i < 3000; ++i) {
        points.insert(points.end(), {i * 0.00371, i * 0.2477});
    }
    const Tensor positive = values({points.size()}, points, dtype);
    return cat({positive, -positive}, 0);
}

/// In units of the last place. Results that are too small to be normal count in those of the smallest that is.
double worst_ulps(const Tensor& x, const Tensor& y, const std::function<Wide(Wide)>& exact) {
    const bool single = x.dtype() == DType::float32;
    const Wide least = single ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
    const std::vector<double> arguments = x.to_vector<double>();
    const std::vector<double> found = y.to_vector<double>();
    double worst = 0;
    for (std::size_t i = 0; i < found.size(); ++i) {
        const Wide right = exact(arguments[i]);
        const double rounded = single ? static_cast<float>(right) : static_cast<double>(right);
        if (!std::isfinite(rounded) || !std::isfinite(found[i])) {
            worst = rounded == found[i] || (std::isnan(rounded) && std::isnan(found[i])) ? worst : infinity;
        } else if (std::abs(right) >= 8 * least || std::abs(found[i]) >= 8 * least) {
            const Wide ulp = std::ldexp(Wide{1}, std::ilogb(std::max(std::abs(right), least)) - (single ? 23 : 52));
            worst = std::max(worst, static_cast<double>(std::abs(found[i] - right) / ulp));
        }
    }
    return worst;
}

test::Outcome near(const Tensor& x, double expected, double relative) {
    return holds(f64(x) / expected, std::vector<double>(x.size(), 1), relative / 2);
}

Wide logistic(Wide x) { return 1 / (1 + std::exp(-x)); }
Wide soft_plus(Wide x) { return x > 100 ? x : std::log1p(std::exp(x)); }
// musl, which WebAssembly has, gets these two wrong below 1 and at 2^-113.
Wide exact_acosh(Wide x) { return x < 1 ? NAN : std::acosh(x); }
Wide exact_atanh(Wide x) { return std::abs(x) < 1e-20 ? x : std::atanh(x); }
/// x gate, where a closed gate wins against an infinity.
Wide gated(Wide x, Wide gate) { return gate == 0 ? 0 : x * gate; }

struct Function {
    const char* name;
    TensorFunction ours;
    Exact exact;
    double ulps;
};

void check_bounds(const std::vector<Function>& functions) {
    on_every_target([&](DType dtype) {
        const Tensor x = whole_range(dtype);
        for (const Function& function : functions) {
            BOOST_TEST_INFO(function.name);
            BOOST_TEST(worst_ulps(x, function.ours(x), function.exact) <= function.ulps);
        }
    });
}

#ifdef FLUXNN_TEST_QUADMATH  // MinGW's long double is too coarse in these
Wide exact_sin(Wide x) { return static_cast<Wide>(sinq(x)); }
Wide exact_cos(Wide x) { return static_cast<Wide>(cosq(x)); }
Wide exact_tan(Wide x) { return static_cast<Wide>(tanq(x)); }
Wide exact_pow(Wide x, Wide p) { return static_cast<Wide>(powq(x, p)); }
#else
constexpr Exact exact_sin = std::sin, exact_cos = std::cos, exact_tan = std::tan;
Wide exact_pow(Wide x, Wide p) { return std::pow(x, p); }
#endif

}  // namespace

// These are the bounds that docs/tensors.md states.
BOOST_AUTO_TEST_CASE(element_wise_maths_over_the_whole_range) {
    const std::vector<Function> functions{
        {"sqrt", sqrt, std::sqrt, 0.501}, {"exp", exp, std::exp, 2},       {"expm1", expm1, std::expm1, 4},
        {"log", log, std::log, 2},        {"log1p", log1p, std::log1p, 4}, {"atan", atan, std::atan, 4},
        {"erf", erf, std::erf, 3},        {"tanh", tanh, std::tanh, 4},    {"sigmoid", sigmoid, logistic, 4},
        {"floor", floor, std::floor, 0},  {"ceil", ceil, std::ceil, 0},    {"round", round, std::rint, 0},
        {"trunc", trunc, std::trunc, 0},  {"asin", asin, std::asin, 6},    {"acos", acos, std::acos, 6},
        {"sinh", sinh, std::sinh, 6},     {"cosh", cosh, std::cosh, 6},    {"asinh", asinh, std::asinh, 6},
        {"acosh", acosh, exact_acosh, 6}, {"atanh", atanh, exact_atanh, 6}};
    check_bounds(functions);
}

BOOST_AUTO_TEST_CASE(circular_functions_and_powers_over_the_whole_range) {
    check_bounds({{"sin", sin, exact_sin, 4}, {"cos", cos, exact_cos, 4}, {"tan", tan, exact_tan, 6}});
    on_every_target([&](DType dtype) {
        const Tensor x = whole_range(dtype);
        for (const double p : {0.0, 1.0, 2.0, 3.0, -3.0, 0.5, -1.25, 20.0, infinity}) {
            BOOST_TEST_INFO("pow " << p);
            BOOST_TEST(worst_ulps(x, pow(x, p), [p](Wide v) { return exact_pow(v, p); }) <= 2);
            BOOST_TEST_INFO("base " << p);
            BOOST_TEST(worst_ulps(x, pow(p, x), [p](Wide v) { return exact_pow(p, v); }) <= 2);
        }
    });
}

BOOST_AUTO_TEST_CASE(activations_over_the_whole_range) {
    // Both gelus round an argument that the exponential then magnifies, by up to its size.
    const std::vector<Function> functions{
        {"softplus", softplus, soft_plus, 8},
        {"logsigmoid", logsigmoid, [](Wide x) { return -soft_plus(-x); }, 8},
        {"elu", elu, [](Wide x) { return x > 0 ? x : std::expm1(x); }, 8},
        {"mish", mish, [](Wide x) { return gated(x, std::tanh(soft_plus(x))); }, 16},
        {"swish", swish, [](Wide x) { return gated(x, logistic(x)); }, 8},
        {"hardswish", hardswish, [](Wide x) { return gated(x, std::clamp<Wide>((x + 3) / 6, 0, 1)); }, 4},
        {"lisht", lisht, [](Wide x) { return x * std::tanh(x); }, 8},
        {"softsign", softsign, [](Wide x) { return std::isinf(x) ? std::copysign(Wide{1}, x) : x / (1 + std::abs(x)); },
         4},
        {"logcosh", logcosh,
         [](Wide x) {
             return std::abs(x) > 100 ? std::abs(x) - std::numbers::ln2_v<Wide>
                                      : std::log1p(2 * std::pow(std::sinh(x / 2), 2));
         },
         12},
        {"tanhshrink", tanhshrink,
         [](Wide x) {
             Wide rest = 0;  // of Lambert's continued fraction, tanh(x) = x / (1 + rest)
             for (int odd = 31; odd > 1; odd -= 2) {
                 rest = x * x / (odd + rest);
             }
             return std::abs(x) < 1 ? x * rest / (1 + rest) : x - std::tanh(x);
         },
         32},
        {"gelu", gelu,
         [](Wide x) {
             return gated(x, logistic(std::sqrt(8 / std::numbers::pi_v<Wide>) * x * (1 + 0.044715L * x * x)));
         },
         4096},
        {"gelu_erf", gelu_erf, [](Wide x) { return gated(x, std::erfc(-x / std::sqrt(Wide{2})) / 2); }, 4096}};
    on_every_target([&](DType dtype) {
        // A gate that is no longer a normal number has lost its digits, though its product with x may be one.
        const Tensor all = whole_range(dtype);
        const double edge = dtype == DType::float32 ? 87 : 708;
        const Tensor x = where((all < -edge) & (all > -1.2 * edge), 0, all);
        for (const Function& function : functions) {
            const Tensor at =
                function.ours == TensorFunction{gelu} ? where(abs(x + std::cbrt(14 * edge)) < 1.5, 0, x) : x;
            BOOST_TEST_INFO(function.name);
            BOOST_TEST(worst_ulps(at, function.ours(at), function.exact) <= function.ulps);
        }
    });
}

BOOST_AUTO_TEST_CASE(values_and_slopes_at_the_infinities) {
    struct Limits {
        TensorFunction function;
        std::vector<double> values_then_slopes;
    };
    const double scale = detail::selu_scale;
    const std::vector<double> ramp{0, infinity, 0, 1};
    const std::vector<double> step{-1, 1, 0, 0};
    const std::vector<double> line{-infinity, infinity, 1, 1};
    const std::vector<double> vee{infinity, infinity, -1, 1};
    const std::vector<Limits> all{{relu, ramp},
                                  {trelu, ramp},
                                  {softplus, ramp},
                                  {mish, ramp},
                                  {swish, ramp},
                                  {hardswish, ramp},
                                  {gelu, ramp},
                                  {gelu_erf, ramp},
                                  {[](const Tensor& x) { return leakyrelu(x, 0); }, ramp},
                                  {tanh, step},
                                  {hardtanh, step},
                                  {softsign, step},
                                  {tanhshrink, line},
                                  {softshrink, line},
                                  {lisht, vee},
                                  {logcosh, vee},
                                  {sigmoid, {0, 1, 0, 0}},
                                  {hardsigmoid, {0, 1, 0, 0}},
                                  {relu6, {0, 6, 0, 0}},
                                  {elu, {-1, infinity, 0, 1}},
                                  {celu, {-1, infinity, 0, 1}},
                                  {selu, {-scale * detail::selu_alpha, infinity, 0, scale}},
                                  {logsigmoid, {-infinity, 0, 1, 0}},
                                  {leakyrelu, {-infinity, infinity, 0.01, 1}}};
    const Tensor x = values({2}, {-infinity, infinity});
    for (const Limits& limits : all) {
        const Tensor slopes = gradient([&](const Tensor& v) { return sum(limits.function(v)); }, x)[x];
        BOOST_TEST_INFO(detail::function_name(limits.function));
        BOOST_TEST(holds(cat({limits.function(x), slopes}, 0), limits.values_then_slopes));
    }
    for (const std::int64_t length : {3, 40}) {
        const Tensor logits = pad(values({1, 3}, {infinity, 5, -infinity}), {0, 0, 0, length - 3});
        BOOST_TEST(holds(slice(softmax(logits), 1, 0, 3), {1, 0, 0}));
        BOOST_TEST(holds(slice(logsoftmax(logits), 1, 0, 3), {0, -infinity, -infinity}));
    }
}

BOOST_AUTO_TEST_CASE(losses_near_their_minimum) {
    const double small = 0x1p-20;
    const auto row = [](const std::vector<double>& list) { return values({1, list.size()}, list); };
    for (const std::int64_t length : {2, 40}) {
        const Tensor logits = pad(row({30, 0}), {0, 0, 0, length - 2}, {.value = -infinity});
        const Tensor first = zeros({1}, on_device(DType::int64));
        BOOST_TEST(near(slice(logsoftmax(logits), 1, 0, 1), -std::exp(-30), 1e-5));
        BOOST_TEST(near(logitcrossentropy(logits, first), std::exp(-30), 1e-5));
        const auto loss = [&](const Tensor& z) { return logitcrossentropy(z, first); };
        BOOST_TEST(near(slice(gradient(loss, logits)[logits], 1, 0, 1), -std::exp(-30), 1e-5));
        BOOST_TEST(near(logsumexp(logits - 30), std::exp(-30), 1e-5));
    }
    BOOST_TEST(near(binarycrossentropy(row({1e-9}), row({0}), {.eps = 0}), 1e-9, 1e-5));
    BOOST_TEST(near(binary_focal_loss(row({1e-9}), row({0}), {.gamma = 1, .eps = 0}), 1e-18, 1e-5));
    BOOST_TEST(near(crossentropy(row({1 - small, small}), row({1, 0}), {.eps = 1e-8}), small - 1e-8, 1e-5));
    BOOST_TEST(near(msle(row({3 + small}), row({3}), {.eps = 0}), small * small / 9, 1e-5));
    // To second order, the divergence is the sum of d^2 / (2 y).
    BOOST_TEST(near(kldivergence(row({0.5 + 0x1p-10, 0.5 - 0x1p-10}), row({0.5, 0.5}), {.eps = 0}), 2 * small, 1e-3));
    BOOST_TEST(near(dice_coeff_loss(row({1 - small}), row({1})), small * small / 3, 1e-5));
    BOOST_TEST(near(tversky_loss(row({1e-9, 1}), row({0, 1}), {.beta = 0.5}), 0.25e-9, 1e-5));
    BOOST_TEST(near(logitbinarycrossentropy(row({30}), row({1})), std::exp(-30), 1e-5));
}

// On a GPU, these sums are cuBLAS's and cuDNN's.
BOOST_AUTO_TEST_CASE(long_products, *test::only_on_the_cpu()) {
    constexpr std::int64_t n = 1 << 22;
    const double tenth = 0.1F;
    const double products = static_cast<double>(n) * tenth * tenth;
    const Tensor flat = full({n}, tenth);
    const Tensor columns = reshape(flat, {n / 2, 2});
    BOOST_TEST(near(matmul(flat, flat), products, 1e-5));
    BOOST_TEST(near(matmul(transpose(columns), columns), products / 2, 1e-5));
    BOOST_TEST(near(linear(reshape(flat, {2, -1}), reshape(flat, {2, -1}), ones({2}), relu), products / 2 + 1, 1e-5));
    const Conv conv(ones({1, 1, 1}), zeros({1}));
    const Gradients grads = gradient([&](const Conv& c) { return sum(tenth * c(reshape(flat, {4, 1, -1}))); }, conv);
    BOOST_TEST(near(grads[conv.weight], products, 1e-5));
    BOOST_TEST(near(grads[conv.bias], static_cast<double>(n) * tenth, 1e-5));
}

BOOST_AUTO_TEST_CASE(the_extreme_of_infinities_is_infinite) {
    constexpr double endless = std::numeric_limits<double>::infinity();
    on_every_target([&](DType dtype) {
        BOOST_TEST(max(full({2, 9}, -endless, on_device(dtype))).item<double>() == -endless);
        BOOST_TEST(min(full({2, 9}, endless, on_device(dtype))).item<double>() == endless);
    });
}

BOOST_AUTO_TEST_CASE(long_sums) {
    const std::int64_t n = test::device() == Device::cpu() ? 1 << 22 : 1 << 10;
    const double tenth = 0.1F;
    const Tensor flat = full({n}, tenth, on_device());
    BOOST_TEST(near(sum(flat), static_cast<double>(n) * tenth, 1e-5));
    BOOST_TEST(near(mean(reshape(flat, {n / 2, 2}), {0}), tenth, 1e-5));
    BOOST_TEST(near(softmax(flat, {0}), 1 / static_cast<double>(n), 1e-5));
    BOOST_TEST(near(GlobalMeanPool()(reshape(flat, {1, 1, n})), tenth, 1e-5));
    // Values of 1000 and 1000.25 in turn.
    const Tensor offset = reshape(broadcast_to(values({2}, {1000, 1000.25}), {n / 2, 2}), {n, 1});
    BOOST_TEST(near(batch_norm(offset, {}, {}, 0).variance, 1.0 / 64, 1e-5));
}

BOOST_AUTO_TEST_CASE(a_count_makes_no_wide_copy) {
    const Tensor bytes = ones({1 << 20}, on_device(DType::uint8));
    const Tensor mask = cast<bool>(bytes);
    release_cached_memory(test::device());
    BOOST_TEST((sum(bytes) + sum(mask)).item<std::int64_t>() == 2 << 20);
    BOOST_TEST(memory_stats(test::device()).bytes_cached < 1U << 17);
}

BOOST_AUTO_TEST_SUITE_END()
