// SamePad{.per_call = true}, which is TensorFlow's "same" at every length.
#include <fluxnn/checkpoint.hpp>
#include <fluxnn/conv.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/convolution.hpp>
#include <fluxnn/inspect.hpp>
#include <fluxnn/layer.hpp>
#include <fluxnn/pool.hpp>

#include "support/dice.hpp"
#include "support/gradients.hpp"

BOOST_AUTO_TEST_SUITE(per_call_padding_test)

using namespace fluxnn;
using namespace test;

namespace {

const SamePad per_call{.per_call = true};

/// By the formula in TensorFlow's documentation of tf.nn.
Ints tensorflow_pads(const Ints& lengths, const Ints& kernel, const Ints& stride, const Ints& dilation, Side extra) {
    Ints pads;
    for (std::int64_t axis = 0; axis < lengths.size(); ++axis) {
        const std::int64_t outputs = (lengths[axis] + stride[axis] - 1) / stride[axis];
        const std::int64_t reach = (outputs - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis] + 1;
        const std::int64_t total = std::max<std::int64_t>(reach - lengths[axis], 0);
        const std::int64_t before = extra == Side::after ? total / 2 : total - total / 2;
        pads.push_back(before);
        pads.push_back(total - before);
    }
    return pads;
}

void check_alike(const Layer& actual, const Layer& expected, const Tensor& x) {
    const Inputs got = value_and_gradients([&](const Inputs& in) { return actual(in[0]); }, {x});
    const Inputs wanted = value_and_gradients([&](const Inputs& in) { return expected(in[0]); }, {x});
    BOOST_TEST(close(got[0], wanted[0], 1e-12));
    BOOST_TEST(close(got[1], wanted[1], 1e-12));
}

}  // namespace

BOOST_AUTO_TEST_CASE(the_padding_follows_the_length) {
    const Tensor weight = ones({1, 1, 3}, on_device());
    const Conv layer(weight, Tensor(), identity, {.stride = 2, .pad = per_call});
    BOOST_TEST(holds(layer(values({1, 1, 4}, {1, 2, 3, 4})), {6, 7}));
    BOOST_TEST(holds(layer(values({1, 1, 5}, {1, 2, 3, 4, 5})), {3, 9, 9}));
    BOOST_TEST(holds(conv(values({1, 1, 4}, {1, 2, 3, 4}), weight, {.stride = 2, .pad = per_call}), {6, 7}));
    BOOST_TEST(layer.pad() == (Ints{1, 1}));
    BOOST_TEST(outputsize(layer, {1, 1, std::int64_t{1} << 33}) == (Shape{1, 1, std::int64_t{1} << 32}));
    BOOST_TEST(ConvTranspose({3}, {1, 1}, {.stride = 2, .pad = per_call}).pad() == (Ints{0, 1}));
}

BOOST_AUTO_TEST_CASE(one_layer_equals_tensorflows_integers_at_every_length) {
    for (int seed = 0; seed < 60; ++seed) {
        const Dice dice(seed);
        const std::int64_t rank = dice.between(1, 3);
        const Ints kernel = dice.list(rank, 1, 6 - rank);
        const Ints stride = dice.list(rank, 1, 4);
        const Ints dilation = dice.list(rank, 1, 2);
        const SamePad rule{.extra = dice.pick({Side::after, Side::before}), .per_call = true};
        const PadMode mode = dice.pick({PadMode::constant, PadMode::edge});
        const bool counts = dice.flip();
        const Tensor weight = randn(image_shape(3, 2, kernel), on_device(DType::float64));
        const auto layers_with = [&](const Padding& pad) {
            return std::vector<Layer>{
                Conv(weight, {}, identity, {.stride = stride, .pad = pad, .dilation = dilation, .pad_mode = mode}),
                MaxPool(kernel, {.stride = stride, .pad = pad, .dilation = dilation}),
                MeanPool(kernel, {.stride = stride, .pad = pad, .dilation = dilation, .count_include_pad = counts}),
                LPPool(kernel, 2, {.stride = stride, .pad = pad, .dilation = dilation})};
        };
        const std::vector<Layer> layers = layers_with(rule);
        for (int call = 0; call < 3; ++call) {
            const Ints lengths = dice.list(rank, 2, 13 - 3 * rank);
            const Tensor x = randn(image_shape(1, 2, lengths), on_device(DType::float64));
            const Ints pads = tensorflow_pads(lengths, kernel, stride, dilation, rule.extra);
            BOOST_TEST(layers[0].as<Conv>().pad_for(x.shape()) == pads);
            const std::vector<Layer> fixed = layers_with(pads);
            for (std::size_t i = 0; i < layers.size(); ++i) {
                BOOST_TEST_CONTEXT(layers[i] << " on " << x.shape()) { check_alike(layers[i], fixed[i], x); }
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(it_prints_and_is_saved_as_the_rule) {
    const Conv layer({3}, {1, 2}, {.stride = 2, .pad = per_call});
    BOOST_TEST(layer.describe() == "Conv({3}, {1, 2}, {.stride = 2, .pad = SamePad{.per_call = true}})");
    BOOST_TEST(MaxPool({3}, {.pad = SamePad{.extra = Side::before, .per_call = true}}).describe() ==
               "MaxPool({3}, {.pad = SamePad{.extra = Side::before, .per_call = true}})");
    const TemporaryFolder folder;
    const std::filesystem::path file = folder.path() / "conv.safetensors";
    save(file, layer);
    const Conv same({3}, {1, 2}, {.stride = 2, .pad = per_call});
    load(file, same);
    BOOST_TEST(close(same.weight, layer.weight, 0));
    const Conv fixed({3}, {1, 2}, {.stride = 2, .pad = 1});
    BOOST_TEST(throws<Error>([&] { load(file, fixed); }, "per_call"));
}

BOOST_AUTO_TEST_CASE(misuse_is_refused) {
    const SamePad both{.input = 8, .per_call = true};
    BOOST_TEST(throws<ArgumentError>([&] { Conv({3}, {1, 1}, {.pad = both}); }, "not both"));
    BOOST_TEST(throws<ArgumentError>([] { MaxPool({3}, {.pad = per_call, .ceil_mode = true}); }, "ceil_mode"));
    BOOST_TEST(throws<ShapeError>([] { MaxPool({3}, {.pad = per_call}).pad_for({4, 4}); }, "expected 3 axes"));
}

BOOST_AUTO_TEST_SUITE_END()
