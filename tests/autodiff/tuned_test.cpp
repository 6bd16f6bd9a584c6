// Both precisions on the device under test, and on the CPU on every SIMD target, against the general path in float64.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/batch_norm.hpp>
#include <fluxnn/conv.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/convolution.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/pooling.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/resize.hpp>
#include <fluxnn/shapes.hpp>
#include <fluxnn/softmax.hpp>

#include "support/dice.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(tuned_test)

using namespace fluxnn;
using namespace test;

namespace {

std::int64_t channel_count(const Dice& dice) { return dice.pick({1, 2, 3, 6, 7, 8, 16, 17, 33, 70}); }

/// Not relu: a sum that rounds to either side of 0 changes its gradient by a whole step.
Activation smooth_activation(const Dice& dice) { return dice.pick<TensorFunction>({identity, tanh, sigmoid}); }

/// Eighths, whose products and short sums are exact in float32, so that relu and max choose alike in both precisions.
Tensor eighths(const Shape& shape) { return f32(randint(-8, 9, shape)) / 8; }

void for_seeds(int count, const std::function<void(const Dice&)>& check) {
    for (int seed = 0; seed < test::cases(count); ++seed) {
        const Dice dice(seed);
        const ThreadLimit threads(dice.flip() ? 1 : thread_count());
        BOOST_TEST_CONTEXT("seed " << seed) { check(dice); }
    }
}

/// Lengths that the window fits, with up to `room` cells to spare.
Ints lengths_for(const Dice& dice, const Window& window, std::int64_t room) {
    Ints lengths;
    for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
        const std::int64_t least =
            std::max(window.span(axis) - window.pad()[2 * axis] - window.pad()[2 * axis + 1], window.dilation()[axis]);
        lengths.push_back(least + dice.between(0, room));
    }
    return lengths;
}

}  // namespace

BOOST_AUTO_TEST_CASE(convolution) {
    for_seeds(150, [](const Dice& dice) {
        const std::int64_t rank = dice.between(1, 3);
        const Window window{"test", dice.list(rank, 1, rank < 3 ? 6 - rank : 2), dice.list(rank, 1, dice.between(1, 3)),
                            dice.list(2 * rank, 0, dice.between(0, 4 - rank)), dice.list(rank, 1, dice.between(1, 3))};
        const bool depthwise = dice.between(0, 3) == 0;
        const std::int64_t groups = depthwise ? channel_count(dice) : dice.pick({1, 1, 2});
        const std::int64_t in = depthwise ? 1 : channel_count(dice);
        const std::int64_t out = depthwise ? dice.pick({1, 1, 2}) : channel_count(dice);
        const Activation activation = dice.flip() ? relu : smooth_activation(dice);
        const Ints lengths = lengths_for(dice, window, rank == 1 ? 60 : rank == 2 ? 9 : 2);
        const Tensor x = eighths(image_shape(dice.between(1, 3), in * groups, lengths));
        const Tensor weight = eighths(image_shape(out * groups, in, window.kernel())) / 4;
        const Function forward = [&](const Inputs& t) {
            return detail::conv(t[0], t[1], t[2], activation, window, groups);
        };
        const Inputs inputs{dice.flip() ? x : channels_last(x), weight, eighths({out * groups})};
        check_against_general(forward, inputs);
        if (dice.between(0, 2) == 0) {
            Ints outpad = window.stride();
            std::ranges::for_each(outpad, [](std::int64_t& length) { --length; });
            check_against_general(
                [&](const Inputs& t) {
                    return detail::conv_transpose(t[0], t[1], t[2], activation, window, outpad, groups);
                },
                {eighths(forward(inputs).shape()), weight, eighths({in * groups})});
        }
    });
}

BOOST_AUTO_TEST_CASE(convolution_of_images_larger_than_a_band) {
    for_seeds(16, [](const Dice& dice) {
        const Window window{"test", dice.flip() ? Ints{3, 3} : dice.list(2, 1, 5), dice.pick({1, 1, 2}),
                            dice.list(4, 0, 2), 1};
        const std::int64_t in = dice.pick({1, 3, 16, 20});
        const std::int64_t out = dice.pick({4, 6, 16, 24});
        check_against_general([&](const Inputs& t) { return detail::conv(t[0], t[1], t[2], relu, window, 1) / 8; },
                              {eighths({dice.between(1, 3), in, dice.between(30, 70), dice.between(20, 41)}),
                               eighths(image_shape(out, in, window.kernel())), eighths({out})});
    });
}

