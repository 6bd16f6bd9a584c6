// A Predictor against the plain call of its model.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/frozen.hpp>

#include <thread>

#include "support/dice.hpp"
#include "support/plans.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(predictor_test)

using namespace fluxnn;
using test::close;
using test::Dice;
using test::throws;

namespace {

/// Fresh biases are 0 and fresh statistics do nothing, which would hide a fault in folding them.
template <class M>
M trained(M model) {
    for (const NamedTensor& named : named_tensors(model)) {
        if (is_floating(named.value.dtype()) && named.value.rank() == 1) {
            copyto(named.value, 0.5 + rand_like(named.value));
        }
    }
    return model;
}

void check_agrees(const Layer& model, const Tensor& x, int threads = 1) {
    Predictor predict(model, x.shape(), {.dtype = x.dtype(), .threads = threads});
    const Tensor expected = model(x);
    BOOST_TEST(predict.output_shape() == expected.shape());
    BOOST_TEST(close(predict(x), expected, expected.dtype() == DType::float64 ? 1e-11 : 3e-5));
    BOOST_TEST(close(Predictor(predict)(x), predict(x), 0));
}

Chain random_image_model(const Dice& dice, std::int64_t rank, std::int64_t channels) {
    std::vector<Layer> layers;
    const auto all = [&](std::int64_t value) { return Ints::filled(rank, value); };
    for (std::int64_t left = dice.between(1, 4); left > 0; --left) {
        const auto next = dice.pick<std::int64_t>({1, 3, 12, 17, 40});
        const Ints kernel = dice.flip() ? all(3) : dice.list(rank, 1, 4);
        const std::int64_t kind = dice.between(0, 5);
        if (kind <= 1) {
            layers.emplace_back(
                Conv(kernel, {channels, next}, {.stride = dice.between(1, 2), .pad = SamePad(), .bias = dice.flip()}));
        } else if (kind == 2) {
            layers.emplace_back(ConvTranspose(kernel, {channels, next}, {.stride = dice.between(1, 2)}));
        } else if (kind == 3) {
            layers.emplace_back(DepthwiseConv(kernel, {channels, channels}, {.pad = SamePad()}));
        } else if (kind == 4) {
            layers.emplace_back(
                SkipConnection(Chain{Conv(all(3), {channels, channels}, {.pad = 1}), BatchNorm(channels)}, Add()));
        } else {
            layers.emplace_back(MaxPool(all(2), {.pad = SamePad()}));
        }
        channels = kind <= 2 ? next : channels;
        layers.push_back(dice.pick<Layer>({BatchNorm(channels, relu), BatchNorm(channels, swish),
                                           GroupNorm(channels, 1), Dropout(0.5), Layer(relu)}));
    }
    layers.insert(layers.end(), {GlobalMeanPool(), Layer(flatten), Dense({channels, 70}), BatchNorm(70, tanh),
                                 Dense({70, dice.between(1, 130)})});
    return trained(Chain(layers));
}

struct Transformer {
    Embedding embed{{50, 16}};
    LayerNorm norm{16};
    MultiHeadAttention attention{16, {.nheads = 2}};
    Dense head{{16, 5}, gelu};

    Tensor operator()(const Tensor& ids) const {
        const Tensor x = embed(ids) + embed(arange(ids.shape()[1], {.device = ids.device()}));
        return head(x + attention(norm(x), {.causal = true}).first);
    }
    FLUXNN_LAYER(Transformer, embed, norm, attention, head)
};

struct Counter {
    Buffer calls = zeros({1});

    Tensor operator()(const Tensor& x) const {
        copyto(calls, calls + 1);
        return x * calls;
    }
    FLUXNN_LAYER(Counter, calls)
};

/// How many stages of the model's frozen graph match a pattern.
std::int64_t frozen_stages(const Layer& model, const Shape& input, const test::Optimised::Pattern& pattern) {
    detail::Freezer freezer(1);
    const detail::FrozenPlan plan =
        freezer.freeze([&] { return model.apply({freezer.variable(input, DType::float32)}); });
    detail::Graph graph = plan.graph().clone();
    return std::ranges::count_if(optimise(graph), pattern);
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
    BOOST_TEST(frozen_stages(trained(Chain{conv, BatchNorm(4, relu)}), {1, 1, 8, 8},
                             test::computes(detail::BinaryOp::multiply)) == 0);
    const Chain shared = trained(Chain{conv, SkipConnection(BatchNorm(4, relu), Add())});
    BOOST_TEST(frozen_stages(shared, {1, 1, 8, 8}, test::computes(detail::BinaryOp::multiply)) == 1);
    check_agrees(shared, randn({1, 1, 8, 8}));
}

BOOST_AUTO_TEST_CASE(constants_are_computed_once, *test::only_on_the_cpu()) {
    const Layer positions = [](const Tensor& x) {
        static const Tensor table = cos(arange(5, options_of(x)));  // the Predictor's recording is the first call
        return x + sin(arange(5, options_of(x))) * table;
    };
    Predictor predict(positions, {2, 5});
    BOOST_TEST(frozen_stages(positions, {2, 5}, test::computes(detail::UnaryOp::sin)) == 0);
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

BOOST_AUTO_TEST_CASE(copies_serve_threads, *test::only_on_the_cpu()) {
    const Chain model = trained(Chain{Conv({3, 3}, {16, 16}, relu), Layer(flatten), Dense({16 * 36, 3})});
    const Predictor original(model, {1, 16, 8, 8});
    std::array<Tensor, 3> inputs;
    std::array<Tensor, 3> outputs;
    std::vector<std::thread> threads;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        inputs[i] = randn({1, 16, 8, 8});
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
    BOOST_TEST(
        throws<ArgumentError>([] { Predictor([](const Tensor& x) { return x + randn_like(x); }, {3}); }, "random"));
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

BOOST_AUTO_TEST_SUITE_END()
