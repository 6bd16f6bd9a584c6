// A saved Predictor at each of its lengths, against the plain call of its model.
#include "inference/models.hpp"

BOOST_AUTO_TEST_SUITE(dynamic_axes_test, *test::only_on_the_cpu())

using namespace test::models;
using test::close;
using test::Dice;
using test::throws;

namespace {

/// It agrees at every length of one axis that the model takes, and refuses the others.
void check_every_length(const Layer& model, Shape shape, Index axis, DType dtype = DType::float32) {
    Predictor predict = reloaded(Predictor(model, shape, {.dtype = dtype, .dynamic = {{.axis = axis}}}));
    for (; shape[axis] >= 0; --shape[axis]) {
        BOOST_TEST_CONTEXT(shape) {
            const Tensor x = is_floating(dtype) ? randn(shape) : randint(0, 50, shape);
            Tensor expected;
            try {
                expected = model(x);
            } catch (const Error&) {
                BOOST_TEST(throws<ShapeError>([&] { predict(x); }));
                continue;
            }
            BOOST_TEST(close(predict(x), expected, 5e-5));
        }
    }
}

/// One step of decoding, with a cache of keys and a mask over the cached and the new ones.
struct Decoder {
    Dense project{{8, 8}};
    MultiHeadAttention attention{8, {.nheads = 2}};

    std::pair<Tensor, Tensor> operator()(const Tensor& x, const Tensor& cache, const Tensor& mask) const {
        const Tensor all = cat({cache, project(x)}, 1);
        const Tensor shown = all * unsqueeze(mask, 2) + reshape(sin(arange(all.shape()[1], options_of(x))), {1, -1, 1});
        return {attention(x, shown, shown, {.causal = true, .offset = cache.shape()[1]}).first, all};
    }
    FLUXNN_LAYER(Decoder, project, attention)
};

}  // namespace

BOOST_AUTO_TEST_CASE(sequence_models_take_every_length) {
    check_every_length(trained(Transformer()), {2, 20}, 1, DType::int64);
    check_every_length(trained(Transformer()), {5, 3}, 0, DType::int64);
    check_every_length(trained(Chain{LSTM({3, 40}), GRU({40, 32}), Dense({32, 2})}), {1, 12, 3}, 1);
    check_every_length(trained(Chain{OwnLoop(4), RNN({4, 4}, softsign)}), {2, 12, 4}, 1);
}

BOOST_AUTO_TEST_CASE(pads_and_sizes_follow_the_length) {
    check_every_length(trained(Chain{Conv({5}, {2, 3}, {.stride = 3, .pad = SamePad{.per_call = true}}),
                                     BatchNorm(3, relu), MaxPool({3}, {.stride = 2, .ceil_mode = true}),
                                     MeanPool({2}, {.ceil_mode = true}), ConvTranspose({4}, {3, 2}, {.stride = 2})}),
                       {1, 2, 70}, 2);
    check_every_length(Chain{Conv({3}, {2, 2}, {.pad = 1, .pad_mode = PadMode::reflect}),
                             Upsample(UpsampleMode::bilinear, {.scale = 2}), AdaptiveMeanPool({3})},
                       {1, 2, 20}, 2);
    check_every_length(SkipConnection(Chain{MaxPool({4}), Upsample(UpsampleMode::nearest, {.scale = 4})}, Add()),
                       {1, 2, 40}, 2);
}

BOOST_AUTO_TEST_CASE(what_the_cpp_does_with_a_length_is_followed) {
    const std::vector<Layer> models{
        [](const Tensor& x) { return x / std::sqrt(x.shape()[0] + 1.0); },
        [](const Tensor& x) { return x.shape()[0] == 37 ? -x : x + mean(x); },
        [](const Tensor& x) {
            return x.shape()[0] % 3 == 1 ? pad(x, {0, 2}) : exp(x);
        },
        [](const Tensor& x) { return slice(x, 0, std::max<Index>(x.shape()[0] - 20, 0)); },
        [](const Tensor& x) {
            return x * tensor(x.shape(), std::vector<float>(x.size(), 1.0F / static_cast<float>(x.size())));
        },
        [](const Tensor& x) {
            return cat({x, f32(tensor<Index>({2}, {x.size() * x.size(), x.size() / 7}))}, 0);
        }};
    for (const Layer& model : models) {
        check_every_length(model, {50}, 0);
    }
}

