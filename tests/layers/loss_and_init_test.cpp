// Losses and activations at extreme values, class encodings, and initialisers.
#include <fluxnn/fluxnn.hpp>

#include <cmath>
#include <numbers>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(loss_and_init_test)

using namespace fluxnn;
using namespace test;

namespace {

using In = const Tensor&;
constexpr double inf = std::numeric_limits<double>::infinity();

Tensor classes(const std::vector<double>& list) { return values({list.size()}, list, DType::int64); }

/// The value of `f` at `x`, then the gradient of its sum.
Tensor value_and_slope(const std::function<Tensor(In)>& f, In x) {
    Tensor y;
    const Tensor slope = gradient([&](In in) { return sum(y = f(in)); }, x)[x];
    return cat({reshape(y, {-1}), reshape(slope, {-1})}, 0);
}

Outcome has_moments(In x, double centre, double deviation) {
    const Tensor scaled = (f64(x) - centre) / deviation;
    return holds(stack({mean(scaled), sqrt(var(scaled)) - 1}), {0, 0}, 0.025);
}

}  // namespace

BOOST_AUTO_TEST_CASE(activations_follow_their_asymptotes) {
    struct Case {
        Activation f;
        double left_offset, left_slope, right_offset, right_slope;
    };
    const std::vector<Case> cases{
        {relu6, 0, 0, 6, 0},      {leakyrelu, 0, 0.01, 0, 1}, {trelu, 0, 0, 0, 1},
        {elu, -1, 0, 0, 1},       {celu, -1, 0, 0, 1},        {selu, -1.7580993408, 0, 0, 1.0507009874},
        {softplus, 0, 0, 0, 1},   {mish, 0, 0, 0, 1},         {logcosh, 0, -1, 0, 1},
        {logsigmoid, 0, 1, 0, 0}, {hardsigmoid, 0, 0, 1, 0},  {swish, 0, 0, 0, 1},
        {hardswish, 0, 0, 0, 1},  {hardtanh, -1, 0, 1, 0},    {tanhshrink, 0, 1, 0, 1},
        {lisht, 0, -1, 0, 1},     {softsign, -1, 0, 1, 0},    {softshrink, 0, 1, 0, 1},
        {gelu, 0, 0, 0, 1},       {gelu_erf, 0, 0, 0, 1},
    };
    for (const auto& [f, left, left_slope, right, right_slope] : cases) {
        for (const double huge : {1e8, 3e38, 1e308}) {
            BOOST_TEST_CONTEXT(f.name() << " at " << huge) {
                const Tensor x = values({2}, {-huge, huge}, huge > 1e39 ? DType::float64 : DType::float32);
                BOOST_TEST(holds(value_and_slope(f, x),
                                 {left - left_slope * huge, right + right_slope * huge, left_slope, right_slope}));
            }
        }
        BOOST_TEST(holds(f(values({1}, {NAN})), {NAN}));
        BOOST_TEST(f.name() != "<function>");
    }
}

BOOST_AUTO_TEST_CASE(smooth_activations_are_smooth_at_zero) {
    const auto derivatives = [](const Activation& f) {
        const auto slope = [&](In x) { return gradient([&](In in) { return sum(f(in)); }, x)[x]; };
        return value_and_slope(slope, values({1}, {0}));
    };
    BOOST_TEST(holds(derivatives(softplus), {0.5, 0.25}));
    BOOST_TEST(holds(derivatives(logsigmoid), {0.5, -0.25}));
    BOOST_TEST(holds(derivatives(logcosh), {0, 1}));
    BOOST_TEST(holds(derivatives(mish), {0.6, 0.64}));
    BOOST_TEST(holds(derivatives(elu), {1, 1}));
}

