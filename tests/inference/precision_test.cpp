// Weights in 16 and 8 bits.
#include "inference/models.hpp"

BOOST_AUTO_TEST_SUITE(precision_test, *test::only_on_the_cpu())

using namespace test::models;
using test::close;
using test::Dice;
using test::throws;

namespace {

void check_near(const Layer& model, const Tensor& x, int threads = 1) {
    const Tensor expected = model(x);
    for (const auto& [precision, bound] : {std::pair{Precision::bfloat16, 0.02}, {Precision::int8, 0.06}}) {
        Predictor predict(model, x.shape(), {.dtype = x.dtype(), .threads = threads, .precision = precision});
        BOOST_TEST(gap(predict(x), expected) < bound,
                   precision << ' ' << x.shape() << ": " << gap(predict(x), expected));
        BOOST_TEST(close(reloaded(predict)(x), predict(x), threads > 1 ? 1e-5 : 0));
    }
}

/// Whole numbers up to 127 in size, with 127 in each row, which both precisions hold exactly.
Tensor whole_numbers(const Shape& shape) {
    const Tensor rows = reshape(f32(randint(-127, 128, shape)), {shape[0], -1});
    return reshape(cat({full({shape[0], 1}, 127), slice(rows, 1, 1)}, 1), shape);
}

}  // namespace

BOOST_AUTO_TEST_CASE(weights_are_rounded_as_on_paper) {
    const Dense layer(tensor({2, 4}, {1.27, 0.634, -0.016, 0.0, 1 + 0x1p-8, 1 + 0x3p-8, -2.54, 0.029}), Tensor());
    const Tensor picks = tensor({4, 4}, {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1});
    const auto weights_in = [&](Precision precision) {
        return transpose(Predictor(layer, {4, 4}, {.precision = precision})(picks));
    };
    BOOST_TEST(test::holds(weights_in(Precision::int8), {1.27, 0.63, -0.02, 0, 1, 1.02, -2.54, 0.02}));
    BOOST_TEST(test::holds(slice(slice(weights_in(Precision::bfloat16), 0, 1), 1, 0, 2), {1, 1 + 0x4p-8}, 0));
}

BOOST_AUTO_TEST_CASE(products_of_whole_numbers_lose_nothing_on_any_target) {
    test::on_every_target([](DType dtype) {
        for (const Index rows : dtype == DType::float32 ? Ints{1, 2, 7, 50} : Ints{}) {
            for (const auto& [depth, width] : {std::pair<Index, Index>{32, 32}, {67, 45}, {330, 200}}) {
                const Dense layer(whole_numbers({width, depth}), f32(arange(width)));
                const Tensor x = whole_numbers({rows, depth});
                const Tensor expected = f32(f64(layer)(f64(x)));
                BOOST_TEST(gap(Predictor(layer, x.shape(), {.precision = Precision::bfloat16})(x), expected) < 1e-6);
                BOOST_TEST(gap(Predictor(layer, x.shape(), {.precision = Precision::int8})(x), expected) < 0.02);
            }
        }
    });
}

BOOST_AUTO_TEST_CASE(every_kind_of_weight_stays_near_on_every_target) {
    test::on_every_target([](DType dtype) {
        if (dtype != DType::float32) {
            return;
        }
        seed(1);
        check_near(trained(Chain{Embedding({50, 64}), LSTM({64, 40}), GRU({40, 48}), Dense({48, 33})}),
                   randint(0, 50, {2, 9}));
        check_near(trained(Chain{Conv({3, 3}, {5, 40}, {.pad = 1}), BatchNorm(40, relu),
                                 Conv({3, 2}, {40, 33}, {.stride = 2, .pad = SamePad()}), Conv({1, 1}, {33, 64}, relu),
                                 Conv({2, 2}, {64, 32}, {.pad = 2, .dilation = 2})}),
                   randn({2, 5, 9, 12}), 2);
        check_near(trained(Chain{ConvTranspose({4}, {8, 36}, {.stride = 2}), DepthwiseConv({5}, {36, 36}),
                                 Conv({3}, {36, 70}, {.dilation = 3})}),
                   randn({1, 8, 20}));
    });
}

BOOST_AUTO_TEST_CASE(images_in_bytes_do_not_overflow_and_keep_to_themselves) {
    test::on_every_target([](DType dtype) {
        for (const Index channels : dtype == DType::float32 ? Ints{8, 24, 136} : Ints{}) {
            for (const Index rank : {2, 3}) {
                // The largest weights of either sign, on an image whose pixels are all the largest.
                const Tensor filters = ones(test::image_shape(20, channels, Ints::filled(rank, 3)));
                const Chain model{relu, Conv(cat({filters, -filters}, 0), Tensor(), identity,
                                             {.stride = rank - 1, .pad = 2, .dilation = 2})};
                const Shape shape = test::image_shape(1, channels, rank == 2 ? Ints{5, 7} : Ints{3, 4, 5});
                const Tensor x = cat({ones(shape), 1e-3 * randn(shape), full(shape, std::nan(""))}, 0);
                const Tensors images = unstack(Predictor(model, x.shape(), {.precision = Precision::int8})(x), 0);
                const Tensors expected = unstack(model(x), 0);
                BOOST_TEST(gap(images[0], expected[0]) < 0.01);
                BOOST_TEST(gap(images[1], expected[1]) < 0.02);
                BOOST_TEST(min(isnan(images[2])).item<bool>());
            }
        }
    });
}

BOOST_AUTO_TEST_CASE(a_nan_is_not_lost_and_stays_in_its_row) {
    const Dense layer({64, 64});
    const Tensor x = cat(
        {randn({1, 64}), cat({randn({1, 63}), full({1, 1}, std::nan(""))}, 1), 1e20 * randn({1, 64}), zeros({1, 64})},
        0);
    for (const Precision precision : {Precision::bfloat16, Precision::int8}) {
        const Tensors rows = unstack(Predictor(layer, {4, 64}, {.precision = precision})(x), 0);
        const Tensors expected = unstack(layer(x), 0);
        BOOST_TEST(gap(rows[0], expected[0]) < 0.05);
        BOOST_TEST(min(isnan(rows[1])).item<bool>());
        BOOST_TEST(gap(rows[2], expected[2]) < 0.05);
        BOOST_TEST(close(rows[3], expected[3], 0));
    }
}

BOOST_AUTO_TEST_CASE(a_stream_takes_a_precision) {
    const Chain model = trained(Chain{Conv({3}, {2, 48}, tanh, {.pad = CausalPad()}),
                                      Conv({3}, {48, 48}, {.pad = CausalPad()}), on_features(LSTM({48, 32}))});
    const Tensor x = randn({1, 2, 60});
    Streamer stream = reloaded(Streamer(model, {1, 2, 16}, {.axis = 2, .precision = Precision::int8}));
    BOOST_TEST((stream.precision() == Precision::int8));
    const double error = gap(in_blocks(stream, x, 2, 2, 16, Dice(1)), model(x));
    BOOST_TEST((error > 1e-4 && error < 0.05));
}

BOOST_AUTO_TEST_CASE(float64_is_refused) {
    BOOST_TEST(throws<ArgumentError>(
        [] {
            Predictor(f64(Dense({4, 4})), {1, 4}, {.precision = Precision::int8});
        },
        "f32(model)"));
}

BOOST_AUTO_TEST_SUITE_END()