// Winograd takes kernels of 3 and 3x3 with many channels, and inputs with few channels have a data pass of their own.
BOOST_AUTO_TEST_CASE(convolution_of_larger_batches) {
    for_seeds(60, [](const Dice& dice) {
        const bool wide = dice.flip();
        const std::int64_t rank = dice.between(1, wide ? 2 : 3);
        const Window window{"test", wide ? Ints::filled(rank, 3) : dice.list(rank, 1, 6 - rank),
                            wide ? 1 : dice.between(1, 2), dice.list(2 * rank, 0, 5 - rank),
                            dice.list(rank, 1, dice.between(1, wide ? 4 : 2))};
        const std::int64_t more = wide && rank == 1 ? 32 : 0;
        const std::int64_t in = more + (wide ? dice.pick({12, 16, 17, 40}) : dice.pick({1, 3, 6}));
        const std::int64_t out = more + dice.pick({13, 16, 33});
        const Ints lengths = lengths_for(dice, window, rank == 1 ? 70 : rank == 2 ? 9 : 2);
        const Activation activation = dice.flip() ? relu : smooth_activation(dice);
        const Inputs inputs{eighths(image_shape(dice.between(8, 11), in, lengths)),
                            eighths(image_shape(out, in, window.kernel())) / 4, eighths({out})};
        const Function forward = [&](const Inputs& t) { return detail::conv(t[0], t[1], t[2], activation, window, 1); };
        check_against_general(forward, inputs);
        check_against_general(
            [&](const Inputs& t) {
                return detail::conv_transpose(t[0], t[1], t[2], activation, window,
                                              Ints::filled(rank, window.stride()[0] - 1), 1);
            },
            {eighths(forward(inputs).shape()), inputs[1], eighths({in})});
    });
}

BOOST_AUTO_TEST_CASE(convolution_in_tiles_of_four) {
    for_seeds(10, [](const Dice& dice) {
        const Window window{"test", {3, 3}, 1, dice.list(4, 1, 2), dice.list(2, 1, 2)};
        const std::int64_t in = dice.pick({12, 16, 35});
        const std::int64_t out = dice.pick({13, 16, 40});
        check_against_general(
            [&](const Inputs& t) { return detail::conv(t[0], t[1], t[2], tanh, window, 1) / 8; },
            {randn({4, in, dice.between(14, 17), dice.between(15, 24)}), randn({out, in, 3, 3}) / 16, randn({out})});
    });
}

BOOST_AUTO_TEST_CASE(a_pixel_reaches_only_its_own_windows, *only_on_the_cpu()) {
    const Tensor weight = eighths({16, 16, 3, 3});
    const auto with_pixel = [x = eighths({4, 16, 16, 16})](double value) {
        const Tensor changed = deepcopy(x);
        copyto(slice(slice(selectdim(selectdim(changed, 0, 1), 0, 5), 0, 6, 7), 1, 9, 10), full({1, 1}, value));
        return changed;
    };
    const std::vector<Function> passes{[&](const Inputs& t) { return conv(t[0], weight, {.pad = 1}); },
                                       [&](const Inputs& t) { return conv_transpose(t[0], weight, {.pad = 1}); }};
    for (const Function& pass : passes) {
        for (const double value : {HUGE_VAL, std::nan(""), 3.0}) {
            const Tensor found = pass({with_pixel(value)});
            const detail::UseGeneralPath general;
            BOOST_TEST(close(found, pass({with_pixel(value)}), 0));
        }
    }
    // Under causal padding, not even a rounding error goes back in time.
    const auto earlier_rows = [&](double value) {
        return slice(conv(with_pixel(value), weight, {.pad = {2, 0, 1, 1}}), 2, 0, 6);
    };
    BOOST_TEST(close(earlier_rows(1.234567e9), earlier_rows(0), 0));
}