BOOST_AUTO_TEST_CASE(rrelu_is_random_only_in_training) {
    const Tensor x = full({20000}, -1, on_device());
    BOOST_TEST(close(rrelu(x), x * (11.0 / 48)));
    const Tensor slopes = gradient([](In in) { return sum(rrelu(in)); }, x)[x];
    BOOST_TEST(has_moments(slopes, 11.0 / 48, 5.0 / 24 / std::sqrt(12)));
    BOOST_TEST(throws<ArgumentError>([&] { rrelu(x, 0.5, 0.1); }, "rrelu"));
    BOOST_TEST(throws<ArgumentError>([&] { celu(x, 0); }, "alpha"));
    BOOST_TEST(throws<ArgumentError>([&] { softshrink(x, -1); }, "lambda"));
    BOOST_TEST(throws<ArgumentError>([] { gelu(classes({1})); }, "gelu"));
}

BOOST_AUTO_TEST_CASE(cross_entropies_hold_for_extreme_logits) {
    const Tensor logits = values({2, 3}, {1e8, -1e8, -inf, 1e8, 1e8, -inf});
    const Tensor target = classes({1, 0});
    const std::vector<double> expected{2e8, std::numbers::ln2, 1, -1, 0, -0.5, 0.5, 0};
    for (const Tensor& y : {target, onehotbatch(target, 3)}) {
        for (const Tensor& weights : {Tensor(), ones({3}, on_device())}) {
            const LogitCrossEntropyOptions options{.agg = Agg::none, .class_weights = weights};
            BOOST_TEST(
                holds(value_and_slope([&](In p) { return logitcrossentropy(p, y, options); }, logits), expected));
        }
    }
    const Tensor y = values({5}, {0, 1, 1, 0, 1});
    const auto binary = [&](In p) { return logitbinarycrossentropy(p, y, {.agg = Agg::none}); };
    BOOST_TEST(holds(value_and_slope(binary, values({5}, {-inf, inf, 1e8, 1e8, 0})),
                     {0, 0, 0, 1e8, std::numbers::ln2, 0, 0, 0, 1, -0.5}));
}

BOOST_AUTO_TEST_CASE(certain_predictions_cost_nothing) {
    const Tensor y = values({1, 2}, {0, 1});
    BOOST_TEST(holds(value_and_slope([&](In p) { return crossentropy(p, y, {.eps = 0}); }, deepcopy(y)), {0, 0, -1}));
    BOOST_TEST(holds(value_and_slope([&](In p) { return poisson_loss(p, y); }, deepcopy(y)), {0.5, 0.5, 0}));
    BOOST_TEST(holds(value_and_slope([&](In p) { return focal_loss(p, y, {.gamma = 0.5}); }, deepcopy(y)), {0, 0, 0}));
    BOOST_TEST(holds(binary_focal_loss(y, y, {.gamma = 0.5}), {0}));
    BOOST_TEST(holds(binarycrossentropy(y, y, {.eps = 0}), {0}));
    BOOST_TEST(holds(kldivergence(y, y), {0}));
    BOOST_TEST(holds(crossentropy(1 - y, y), {23 * std::numbers::ln2}));  // -log of each type's epsilon
    BOOST_TEST(holds(crossentropy(f64(1 - y), f64(y)), {52 * std::numbers::ln2}));
}

BOOST_AUTO_TEST_CASE(nothing_kept_is_zero) {
    const Tensor logits = values({2, 2}, {1, -inf, 3, 4});
    const LogitCrossEntropyOptions options{
        .class_weights = ones({2}, on_device()), .ignore_index = -100, .label_smoothing = 0.1};
    const auto loss = [&](In p) { return logitcrossentropy(p, classes({-100, -100}), options); };
    BOOST_TEST(holds(value_and_slope(loss, logits), {0, 0, 0, 0, 0}));
    BOOST_TEST(holds(logitcrossentropy(zeros({0, 2}, on_device()), classes({})), {0}));
}

