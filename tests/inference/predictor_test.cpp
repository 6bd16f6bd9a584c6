// A Predictor against the plain call of its model.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/text.hpp>

#include <thread>

#include "inference/models.hpp"
#include "support/plans.hpp"
#include "support/systems.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(predictor_test)

using namespace fluxnn;
using test::close;
using test::Dice;
using test::random_image_model;
using test::throws;
using test::trained;
using test::Transformer;

namespace {

void check_agrees(const Layer& model, const Tensor& x, int threads = 1) {
    Predictor predict(model, x.shape(), {.dtype = x.dtype(), .threads = threads});
    const Tensor expected = model(x);
    BOOST_TEST(predict.output_shape() == expected.shape());
    BOOST_TEST(close(predict(x), expected, expected.dtype() == DType::float64 ? 1e-11 : 3e-5));
    BOOST_TEST(close(Predictor(predict)(x), predict(x), 0));
}

struct Counter {
    Buffer calls = zeros({1});

    Tensor operator()(const Tensor& x) const {
        copyto(calls, calls + 1);
        return x * calls;
    }
    FLUXNN_LAYER(Counter, calls)
};

/// Whether the model's plan has an op of this name.
bool plan_has(const Layer& model, const Shape& input, std::string_view name) {
    return static_cast<bool>(test::mentions(detail::text(Predictor(model, input)), name));
}

}  // namespace

BOOST_AUTO_TEST_CASE(random_models_agree_with_their_plain_calls, *test::only_on_the_cpu()) {
    for (std::uint64_t number = 0; number < 120; ++number) {
        BOOST_TEST_CONTEXT("model " << number) {
            seed(number);
            const Dice dice(number);
            const std::int64_t rank = dice.between(1, 2);
            const std::int64_t channels = dice.between(1, 14);
            const Chain model = random_image_model(dice, rank, channels);
            const Tensor x = randn(test::image_shape(dice.pick({1, 1, 3}), channels, dice.list(rank, 5, 14)));
            number % 4 == 0 ? check_agrees(f64(model), f64(x)) : check_agrees(model, x, number % 4 == 1 ? 3 : 1);
        }
    }
}

BOOST_AUTO_TEST_CASE(products_of_every_width_agree_on_every_target, *test::only_on_the_cpu()) {
    test::on_every_target([](DType dtype) {
        for (const std::int64_t rows : {1, 2, 7, 150}) {
            for (const std::int64_t width : {1, 9, 64, 96, 200, 333}) {
                const Chain model = trained(Chain{Dense({330, width}, relu), Dense({width, 5}, sigmoid)});
                check_agrees(dtype == DType::float64 ? f64(model) : model, randn({rows, 330}, {dtype}), 2);
            }
        }
    });
}

BOOST_AUTO_TEST_CASE(sequence_models_agree, *test::only_on_the_cpu()) {
    check_agrees(trained(Chain{LSTM({3, 40}), GRU({40, 32}), Dense({32, 2})}), randn({1, 9, 3}));
    check_agrees(trained(Transformer()), randint(0, 50, {2, 11}));
}

BOOST_AUTO_TEST_CASE(a_model_on_any_device_keeps_its_mode_and_may_change_or_go) {
    std::optional<Chain> model = to(trained(Chain{Dense({4, 6}), BatchNorm(6), Dropout(0.5)}), test::device());
    const Tensor x = randn({3, 4}, test::on_device());
    const Tensor expected = (*model)(x);
    trainmode(*model);
    Predictor predict(*model, {3, 4});
    BOOST_TEST((modes(*model).front().get() == Mode::Setting::train));
    copyto((*model)[0].as<Dense>().weight, zeros({6, 4}));
    model.reset();
    BOOST_TEST(close(predict(x), expected, 1e-5));
}

BOOST_AUTO_TEST_CASE(batch_norm_is_folded_unless_its_input_has_another_use, *test::only_on_the_cpu()) {
    const Conv conv({3, 3}, {1, 4});
    BOOST_TEST(!plan_has(trained(Chain{conv, BatchNorm(4, relu)}), {1, 1, 8, 8}, "scale_channels"));
    const Chain shared = trained(Chain{conv, SkipConnection(BatchNorm(4, relu), Add())});
    BOOST_TEST(plan_has(shared, {1, 1, 8, 8}, "scale_channels"));
    check_agrees(shared, randn({1, 1, 8, 8}));
}