BOOST_AUTO_TEST_CASE(convolution_to_a_few_channels) {
    for_seeds(30, [](const Dice& dice) {
        const std::int64_t rank = dice.between(1, 3);
        const Window window{"test", dice.list(rank, 1, 6 - rank), 1, dice.list(2 * rank, 0, 2), dice.list(rank, 1, 2)};
        const std::int64_t in = dice.pick({16, 19});
        const std::int64_t out = dice.between(1, 4);
        check_against_general([&](const Inputs& t) { return detail::conv(t[0], t[1], t[2], relu, window, 1); },
                              {eighths(image_shape(dice.between(7, 9), in, lengths_for(dice, window, 9 / rank))),
                               eighths(image_shape(out, in, window.kernel())) / 4, eighths({out})});
    });
}

BOOST_AUTO_TEST_CASE(convolution_of_large_images_with_few_channels) {
    for_seeds(24, [](const Dice& dice) {
        const std::int64_t rank = dice.between(1, 3);
        const Window window{"test", dice.list(rank, 2, 6 - rank), 1, dice.list(2 * rank, 0, dice.between(0, 2)),
                            dice.list(rank, 1, rank < 3 ? 2 : 1)};
        const std::int64_t in = dice.pick({1, 3, 5});
        const std::int64_t out = dice.pick({1, 2, 3, 5, 6, 11});
        const Ints lengths = rank == 1 ? dice.list(1, 300, 3000) : rank == 2 ? dice.list(2, 28, 45) : Ints{6, 9, 13};
        check_against_general([&](const Inputs& t) { return detail::conv(t[0], t[1], t[2], relu, window, 1) / 8; },
                              {eighths(image_shape(dice.between(1, 4), in, lengths)),
                               eighths(image_shape(out, in, window.kernel())), eighths({out})});
    });
}

// The data pass spreads several samples in one product where a source is mostly padding, as in a generator's first
// layer.
BOOST_AUTO_TEST_CASE(convolution_to_and_from_a_few_cells) {
    for_seeds(12, [](const Dice& dice) {
        const Window window{"test", dice.list(2, 4, 5), 1, 0, 1};
        const std::int64_t in = dice.pick({16, 33, 70});
        const std::int64_t out = dice.pick({20, 50});
        const std::int64_t batch = dice.pick({8, 13, 101});
        const Tensor x = eighths(image_shape(batch, in, lengths_for(dice, window, 1)));
        const Tensor weight = eighths(image_shape(out, in, window.kernel())) / 4;
        const Function forward = [&](const Inputs& t) { return detail::conv(t[0], t[1], t[2], relu, window, 1); };
        const Inputs inputs{x, weight, eighths({out})};
        check_against_general(forward, inputs);
        check_against_general(
            [&](const Inputs& t) {
                return detail::conv_transpose(t[0], t[1], t[2], relu, window, {0, 0}, 1);
            },
            {eighths(forward(inputs).shape()), weight, eighths({in})});
    });
}

// The gradient of one part of a `cat` has gaps between its rows, which are closed before the rows are added.
BOOST_AUTO_TEST_CASE(upsampling_beside_a_skip) {
    for_seeds(12, [](const Dice& dice) {
        const Tensor x = eighths({dice.between(1, 3), channel_count(dice), 3, 5});
        const Tensor skip = eighths({x.shape()[0], channel_count(dice), 6, 10});
        check_against_general(
            [](const Inputs& t) {
                return cat({upsample(t[0], UpsampleMode::nearest, {.scale = 2}), t[1]}, 1);
            },
            dice.flip() ? Inputs{x, skip} : Inputs{channels_last(x), channels_last(skip)});
    });
}

BOOST_AUTO_TEST_CASE(pooling) {
    for_seeds(150, [](const Dice& dice) {
        const std::int64_t rank = dice.between(1, 3);
        const Ints kernel = dice.list(rank, 1, 3);
        const Ints stride = dice.list(rank, 1, 3);
        const Window window =
            dice.flip() ? detail::pool_window("test", kernel, {}, 0, 1, dice.flip())
                        : detail::pool_window("test", kernel, stride, SamePad(), dice.list(rank, 1, 2), false);
        const Ints lengths = lengths_for(dice, window, 24 / rank / rank);
        const std::int64_t channels = channel_count(dice);
        const Inputs x{eighths(image_shape(dice.between(1, 5), channels, lengths))};
        const bool counted = dice.flip();
        const Ints output = dice.list(rank, 1, 4);
        check_against_general(
            [&](const Inputs& t) { return detail::maxpool(t[0], window) + detail::meanpool(t[0], window, counted); },
            x);
        check_against_general(
            [&](const Inputs& t) { return adaptive_maxpool(t[0], output) + adaptive_meanpool(t[0], output); }, x);
    });
}