BOOST_AUTO_TEST_CASE(losses_refuse_bad_input) {
    const Tensor p = rand({3, 3}, on_device());
    const Tensor row = rand({1, 3}, on_device());
#define CHECK_REFUSES(loss) BOOST_TEST(throws<ShapeError>([&] { loss(p, row); }, #loss ": the prediction has shape"))
    CHECK_REFUSES(mae);
    CHECK_REFUSES(mse);
    CHECK_REFUSES(msle);
    CHECK_REFUSES(huber_loss);
    CHECK_REFUSES(crossentropy);
    CHECK_REFUSES(logitcrossentropy);
    CHECK_REFUSES(binarycrossentropy);
    CHECK_REFUSES(logitbinarycrossentropy);
    CHECK_REFUSES(kldivergence);
    CHECK_REFUSES(poisson_loss);
    CHECK_REFUSES(hinge_loss);
    CHECK_REFUSES(squared_hinge_loss);
    CHECK_REFUSES(focal_loss);
    CHECK_REFUSES(binary_focal_loss);
    CHECK_REFUSES(siamese_contrastive_loss);
    CHECK_REFUSES(dice_coeff_loss);
    CHECK_REFUSES(tversky_loss);
#undef CHECK_REFUSES
    const Tensor y = classes({0, 1, 7});
    BOOST_TEST(throws<ArgumentError>([&] { logitcrossentropy(p, y); }, "class 7 is out of range"));
    BOOST_TEST(throws<ShapeError>([&] { logitcrossentropy(p, y, {.class_weights = row}); }, "class_weights"));
    BOOST_TEST(throws<ArgumentError>([&] { logitcrossentropy(p, p, {.ignore_index = 0}); }, "ignore_index"));
    BOOST_TEST(throws<ArgumentError>([&] { logitcrossentropy(p, p, {.label_smoothing = 2}); }, "label_smoothing"));
    BOOST_TEST(throws<ShapeError>([&] { crossentropy(p, y); }, "onehotbatch"));
    BOOST_TEST(throws<ArgumentError>([&] { mse(p, f64(p)); }, "mse"));
    BOOST_TEST(throws<ArgumentError>([&] { huber_loss(p, p, {.delta = -1}); }, "delta"));
}

BOOST_AUTO_TEST_CASE(one_hot_and_back) {
    const Tensor labels = values({1, 2}, {2, 0}, DType::int64);
    BOOST_TEST(close(onehotbatch(labels, 3, {.axis = 1}), values({1, 3, 2}, {0, 1, 0, 0, 1, 0})));
    const Tensor last = onehotbatch(labels, 3, {.axis = -1, .dtype = DType::boolean});
    BOOST_TEST(last.dtype() == DType::boolean);
    BOOST_TEST(close(last, values({1, 2, 3}, {0, 0, 1, 1, 0, 0})));
    BOOST_TEST(close(onecold(last, {.axis = -1}), labels));
    BOOST_TEST(throws<ArgumentError>([&] { onehotbatch(labels, 2, {.axis = 1}); }, "index 2 is out of range"));
    BOOST_TEST(throws<ArgumentError>([&] { onehotbatch(f32(labels), 3); }, "int64"));
}

BOOST_AUTO_TEST_CASE(categorical_samples_have_the_right_frequencies) {
    const auto frequencies = [](In logits) {
        return mean(onehotbatch(sample_categorical(broadcast_to(logits, {20000, 3})), 3), 0);
    };
    BOOST_TEST(holds(frequencies(log(values({3}, {0.1, 0.6, 0.3}))), {0.1, 0.6, 0.3}, 0.01));
    BOOST_TEST(holds(frequencies(values({3}, {1e30, -inf, 1e30})), {0.5, 0, 0.5}, 0.01));
}

BOOST_AUTO_TEST_CASE(no_class_comes_of_impossible_scores) {
    const double nan = std::nan("");
    for (const std::vector<double>& row : {std::vector{-inf, nan, 0.0}, {-inf, -inf, -inf}, {0.0, inf, inf}}) {
        const Tensor logits = stack({values({3}, {1, 2, 3}), values({3}, row)});
        BOOST_TEST(throws<ArgumentError>([&] { sample_categorical(logits); }, "give no probabilities"));
    }
    BOOST_TEST(throws<ArgumentError>([&] { onecold(values({1, 2}, {nan, 1})); }, "onecold: a score is NaN"));
    BOOST_TEST(holds(onecold(values({1, 3}, {-inf, inf, 0})), {1}));
}

