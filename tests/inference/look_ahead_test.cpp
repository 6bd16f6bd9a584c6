// A stream that looks ahead, against zeros and then the model's result for the whole signal.
#include "inference/models.hpp"

BOOST_AUTO_TEST_SUITE(look_ahead_test, *test::only_on_the_cpu())

using namespace test::models;
using test::close;
using test::Dice;
using test::throws;

namespace {

void check_streams(const Layer& model, Index channels, Index longest, const Dice& dice) {
    Streamer stream = reloaded(Streamer(model, {1, channels, longest}, {.axis = 2, .look_ahead = true}));
    in_blocks(stream, full({1, channels, 2 * longest}, std::nan("")), 2, 2, longest, dice);
    stream.flush();
    for (const Index units : {dice.between(40, 70), dice.between(1, 12), Index{1}}) {
        const Tensor x = randn({1, channels, units * stream.block_multiple()});
        Tensor expected;
        try {
            expected = model(x);
        } catch (const ShapeError&) {
            continue;  // too short for a layer without padding
        }
        const Tensor blocks = in_blocks(stream, x, 2, 2, longest, dice);
        BOOST_TEST(close(cat({blocks, stream.flush()}, 2), pad(expected, {0, 0, 0, 0, stream.latency(), 0}), 1e-4));
    }
}

Tensor advanced(const Tensor& x) { return pad(slice(x, 2, 1), {0, 0, 0, 0, 0, 1}, {.value = 0.5}); }
Tensor smoothed(const Tensor& x) {
    const Tensor edge = ones({1, x.shape()[1], 1}, options_of(x));
    const Tensor wide = cat({edge, x, edge}, 2);
    return slice(wide, 2, 2) + slice(wide, 2, 0, -2);
}
Tensor summed(const Tensor& x) { return tanh(cumsum(x, 2)); }

/// Keeps the channels and the length.
Layer random_filter(const Dice& dice, Index width, int depth = 0) {
    const Index kernel = dice.between(1, 5);
    const auto dilation = dice.pick<Index>({1, 1, 2, 7});
    const Index span = dilation * (kernel - 1);
    const Index before = dice.between(0, span);
    switch (dice.between(0, depth < 2 ? 10 : 7)) {
        case 0: return Conv({kernel}, {width, width}, tanh, {.pad = SamePad(), .dilation = dilation});
        case 1:
            return DepthwiseConv({kernel}, {width, width}, {.pad = Ints{before, span - before}, .dilation = dilation});
        case 2:
            return Chain{Pad({before, span - before}, {.value = 0.25}), BatchNorm(width, gelu),
                         Conv({kernel}, {width, width}, {.dilation = dilation})};
        case 3: return MaxPool({kernel}, {.stride = 1, .pad = SamePad()});
        case 4: return MeanPool({kernel}, {.stride = 1, .pad = SamePad(), .count_include_pad = dice.flip()});
        case 5:
            return on_features(dice.pick<Layer>(
                {LSTM({width, width}), GRU({width, width}), OwnLoop(width), RNN({width, width}, softsign)}));
        case 6: return dice.pick<TensorFunction>({advanced, smoothed, summed});
        case 7: return ConvTranspose({kernel}, {width, width}, {.pad = SamePad()});
        case 8:
            return SkipConnection(Chain{random_filter(dice, width, depth + 1), random_filter(dice, width, depth + 1)},
                                  Add());
        default:
            return SkipConnection(
                Chain{dice.pick<Layer>({Conv({kernel}, {width, width}, {.stride = 2, .pad = SamePad()}),
                                        Conv({kernel}, {width, width}, {.stride = 2, .pad = SamePad{.per_call = true}}),
                                        MaxPool({2}), MeanPool({3}, {.stride = 2, .ceil_mode = true})}),
                      random_filter(dice, width, depth + 1),
                      dice.pick<Layer>({ConvTranspose({kernel + 1}, {width, width}, {.stride = 2, .pad = SamePad()}),
                                        Upsample(UpsampleMode::nearest, {.scale = 2})})},
                Add());
    }
}

Index latency_of(const Layer& model) { return Streamer(model, {1, 1, 8}, {.axis = 2, .look_ahead = true}).latency(); }

}  // namespace

