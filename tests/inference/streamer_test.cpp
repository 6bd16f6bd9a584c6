// Blocks, one after another, against the model's result for the whole signal.
#include <fluxnn/fluxnn.hpp>

#include "inference/models.hpp"
#include "support/plans.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(streamer_test, *test::only_on_the_cpu())

using namespace fluxnn;
using test::close;
using test::Dice;
using test::in_blocks;
using test::on_features;
using test::OwnLoop;
using test::swapped;
using test::throws;

namespace {

using Index = std::int64_t;

/// Streams a signal twice, the first time after one of NaN.
void check_streams(const Layer& model, Shape block, Index axis, Index out_axis, const Dice& dice = Dice(1)) {
    Streamer stream(model, block, {.axis = axis});
    const Index longest = block[axis];
    block[axis] = longest * dice.between(4, 9) + stream.block_multiple() * dice.between(0, 3);
    const Tensor x = randn(block);
    in_blocks(stream, x * std::nan(""), axis, out_axis, longest, dice);
    for (int signal = 0; signal < 2; ++signal) {
        stream.reset();
        BOOST_TEST(close(in_blocks(stream, x, axis, out_axis, longest, dice), model(x), 5e-5));
    }
}

Tensor delay(const Tensor& x) { return pad(slice(x, 2, 0, -1), {0, 0, 0, 0, 1, 0}); }
Tensor pre_emphasis(const Tensor& x) {
    return x - 0.9 * slice(cat({ones({x.shape()[0], x.shape()[1], 2}, options_of(x)), x}, 2), 2, 0, x.shape()[2]);
}
Tensor running_sum(const Tensor& x) { return tanh(cumsum(x, 2)); }
Tensor every_second(const Tensor& x) { return slice(x, 2, 1, to_end, 2); }
Tensor pair_sums(const Tensor& x) { return sum(reshape(x, {x.shape()[0], x.shape()[1], -1, 2}), {3}); }
Tensor across_channels(const Tensor& x) { return softmax(x + zeros_like(x), {.axis = 1}); }

/// PyTorch's way: pad both sides, and cut the end off.
struct Chomp {
    Index cells;

    Tensor operator()(const Tensor& x) const { return cells > 0 ? slice(x, 2, 0, -cells) : x; }
    FLUXNN_LAYER(Chomp)
};

struct Mixer {
    Embedding embed{{9, 2}};
    LSTM memory{{2, 3}};