BOOST_AUTO_TEST_CASE(long_axes_are_followed_from_a_sample) {
    const Chain model = trained(
        Chain{Conv({9}, {1, 2}, {.stride = 5, .pad = SamePad{.per_call = true}}), MaxPool({3}, {.ceil_mode = true}),
              Conv({3}, {2, 2}, {.stride = 32, .pad = SamePad{.per_call = true}}), GlobalMeanPool()});
    Predictor predict = reloaded(Predictor(model, {9, 1, 48000}, {.dynamic = {{.axis = 0}, {.axis = 2}}}));
    const Dice dice(3);
    for (int i = 0; i < 30; ++i) {
        const Tensor x = randn({dice.between(1, 9), 1, dice.between(30, i % 2 == 0 ? 600 : 48000)});
        BOOST_TEST(close(predict(x), model(x), 5e-5));
    }
}

BOOST_AUTO_TEST_CASE(random_image_models_take_other_sizes) {
    for (int number = 0; number < test::cases(20); ++number) {
        BOOST_TEST_CONTEXT("model " << number) {
            seed(number);
            const Dice dice(number);
            const Chain model = random_image_model(dice, 2, 3);
            Predictor predict =
                reloaded(Predictor(model, {3, 3, 24, 30}, {.dynamic = {{.axis = 0}, {.axis = 2}, {.axis = 3}}}));
            for (int i = 0; i < 6; ++i) {
                const Tensor x = randn({dice.between(1, 3), 3, dice.between(1, 24), dice.between(1, 30)});
                BOOST_TEST(close(predict(x), model(x), 5e-5));
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(a_cache_of_keys_grows_from_nothing) {
    const Decoder model;
    Predictor step = reloaded(Predictor(model, {{1, 4, 8}, {1, 20, 8}, {1, 24}},
                                        {.dynamic = {{.input = 0, .axis = 1, .name = "new"},
                                                     {.input = 1, .axis = 1, .name = "past"},
                                                     {.input = 2, .axis = 1, .name = "total"}}}));
    Tensor cache = zeros({1, 0, 8});
    for (const Index count : {3, 1, 1, 4, 2, 1, 4, 4, 4}) {
        const Tensors inputs{randn({1, count, 8}), cache, rand({1, cache.shape()[1] + count})};
        const Tensors outputs = step.apply(inputs);
        BOOST_TEST(close(outputs[0], Layer(model).apply(inputs)[0], 5e-5));
        cache = outputs[1];
    }
    BOOST_TEST(throws<ShapeError>([&] { step.resize({{1, 1, 8}, {1, 5, 8}, {1, 7}}); }, "has to be 6"));
}

BOOST_AUTO_TEST_CASE(resize_serves_spans_and_a_refused_one_changes_nothing) {
    Predictor add([](const Tensor& a, const Tensor& b) { return a + b; }, {{8}, {8}},
                  {.dynamic = {{.axis = 0, .multiple = 2}}});
    add.resize({{2}, {2}});
    BOOST_TEST(throws<ShapeError>([&] { add.resize({{3}, {3}}); }, "multiples of 2"));
    BOOST_TEST(throws<ShapeError>([&] { add.resize({{2}, {4}}); }, "as long as"));
    BOOST_TEST(throws<ShapeError>([&] { add.resize({{10}, {10}}); }, "(8)"));
    BOOST_TEST(test::holds(add(ones({4}), ones({4})), {2, 2, 2, 2}));
    BOOST_TEST(add.output_shape() == Shape{2});
    std::vector<float> sums(2);
    add({std::array{1.0F, 2.0F}, std::array{10.0F, 20.0F}}, {sums});
    BOOST_TEST((sums == std::vector<float>{11, 22}));
}

BOOST_AUTO_TEST_CASE(wrong_entries_are_refused) {
    const Layer add = [](const Tensor& a, const Tensor& b) { return a + b; };
    const auto with = [&](const std::vector<DynamicLength>& dynamic) {
        Predictor(add, {{6, 1}, {6, 4}}, {.dynamic = dynamic});
    };
    BOOST_TEST(throws<ArgumentError>([&] { with({{.input = 2}}); }, "no input 2"));
    BOOST_TEST(throws<Error>([&] { with({{.axis = 2}}); }, "axis"));
    BOOST_TEST(throws<ShapeError>([&] { with({{.axis = 1}}); }, "has to equal"));
    BOOST_TEST(throws<ShapeError>([&] { with({{.axis = 0, .multiple = 4}}); }, "multiple of 4"));
    BOOST_TEST(throws<ArgumentError>([&] { with({{.axis = 0}, {.input = 1, .axis = 0}}); }, "two entries"));
}

BOOST_AUTO_TEST_SUITE_END()