BOOST_AUTO_TEST_CASE(constants_are_computed_once, *test::only_on_the_cpu()) {
    const Layer positions = [](const Tensor& x) {
        static const Tensor table = cos(arange(5, options_of(x)));  // the Predictor's recording is the first call
        return x + sin(arange(5, options_of(x))) * table;
    };
    Predictor predict(positions, {2, 5});
    BOOST_TEST(!plan_has(positions, {2, 5}, "sin"));
    BOOST_TEST(plan_has(Layer(sin), {2, 5}, "sin"));
    const Tensor x = randn({2, 5});
    BOOST_TEST(close(predict(x), positions(x)));
}

BOOST_AUTO_TEST_CASE(several_inputs_and_outputs, *test::only_on_the_cpu()) {
    const Layer model = [](const Tensor& x, const Tensor& n) {
        return Tensors{transpose(x) * f32(n), argmax(x, 1), x, x, ones({2}), slice(x, 0, 0, 0)};
    };
    Predictor predict(model, {{2, 3}, {1, 2}}, {.dtypes = {DType::float32, DType::int64}});
    const Tensors inputs{randn({2, 3}), randint(0, 9, {1, 2})};
    BOOST_TEST(test::identical(predict.apply(inputs), model.apply(inputs)));
    BOOST_TEST(predict.output_count() == 6U);
    BOOST_TEST((predict.output_dtype(1) == DType::int64));

    Predictor add([](const Tensor& a, const Tensor& b) { return std::pair{a + b, a - b}; }, {{1, 2}, {1, 2}});
    std::vector<float> a{1, 2};
    std::array<float, 2> difference{};
    add({a, std::array<float, 2>{10, 20}}, {a, difference});
    BOOST_TEST((a == std::vector<float>{11, 22} && difference == std::array<float, 2>{-9, -18}));
}

BOOST_AUTO_TEST_CASE(copies_serve_threads, *test::only_on_the_cpu() * test::only_with_threads()) {
    const Chain model = trained(Chain{Conv({3, 3}, {16, 16}, relu), Layer(flatten), Dense({16 * 36, 3})});
    const Predictor original(model, {4, 16, 8, 8}, {.dynamic = {{.axis = 0}}});  // each thread plans its own length
    std::array<Tensor, 3> inputs;
    std::array<Tensor, 3> outputs;
    std::vector<std::thread> threads;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        inputs[i] = randn({1 + i, 16, 8, 8});
        threads.emplace_back([&, i] {
            Predictor own = original;
            for (int call = 0; call < 200; ++call) {
                outputs[i] = own(inputs[i]);
            }
        });
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        threads[i].join();
        BOOST_TEST(close(outputs[i], model(inputs[i]), 3e-5));
    }
}

BOOST_AUTO_TEST_CASE(what_cannot_be_planned_once_is_refused, *test::only_on_the_cpu()) {
    const Layer reads = [](const Tensor& x) { return sum(x).item<float>() > 0 ? x : -x; };
    BOOST_TEST(throws<ArgumentError>([&] { Predictor(Chain{Dense({2, 2}), reads}, {1, 2}); }, "reads a value"));
    BOOST_TEST(throws<ArgumentError>([&] { Predictor(reads, {1, 2}); }, "reads a value"));
    const Layer fixed_noise = [](const Tensor& x) { return x + randn(x.shape(), {.rng = Rng(1)}); };
    BOOST_TEST(throws<ArgumentError>([&] { Predictor(fixed_noise, {3}); }, "same random numbers"));
    const Counter counter;
    BOOST_TEST(throws<ArgumentError>([&] { Predictor(counter, {3}); }, "writes to"));
    BOOST_TEST(test::holds(counter.calls, {0}));
}