    std::pair<Tensor, Tensor> operator()(const Tensor& x, const Tensor& ids) const {
        const Tensor y = memory.with_state(x + embed(ids)).first;
        return {y, argmax(y, 2)};
    }
    FLUXNN_LAYER(Mixer, embed, memory)
};

/// Keeps the channels and the rate.
Layer random_filter(const Dice& dice, Index width) {
    const Index kernel = dice.between(1, 4);
    const auto dilation = dice.pick<Index>({1, 1, 2, 5, 16});
    const Index span = dilation * (kernel - 1);
    const Conv valid({kernel}, {width, width}, tanh, {.dilation = dilation});
    switch (dice.between(0, 12)) {
        case 0: return Conv({kernel}, {width, width}, relu, {.pad = CausalPad(), .dilation = dilation});
        case 1: return DepthwiseConv({kernel}, {width, width}, {.pad = CausalPad(), .dilation = dilation});
        case 2: return Chain{Pad({span, 0}, {.value = 0.25}), BatchNorm(width, gelu), valid};
        case 3: return Chain{Conv({kernel}, {width, width}, {.pad = span, .dilation = dilation}), Chomp{span}};
        case 4:
            return Conv({kernel}, {width, width},
                        {.pad = CausalPad(), .dilation = dilation, .pad_mode = PadMode::edge});
        case 5: return SkipConnection(Chain{random_filter(dice, width), random_filter(dice, width)}, Add());
        case 6: return MaxPool({kernel}, {.stride = 1, .pad = CausalPad()});
        case 7: return MeanPool({kernel}, {.stride = 1, .pad = CausalPad(), .count_include_pad = dice.flip()});
        case 8: return on_features(dice.pick<Layer>({LSTM({width, width}), GRU({width, width}), RNN({width, width})}));
        case 9: return on_features(dice.pick<Layer>({OwnLoop(width), RNN({width, width}, softsign)}));
        case 10:
            return Chain{Pad({span, 0}), on_features(Chain{Dense({width, width}), LayerNorm(width, {.eps = 0.1})}),
                         valid};
        default: return dice.pick<TensorFunction>({delay, pre_emphasis, running_sum, across_channels});
    }
}

Layer random_halving(const Dice& dice, Index width) {
    return dice.pick<Layer>({Conv({dice.between(1, 5)}, {width, width}, {.stride = 2, .pad = CausalPad()}),
                             Conv({3}, {width, width}, {.stride = 2, .pad = 1}), MaxPool({2}), MeanPool({2}),
                             every_second, pair_sums});
}

Layer random_doubling(const Dice& dice, Index width) {
    const Index kernel = dice.between(2, 5);
    return dice.pick<Layer>({Chain{ConvTranspose({kernel}, {width, width}, {.stride = 2}), Chomp{kernel - 2}},
                             Upsample(UpsampleMode::nearest, {.scale = 2})});
}

Chain random_causal_model(const Dice& dice, Index width, int depth = 0) {
    std::vector<Layer> layers;
    for (Index left = dice.between(1, 3); left > 0; --left) {
        if (depth < 2 && dice.between(0, 3) == 0) {
            layers.emplace_back(
                SkipConnection(Chain{random_halving(dice, width), random_causal_model(dice, width, depth + 1),
                                     random_doubling(dice, width)},
                               Add()));
        } else {
            layers.push_back(random_filter(dice, width));
        }
    }
    if (depth == 0 && dice.flip()) {
        layers.push_back(dice.flip() ? random_halving(dice, width) : random_doubling(dice, width));
    }
    return Chain(layers);  // NOLINT(modernize-return-braced-init-list): braces would mean a chain of one
}

test::Outcome refuses(const Layer& layer, std::string_view reason, const Shape& block = {1, 2, 8}) {
    const Chain model{Conv({2}, {2, 2}, {.pad = CausalPad()}), layer};
    test::Outcome outcome = throws<ArgumentError>([&] { Streamer(model, block, {.axis = 2}); }, reason);
    return outcome ? throws<ArgumentError>([&] { Streamer(model, block, {.axis = 2}); }, "Chain[1]") : outcome;
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_moving_sum_on_paper) {
    Streamer stream(Conv(ones({1, 1, 3}), Tensor(), identity, {.pad = CausalPad()}), {1, 1, 4});
    std::vector<float> signal{1, 2, 3, 4, 5, 6, 7};
    stream(std::span(signal).first(3), std::span(signal).first(3));
    stream(std::span(signal).last(4), std::span(signal).last(4));
    BOOST_TEST((signal == std::vector<float>{1, 3, 6, 9, 12, 15, 18}));
}

BOOST_AUTO_TEST_CASE(random_causal_models_equal_their_whole_signal_results) {
    for (int number = 0; number < test::cases(150); ++number) {
        seed(number);
        const Dice dice(number);
        const auto width = dice.pick<Index>({1, 2, 5, 8, 41});
        const Chain model = random_causal_model(dice, width);
        BOOST_TEST_CONTEXT("model " << number << ": " << model) {
            const Shape block{dice.between(1, 2), width, 4 * dice.between(1, 6)};
            try {
                check_streams(model, block, 2, 2, dice);
            } catch (const Error& error) {
                BOOST_ERROR("blocks of " << block << ": " << error.what());
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(time_may_be_any_axis) {
    check_streams(Chain{Conv({3, 3}, {2, 16}, {.pad = {1, 1, 2, 0}}),
                        Conv({3, 3}, {16, 16}, {.pad = {1, 1, 6, 0}, .dilation = {1, 3}})},
                  {2, 2, 9, 5}, 3, 3);
    check_streams(Chain{Conv({2, 3}, {2, 3}, {.pad = {1, 0, 1, 1}}), MaxPool({1, 2})}, {1, 2, 5, 6}, 2, 2);
    check_streams(Chain{Conv({3, 3}, {1, 4}), flatten, Dense({16, 2})}, {3, 1, 4, 4}, 0, 0);
    check_streams(Chain{Dense({3, 4}), GRU({4, 6}), swapped}, {2, 1, 3}, 1, 2);
}

BOOST_AUTO_TEST_CASE(several_inputs_and_outputs) {
    const Mixer mixer;
    Streamer stream(mixer, {{1, 4, 2}, {1, 4}}, {.axis = 1, .dtypes = {DType::float32, DType::int64}});
    const Tensor x = randn({1, 7, 2});
    const Tensor ids = randint(0, 9, {1, 7});
    const Tensors first = stream.apply({slice(x, 1, 0, 3), slice(ids, 1, 0, 3)});
    const Tensors second = stream.apply({slice(x, 1, 3), slice(ids, 1, 3)});
    BOOST_TEST(close(cat({first[0], second[0]}, 1), mixer(x, ids).first, 1e-5));
    BOOST_TEST(close(cat({first[1], second[1]}, 1), mixer(x, ids).second, 0));
}

BOOST_AUTO_TEST_CASE(a_copy_goes_on_from_the_same_place) {
    const Chain model = f64(Chain{Conv({3}, {1, 4}, {.pad = CausalPad(), .dilation = 9}), on_features(LSTM({4, 2}))});
    const Tensor x = f64(randn({1, 1, 12}));
    Streamer stream(model, {1, 1, 6});
    stream(slice(x, 2, 0, 6));
    Streamer copy = stream;
    stream(slice(x, 2, 0, 6));
    BOOST_TEST(close(copy(slice(x, 2, 6)), slice(model(x), 2, 6), 1e-12));
}

BOOST_AUTO_TEST_CASE(a_block_does_the_same_work_at_any_dilation) {
    const auto kernels = [](Index dilation) {
        const std::string plan =
            detail::text(Streamer(Conv({3}, {4, 4}, {.pad = CausalPad(), .dilation = dilation}), {2, 4, 16}));
        return plan.substr(plan.find('\n'));
    };
    BOOST_TEST(kernels(2) == kernels(20000));
}

BOOST_AUTO_TEST_CASE(a_model_that_is_not_causal_is_refused_by_layer) {
    BOOST_TEST(refuses(Conv({3}, {2, 2}, {.pad = SamePad()}), "Conv({3}, {2, 2}"));
    BOOST_TEST(refuses(Conv({3}, {2, 2}, {.dilation = 500}), "reads the future"));
    BOOST_TEST(refuses(Conv({3}, {2, 2}, {.pad = CausalPad(), .pad_mode = PadMode::reflect}), "reads the future"));
    BOOST_TEST(refuses(ConvTranspose({4}, {2, 2}, {.stride = 2, .pad = 1}), "reads the future"));
    BOOST_TEST(refuses(Upsample(UpsampleMode::bilinear, {.scale = 2}), "cannot be streamed"));
    BOOST_TEST(refuses(GlobalMeanPool(), "mixes all times"));
    BOOST_TEST(refuses(InstanceNorm(2), "mixes all times"));
    BOOST_TEST(refuses(Conv({3}, {2, 2}, {.pad = {2, 2}}), "2 more frames"));
    BOOST_TEST(refuses(MaxPool({3}), "no multiple"));
    BOOST_TEST(refuses([](const Tensor& x) { return reverse(x, {2}); }, "reads the future"));
    BOOST_TEST(refuses([](const Tensor& x) { return softmax(x, {.axis = 2}); }, "mixes all times"));
    BOOST_TEST(refuses(
        [](const Tensor& x) {
            return matmul(matmul(x, matmul(swapped(x), x)), ones({x.shape()[2], 1}));
        },
        "mixes all times"));
    BOOST_TEST(refuses(
        [](const Tensor& x) {
            return pad(slice(x, 2, 0, -1), {0, 0, 0, 0, 0, 1});
        },
        "reads the future"));
    BOOST_TEST(refuses([](const Tensor& x) { return x / x.shape()[2]; }, "length"));
    BOOST_TEST(refuses([](const Tensor& x) { return x + arange(x.shape()[2], options_of(x)); }, "place"));
    BOOST_TEST(refuses([](const Tensor& x) { return x + randn_like(x); }, "random"));
    BOOST_TEST(refuses(
        [](const Tensor& x) {
            Tensors cells = unstack(x, 2);
            std::ranges::reverse(cells);
            return stack(cells, 2);
        },
        "cannot be streamed"));
    BOOST_TEST(throws<ArgumentError>([] { Streamer(Chain{flatten, Dense({8, 2})}, {1, 1, 8}); }, "only some lengths"));
}

BOOST_AUTO_TEST_CASE(wrong_blocks_are_refused_and_change_nothing) {
    const Conv conv({4}, {1, 2}, {.stride = 2, .pad = {2, 0}});
    Streamer stream(conv, {1, 1, 8});
    BOOST_TEST(stream.output_shape() == Shape({1, 2, 4}));
    const Tensor x = randn({1, 1, 8});
    stream(slice(x, 2, 0, 4));
    std::vector<float> four(4);
    BOOST_TEST(throws<ShapeError>([&] { stream(ones({1, 1, 3})); }, "multiple of 2"));
    BOOST_TEST(throws<ShapeError>([&] { stream(ones({1, 1, 10})); }, "(1, 1, 8)"));
    BOOST_TEST(throws<ShapeError>([&] { stream(ones({1, 2, 2})); }, "(1, 2, 2)"));
    BOOST_TEST(throws<ShapeError>([&] { stream(four, std::span(four).first(3)); }, "output 0"));
    BOOST_TEST(close(stream(slice(x, 2, 4)), slice(conv(x), 2, 2)));
    BOOST_TEST(throws<ShapeError>([&] { Streamer(conv, {1, 3, 8}); }, "channel"));
    BOOST_TEST(throws<Error>([&] { Streamer(conv, {1, 1, 8}, {.axis = 3}); }, "axis"));
}

BOOST_AUTO_TEST_CASE(a_running_sum_does_not_drift) {
    Streamer stream([](const Tensor& x) { return cumsum(x, 2); }, {1, 1, 1});
    const std::array in{0.1F};
    std::array out{0.0F};
    for (int i = 0; i < 100'000; ++i) {
        stream(in, out);
    }
    BOOST_TEST(out[0] == 10'000);
}

BOOST_AUTO_TEST_CASE(a_wider_output_may_lie_over_the_input) {
    Streamer stream(Upsample({.scale = 2}), {1, 1, 8});
    std::vector<float> audio{1, 2, 3, 0, 0, 0};
    stream(std::span(audio).first(3), std::span(audio));
    BOOST_TEST(audio == (std::vector<float>{1, 1, 2, 2, 3, 3}));
}

BOOST_AUTO_TEST_CASE(a_refused_block_leaves_no_trace) {
    const auto channels_first = [](const Tensor& x) { return transpose(x); };
    const Chain model{Embedding({5, 2}), LSTM({2, 2}), channels_first, Conv({3}, {2, 2}, {.pad = CausalPad()}),
                      Conv({2}, {2, 1}, {.pad = CausalPad(), .dilation = 20})};
    const Tensor signal = randint(0, 5, {1, 70});
    Streamer stream(model, {1, 8}, {.axis = 1, .dtype = DType::int64});
    Tensors outputs;
    for (const Tensor& block : chunk(signal, 10, 1)) {
        BOOST_TEST(throws<ArgumentError>([&] { stream(tensor<std::int64_t>({1, 7}, {4, 3, 2, 1, 0, 1, 9})); }, "9"));
        outputs.push_back(stream(block));
    }
    BOOST_TEST(close(cat(outputs, 2), model(signal), 1e-5));
}

BOOST_AUTO_TEST_CASE(a_scan_streams_over_time_or_within_each_time) {
    const auto smoothed = [](const Tensor& x) {
        const auto step = [](const Tensor& now, const Tensor& mean) {
            const Tensor next = mean.is_none() ? now : 0.9 * mean + 0.1 * now;
            return std::pair{tanh(next), next};
        };
        return scan(step, delay(x), Tensor(), {.axis = 2}).first;
    };
    const auto settled = [](const Tensor& x) {
        return scan([&](const Tensor& y) { return std::pair{Tensors(), tanh(x + y)}; }, 64, x).second;
    };
    // Neither state is made on the input's device, and the position does not meet the input in the first step.
    const auto spring = [](const Tensor& x) {
        const auto step = [](const Tensor& force, const std::pair<Tensor, Tensor>& state) {
            const Tensor position = state.first + 0.1 * state.second;
            return std::pair{position, std::pair{position, 0.8 * state.second + 0.1 * (force - state.first)}};
        };
        const Tensor rest = zeros({2, 3}, {.dtype = x.dtype()});
        return scan(step, x, std::pair{rest, rest}, {.axis = 2}).first;
    };
    check_streams(spring, {2, 3, 16}, 2, 2);
    check_streams(smoothed, {2, 3, 16}, 2, 2);
    check_streams(settled, {2, 3, 16}, 2, 2);
    check_streams(GRUv3({3, 4}), {2, 16, 3}, 1, 1);
}

BOOST_AUTO_TEST_CASE(what_a_model_does_only_at_other_lengths_is_refused) {
    using In = const Tensor&;
    const std::vector<Layer> models{
        [](In x) { return x.shape()[2] > 1000 ? x + delay(x) : x * 1; },
        [](In x) { return x * (x.shape()[2] > 100'000'000 ? 2 : 1); },
        [](In x) { return x.shape()[2] < 12 ? tanh(x) : sin(x); },
        [](In x) { return where(arange(x.shape()[2], {.device = x.device()}) >= 1'000'000'000, x, 0); },
        [](In x) { return where(arange(x.shape()[2]) >= 1'000'000'000, x, 0); },
        [](In x) { return where(cumsum(ones_like(x), 2) > 1e12, 0, x); },
        [](In x) { return slice(x, 2, 0, std::min<Index>(400, x.shape()[2])); },
        [](In x) { return x.shape()[2] < 12 ? log(-abs(x)) : sin(x); },
        [](In x) { return cast<Index>(x) + ((Index{1} << 60) + std::min<Index>(x.shape()[2], 100)); },
    };
    for (const Layer& model : models) {
        BOOST_TEST(throws<ArgumentError>([&] { Streamer(model, {1, 1, 64}); }, "depends on the signal's length"));
    }
}

BOOST_AUTO_TEST_SUITE_END()