BOOST_AUTO_TEST_CASE(products) {
    for_seeds(80, [](const Dice& dice) {
        const auto side = [&] { return dice.flip() ? dice.between(1, 20) : dice.between(1, dice.pick({100, 600})); };
        const std::int64_t rows = dice.between(0, 3) == 0 ? dice.between(1, 3) : side();
        const std::int64_t depth = side();
        const std::int64_t columns = side();
        const Activation activation = dice.flip() ? relu : smooth_activation(dice);
        check_against_general([&](const Inputs& t) { return linear(t[0], t[1], t[2], activation); },
                              {eighths({rows, depth}), eighths({columns, depth}) / 4, eighths({columns})});
        check_against_general([](const Inputs& t) { return matmul(transpose(t[0]), slice(t[1], 2, 0, to_end, 2)); },
                              {eighths({3, depth, rows % 40 + 1}), eighths({3, depth, columns % 70 + 1})});
    });
}

// Threads divide these by depth.
BOOST_AUTO_TEST_CASE(products_with_few_rows_and_a_long_sum) {
    for_seeds(8, [](const Dice& dice) {
        const std::int64_t depth = dice.between(500, 1100);
        const std::int64_t columns = dice.between(200, 300);
        check_against_general([](const Inputs& t) { return linear(t[0], transpose(t[1]), t[2]); },
                              {eighths({dice.between(1, 12), depth}), eighths({depth, columns}), eighths({columns})});
    });
}

BOOST_AUTO_TEST_CASE(softmax_and_cross_entropy) {
    for_seeds(40, [](const Dice& dice) {
        Shape shape = dice.list(dice.between(2, 3), 1, 12);
        const std::int64_t axis = dice.between(0, shape.size() - 1);
        shape[axis] = dice.pick({1, 2, 10, 16, 37, 300});
        const Inputs logits{dice.flip() ? 5 * randn(shape) : channels_last(5 * randn(shape))};
        const std::int64_t length = shape[axis];
        shape.erase(axis);
        const Tensor classes = randint(0, length, shape);
        check_against_general([&](const Inputs& t) { return softmax(t[0], {axis}) + logsoftmax(t[0], {axis}); },
                              logits);
        check_against_general(
            [&](const Inputs& t) { return detail::class_cross_entropy(t[0], to(classes, t[0].device()), axis, 1); },
            logits);
    });
}

BOOST_AUTO_TEST_CASE(normalisation_and_element_wise_ops) {
    for_seeds(60, [](const Dice& dice) {
        const std::int64_t channels = channel_count(dice);
        const Ints lengths = dice.list(dice.between(0, 2), 1, 20);
        const Tensor x = randn(image_shape(dice.between(4, 9), channels, lengths)) + 3;
        const Inputs inputs{dice.flip() ? x : channels_last(x), randn({channels}), randn({channels})};
        const Activation activation = smooth_activation(dice);
        check_against_general([&](const Inputs& t) { return batch_norm(t[0], t[1], t[2], 1e-2, activation).output; },
                              inputs);
        // Each channel's values are whole numbers about a mean of a half, so none lies near relu's kink.
        const Tensor half = f32(randint(1, 5, x.shape()));
        check_against_general([](const Inputs& t) { return batch_norm(t[0], t[1], t[2], 1e-2, relu).output; },
                              {cat({half, 1 - half}, 0), 1 + rand({channels}), rand({channels}) / 10});
        check_against_general([](const Inputs& t) { return scale_channels(t[0], t[1], t[2], relu); },
                              {eighths(x.shape()), eighths({channels}), eighths({channels})});
        check_against_general(
            [](const Inputs& t) {
                return relu(t[0] + t[1]) * exp(tanh(t[0])) + softmax(t[1], {.axis = 1}) - mean(t[0], 0);
            },
            {channels_last(eighths(x.shape())), channels_last(eighths(x.shape()))});
    });
}

BOOST_AUTO_TEST_SUITE_END()