BOOST_AUTO_TEST_CASE(a_centred_sum_on_paper) {
    const Conv sums(ones({1, 1, 3}), Tensor(), identity, {.pad = SamePad()});
    Streamer stream(sums, {1, 1, 4}, {.axis = 2, .look_ahead = true});
    BOOST_TEST(test::holds(stream(tensor({1, 1, 4}, {1, 2, 4, 8})), {0, 3, 7, 14}));
    std::vector<float> rest(stream.flush_length());
    stream.flush(rest);
    BOOST_TEST(rest == std::vector<float>{12});
    BOOST_TEST(test::holds(stream(tensor({1, 1, 2}, {1, 1})), {0, 2}));
    BOOST_TEST(throws<ShapeError>([&] { stream.flush(std::vector<float>(2)); }, "output 0"));
    BOOST_TEST(test::holds(stream.flush(), {2}));
}

BOOST_AUTO_TEST_CASE(the_latency_is_the_least) {
    BOOST_TEST(latency_of(Conv({5}, {1, 1}, {.pad = CausalPad()})) == 0);
    BOOST_TEST(latency_of(Conv({5}, {1, 1}, {.pad = SamePad(), .dilation = 3})) == 6);
    BOOST_TEST(latency_of(Conv({5}, {1, 1})) == 4);
    BOOST_TEST(latency_of(Conv({3}, {1, 1}, {.stride = 2, .pad = 1})) == 0);
    BOOST_TEST(latency_of(Chain{Conv({3}, {1, 1}, {.pad = 1}), Conv({1}, {1, 1}, {.stride = 2})}) == 0);
    BOOST_TEST(latency_of(ConvTranspose({4}, {1, 1}, {.stride = 2, .pad = 1})) == 1);
    BOOST_TEST(latency_of(SkipConnection(Conv({7}, {1, 1}, {.pad = SamePad()}), Add())) == 3);
}

BOOST_AUTO_TEST_CASE(random_models_equal_their_whole_signal_results) {
    for (int number = 0; number < test::cases(150); ++number) {
        BOOST_TEST_CONTEXT("model " << number) {
            seed(number);
            const Dice dice(number);
            const auto width = dice.pick<Index>({1, 3, 8, 20});
            const auto last = dice.pick<Layer>({Conv({4}, {width, 2}), Conv({2}, {width, 2}, {.pad = 3}),
                                                ConvTranspose({5}, {width, 1}, {.stride = 3}),
                                                MaxPool({3}, {.stride = 2, .pad = 1}), Layer(identity)});
            check_streams(trained(Chain{random_filter(dice, width), random_filter(dice, width), last}), width,
                          dice.pick<Index>({4, 12, 40}), dice);
        }
    }
}

BOOST_AUTO_TEST_CASE(what_has_no_bound_or_no_constant_padding_is_refused) {
    BOOST_TEST(throws<ArgumentError>([] { latency_of([](const Tensor& x) { return reverse(x, {2}); }); },
                                     "up to the signal's end"));
    BOOST_TEST(throws<ArgumentError>(
        [] {
            latency_of(Conv({3}, {1, 1}, {.pad = 1, .pad_mode = PadMode::edge}));
        },
        "one constant"));
    BOOST_TEST(throws<ArgumentError>(
        [] {
            Streamer(Conv({3}, {1, 1}, {.pad = 1}), {1, 1, 8}, {.axis = 2});
        },
        ".look_ahead"));
}

BOOST_AUTO_TEST_CASE(a_reset_returns_to_the_rest_state_which_a_file_keeps) {
    const Chain model =
        trained(Chain{Conv({3}, {1, 3}, tanh, {.pad = SamePad(), .dilation = 4}), on_features(GRU({3, 2}))});
    const Tensor x = randn({1, 1, 14});
    for (const Index settled : {2, 6}) {
        Streamer stream(model, {1, 1, 14}, {.axis = 2, .look_ahead = true});
        const Tensor expected = slice(pad(model(x), {0, 0, 0, 0, 4, 0}), 2, settled);
        stream(slice(x, 2, 0, settled));
        stream.set_rest_state();
        stream(randn({1, 1, 9}));
        Streamer loaded = reloaded(stream);
        stream.reset();
        for (Streamer* own : {&stream, &loaded, &loaded}) {
            const Tensor block = (*own)(slice(x, 2, settled));
            BOOST_TEST(close(cat({block, own->flush()}, 2), expected, 1e-5));
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