BOOST_AUTO_TEST_CASE(random_initialisers_have_their_moments) {
    const Shape shape{100, 25, 3, 4};  // fan in 300, fan out 1200
    BOOST_TEST(has_moments(glorot_uniform(shape), 0, std::sqrt(2.0 / 1500)));
    BOOST_TEST(holds(max(glorot_uniform({300, 200})) / std::sqrt(6.0 / 500), {1}, 1e-3));
    BOOST_TEST(has_moments(glorot_uniform({20000}), 0, std::sqrt(2.0 / 20001)));
    BOOST_TEST(has_moments(glorot_normal({.gain = 3})(shape), 0, 3 * std::sqrt(2.0 / 1500)));
    BOOST_TEST(has_moments(kaiming_uniform(shape), 0, std::sqrt(2.0 / 300)));
    BOOST_TEST(has_moments(kaiming_normal(shape), 0, std::sqrt(2.0 / 300)));
    BOOST_TEST(has_moments(lecun_normal(shape), 0, std::sqrt(1.0 / 300)));
    BOOST_TEST(has_moments(rand32(shape), 0.5, std::sqrt(1.0 / 12)));
    BOOST_TEST(has_moments(randn32(shape), 0, 1));
    // From scipy.stats.truncnorm.
    BOOST_TEST(has_moments(truncated_normal(shape), 0, 0.879626));
    BOOST_TEST(has_moments(truncated_normal({.mean = 1, .std = 2, .lo = 21, .hi = inf})(shape), 21.196186, 0.194375));
    BOOST_TEST(close(kaiming_normal(shape, {.rng = Rng(4)}), kaiming_normal({.rng = Rng(4)})(shape), 0));
    BOOST_TEST(has_moments(Dense({300, 100}, {.init = kaiming_normal}).weight, 0, std::sqrt(2.0 / 300)));
}

BOOST_AUTO_TEST_CASE(structured_initialisers) {
    const Tensor wide = flatten(orthogonal({3, 2, 2, 2}, {.gain = 2}));
    const Tensor tall = orthogonal({5, 3});
    BOOST_TEST(holds(matmul(wide, transpose(wide)), {4, 0, 0, 0, 4, 0, 0, 0, 4}));
    BOOST_TEST(holds(matmul(transpose(tall), tall), {1, 0, 0, 0, 1, 0, 0, 0, 1}));
    Tensors corners;  // without the sign correction, QR gives them all one sign
    std::generate_n(std::back_inserter(corners), 200, [] { return orthogonal({2, 2}); });
    BOOST_TEST(holds(mean(stack(corners), 0), {0, 0, 0, 0}, 0.2));

    BOOST_TEST(holds(sum(sparse_init({.sparsity = 0.25})({10, 3}) == 0, 0), {3, 3, 3}));
    BOOST_TEST(has_moments(sparse_init({200, 100}, {.sparsity = 0}), 0, 0.01));
    BOOST_TEST(holds(identity_init({3, 2}, {.gain = 2, .shift = -1}), {0, 2, 0, 0, 2, 0}));
    BOOST_TEST(holds(identity_init({2}), {0, 0}));
    const Tensor image = randn({1, 2, 4, 4});
    BOOST_TEST(close(Conv({3, 4}, {2, 2}, {.pad = SamePad(), .init = identity_init})(image), image));
}

BOOST_AUTO_TEST_CASE(initialisers_refuse_bad_input) {
    BOOST_TEST(throws<ShapeError>([] { orthogonal({3}); }, "two or more axes"));
    BOOST_TEST(throws<ArgumentError>([] { sparse_init({2, 2}, {}); }, "required"));
    BOOST_TEST(throws<ShapeError>([] { sparse_init({2}, {.sparsity = 0.5}); }, "matrix"));
    BOOST_TEST(throws<ArgumentError>([] { truncated_normal({2}, {.lo = 3, .hi = 1}); }, "no mass"));
    BOOST_TEST(throws<ArgumentError>([] { truncated_normal({2}, {.mean = 100}); }, "no mass"));
    BOOST_TEST(throws<ArgumentError>([] { glorot_normal({2}, {.gain = inf}); }, "gain"));
    BOOST_TEST(throws<ShapeError>([] { Init([](const Shape&) { return ones({1}); })({2}); }, "the result"));
}

BOOST_AUTO_TEST_SUITE_END()