BOOST_AUTO_TEST_CASE(wrong_arguments_are_refused, *test::only_on_the_cpu()) {
    const Dense dense({4, 2});
    Predictor predict(dense, {1, 4});
    std::vector<float> four(4);
    std::vector<float> two(2);
    BOOST_TEST(throws<ShapeError>([&] { predict(ones({4, 1})); }, "(1, 4)"));
    BOOST_TEST(throws<ShapeError>([&] { predict(two, two); }, "input 0"));
    BOOST_TEST(throws<ShapeError>([&] { predict(four, four); }, "output 0"));
    BOOST_TEST(throws<ArgumentError>([&] { predict(std::vector<double>(4), two); }, "float64"));
    BOOST_TEST(throws<ArgumentError>([&] { predict.apply({}); }, "1 input"));
    BOOST_TEST(throws<ArgumentError>([&] { predict.output_shape(1); }, "no output 1"));
    BOOST_TEST(throws<ArgumentError>(
        [&] {
            gradient([&](const Tensor& x) { return sum(predict(x)); }, ones({1, 4}));
        },
        "no gradient"));
    BOOST_TEST(throws<ShapeError>([&] { Predictor(dense, {1, 3}); }, "Dense"));
    BOOST_TEST(throws<ShapeError>([&] { Predictor(dense, {0, 4}); }, "empty"));
    BOOST_TEST(throws<ArgumentError>([&] { Predictor(dense, {1, 4}, {.threads = 0}); }, "threads"));

    const Embedding embed({5, 3});
    Predictor look_up(embed, {2}, {.dtype = DType::int64});
    BOOST_TEST(throws<ArgumentError>([&] { look_up(tensor<std::int64_t>({2}, {1, 5})); }, "5"));
    BOOST_TEST(close(look_up(arange(2)), slice(embed.weight, 0, 0, 2)));
}

BOOST_AUTO_TEST_CASE(a_layer_that_remembers_earlier_calls_is_refused) {
    const auto sums =
        stateless([total = std::make_shared<Tensor>(zeros({1, 2}))](const Tensor& x) { return *total = *total + x; });
    BOOST_TEST(throws<ArgumentError>([&] { Predictor(sums, {1, 2}); }, "remembers"));
    const auto counts = stateless([calls = std::make_shared<int>()](const Tensor& x) { return x * ++*calls; });
    BOOST_TEST(throws<ArgumentError>([&] { Predictor(counts, {1, 2}); }, "remembers"));
    // Keeping an output to look at later changes no result.
    const auto shows = stateless([last = std::make_shared<Tensor>()](const Tensor& x) { return *last = 2 * x; });
    BOOST_TEST(test::holds(Predictor(shows, {1, 2})(ones({1, 2})), {2, 2}));
}

BOOST_AUTO_TEST_CASE(an_extreme_scale_is_not_folded_into_the_weights) {
    const Dense layer(tensor({2, 2}, {1, 2, 2, -1}), Tensor());
    for (const double spread : {0.0, 2e-38}) {
        const Layer model =
            stateless([layer, by = tensor({2}, {1.0, spread})](const Tensor& x) { return tanh(layer(x) / by); });
        BOOST_TEST(test::holds(Predictor(model, {1, 2})(full({1, 2}, 10)), {1, 1}));
    }
}

BOOST_AUTO_TEST_CASE(random_draws_follow_the_seed_and_a_copy_has_its_own_generator, *test::only_on_the_cpu()) {
    const Layer noisy = [](const Tensor& x) { return std::pair{x + rand_like(x), randn_like(x)}; };
    const Tensor x = zeros({2000});
    Predictor predict(noisy, x.shape(), {.seed = 7});
    seed(7);
    for (int call = 0; call < 2; ++call) {
        BOOST_TEST(test::identical(predict.apply({x}), noisy.apply({x})));
    }
    Predictor copy = predict;
    const Tensors third = predict.apply({x});
    BOOST_TEST(test::identical(copy.apply({x}), third));
    BOOST_TEST(!test::identical(copy.apply({x}), third));
    BOOST_TEST(
        !close(Predictor(noisy, x.shape(), {.seed = 8}).apply({x})[0], Predictor(noisy, x.shape()).apply({x})[0]));
}

BOOST_AUTO_TEST_SUITE_END()
