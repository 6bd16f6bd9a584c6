// Properties of padding that hold for every geometry, and the geometry that is refused.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/chain.hpp>
#include <fluxnn/conv.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/inspect.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/pool.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/resize.hpp>

#include "support/check.hpp"
#include "support/dice.hpp"
#include "support/repeatable.hpp"

BOOST_AUTO_TEST_SUITE(geometry_test)

using namespace fluxnn;
using namespace test;

namespace {

struct Draw {
    explicit Draw(const Dice& dice)
        : rank(dice.between(1, 3)),
          kernel(dice.list(rank, 1, 6 - rank)),
          stride(dice.list(rank, 1, 3)),
          dilation(dice.list(rank, 1, 3)),
          lengths(dice.list(rank, 1, 13 - 3 * rank)),
          groups(dice.between(1, 2)),
          channels{groups * dice.between(1, 2), groups * dice.between(1, 2)},
          same{dice.pick({Side::after, Side::before}), dice.flip() ? lengths : Ints()},
          x(randn(image_shape(dice.between(1, 2), channels.in, lengths), on_device(DType::float64))) {}

    template <class L, class Options>
    L layer(const Options& options) const {
        return to(f64(L(kernel, channels, options)), device());
    }

    Shape same_shape(std::int64_t out) const {
        Ints result = lengths;
        for (std::int64_t axis = 0; axis < rank; ++axis) {
            result[axis] = (lengths[axis] + stride[axis] - 1) / stride[axis];
        }
        return image_shape(x.shape()[0], out, result);
    }

    std::int64_t rank;
    Ints kernel;
    Ints stride;
    Ints dilation;
    Ints lengths;
    std::int64_t groups;
    InOut channels;
    SamePad same;
    Tensor x;
};

void for_random_geometry(const std::function<void(const Draw&, const Dice&)>& check) {
    for (int seed = 0; seed < 2000; ++seed) {
        const Dice dice(seed);
        BOOST_TEST_CONTEXT("seed " << seed) { check(Draw(dice), dice); }
    }
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_same_padded_conv) {
    for_random_geometry([](const Draw& g, const Dice& dice) {
        const auto mode = static_cast<PadMode>(dice.between(0, static_cast<int>(PadMode::wrap)));
        const auto conv = g.layer<Conv>(ConvOptions{g.stride, g.same, g.dilation, g.groups, mode, dice.flip()});
        const auto with = [&](const Padding& padding) {
            return Conv(conv.weight, conv.bias, identity, {g.stride, padding, g.dilation, g.groups, mode, conv.flip()});
        };
        const Tensor y = conv(g.x);
        BOOST_TEST(y.shape() == g.same_shape(g.channels.out));
        BOOST_TEST(outputsize(conv, g.x.shape()) == y.shape());
        BOOST_TEST(with(conv.pad()).describe() == conv.describe());
        BOOST_TEST(close(with(conv.pad())(g.x), y, 0));
        BOOST_TEST(close(with(0)(Pad(conv.pad(), {.mode = mode})(g.x)), y, 1e-12));
    });
}

BOOST_AUTO_TEST_CASE(a_same_padded_pool) {
    for_random_geometry([](const Draw& g, const Dice& dice) {
        const bool counted = dice.flip();
        const MaxPool largest(g.kernel, {g.stride, g.same, g.dilation});
        const MeanPool average(g.kernel, {g.stride, g.same, g.dilation, false, counted});
        try {
            BOOST_TEST(largest(g.x).shape() == g.same_shape(g.channels.in));
        } catch (const ShapeError&) {
            BOOST_TEST(!std::ranges::equal(g.lengths, g.dilation, std::greater_equal()));
            return;
        }
        BOOST_TEST(outputsize(average, g.x.shape()) == g.same_shape(g.channels.in));
        BOOST_TEST(close(MaxPool(g.kernel, {g.stride, largest.pad(), g.dilation})(g.x), largest(g.x), 0));
        BOOST_TEST(
            close(MeanPool(g.kernel, {g.stride, average.pad(), g.dilation, false, counted})(g.x), average(g.x), 0));
    });
}

BOOST_FIXTURE_TEST_CASE(a_same_padded_conv_transpose_is_the_adjoint, Repeatable) {
    for_random_geometry([](const Draw& g, const Dice& dice) {
        const bool flip = dice.flip();
        const auto up =
            g.layer<ConvTranspose>(ConvTransposeOptions{g.stride, g.same, 0, g.dilation, g.groups, flip, false});
        const Tensor y = up(g.x);
        for (std::int64_t axis = 0; axis < g.rank; ++axis) {
            BOOST_TEST(y.shape()[axis + 2] == g.lengths[axis] * g.stride[axis]);
        }
        BOOST_TEST(outputsize(up, g.x.shape()) == y.shape());
        BOOST_TEST(close(
            ConvTranspose(up.weight, {}, identity, {g.stride, up.pad(), up.outpad(), g.dilation, g.groups, flip})(g.x),
            y, 0));
        const Conv down(up.weight, {}, identity, {g.stride, up.pad(), g.dilation, g.groups, PadMode::constant, flip});
        const Tensor other = randn_like(y);
        BOOST_TEST(close(sum(down(other) * g.x), sum(other * y), 1e-11));
    });
}

BOOST_AUTO_TEST_CASE(a_causal_output_reads_no_later_input) {
    for_random_geometry([](const Draw& g, const Dice& dice) {
        const auto conv = g.layer<Conv>(ConvOptions{g.stride, CausalPad(), g.dilation, g.groups});
        const std::int64_t axis = dice.between(0, g.rank - 1);
        const std::int64_t output = dice.between(0, g.same_shape(1)[axis + 2] - 1);
        const Tensor reach =
            abs(gradient([&](const Tensor& x) { return sum(selectdim(conv(x), axis + 2, output)); }, g.x)[g.x]);
        BOOST_TEST(sum(selectdim(reach, axis + 2, output * g.stride[axis])).item<double>() > 0);
        BOOST_TEST(sum(slice(reach, axis + 2, output * g.stride[axis] + 1)).item<double>() == 0);
    });
}

// Input i adds x[i] * w[t] at i + 3t, and the two extra elements get only the bias.
BOOST_AUTO_TEST_CASE(outpad_may_pass_the_stride_under_dilation) {
    for (const DType dtype : {DType::float32, DType::float64}) {
        const ConvTranspose up(values({1, 1, 2}, {1, 10}, dtype), values({1}, {0.5}, dtype), identity,
                               {.outpad = 2, .dilation = 3});
        const Tensor x = values({1, 1, 2}, {1, 2}, dtype);
        BOOST_TEST(holds(up(x), {1.5, 2.5, 0.5, 10.5, 20.5, 0.5, 0.5}));
        const Tensor dy = values({1, 1, 7}, {1, 2, 3, 4, 5, 6, 7}, dtype);
        const Gradients grads =
            gradient([&](const ConvTranspose& layer, const Tensor& in) { return sum(layer(in) * dy); }, up, x);
        BOOST_TEST(holds(grads[x], {41, 52}));
        BOOST_TEST(holds(grads[up.weight], {5, 14}));
        BOOST_TEST(holds(grads[up.bias], {28}));
    }
}

BOOST_AUTO_TEST_CASE(layout_is_converted_at_most_once) {
    const Chain model = to(
        Chain{Conv({3, 3}, {3, 8}, relu, {.pad = SamePad()}), MaxPool({2, 2}), Conv({2, 2}, {8, 4}), MeanPool({2, 2})},
        device());
    const auto conversions = [&](const Tensor& x) {
        model(x);  // a GPU's first call also checks its plans
        const std::int64_t before = detail::context.layout_conversions;
        model(x);
        return detail::context.layout_conversions - before;
    };
    const Tensor x = randn({2, 3, 12, 12}, on_device());
    BOOST_TEST(conversions(x) <= 1);
    BOOST_TEST(conversions(channels_last(x)) == 0);
    const std::int64_t before = detail::context.layout_conversions;
    channels_last(x);
    BOOST_TEST(detail::context.layout_conversions == before + 1);
}

BOOST_AUTO_TEST_CASE(constructors_refuse_what_no_input_could_satisfy) {
    const auto refused = throws<ArgumentError>;
    BOOST_TEST(refused([] { Conv({3, 3}, {1, 1}, {.stride = {1, 2, 3}}); }, "stride takes one integer"));
    BOOST_TEST(refused([] { Conv({3, 0}, {1, 1}); }, "kernel must be at least 1"));
    BOOST_TEST(refused([] { Conv({1, 1, 1, 1}, {1, 1}); }, "1, 2 or 3 axes"));
    BOOST_TEST(refused([] { Conv({3}, {1, 1}, {.dilation = 0}); }, "dilation must be at least 1"));
    BOOST_TEST(refused([] { Conv({3}, {4, 3}, {.groups = 2}); }, "2 groups do not divide 3 channels"));
    BOOST_TEST(refused([] { Conv({3}, {1, 1}, {.pad = -1}); }, "pad must be at least 0"));
    BOOST_TEST(refused([] { Conv({3}, {1, 1}, {.pad_mode = PadMode::mean}); }, "Pad layer"));
    BOOST_TEST(refused([] { DepthwiseConv({3}, {2, 3}); }, "DepthwiseConv: 2 groups"));
    BOOST_TEST(refused([] { ConvTranspose({3}, {1, 1}, {.stride = 2, .outpad = 2}); }, "outpad must be below"));
    BOOST_TEST(refused(
        [] {
            ConvTranspose({3}, {1, 1}, {.stride = 2, .pad = SamePad(), .outpad = 1});
        },
        "integer padding only"));
    BOOST_TEST(refused([] { ConvTranspose({3}, {1, 1}, {.pad = CausalPad()}); }, "CausalPad"));
    BOOST_TEST(refused([] { MeanPool({2}, {.pad = {0, 2}}); }, "shorter than the window"));
    BOOST_TEST(refused([] { MaxPool({2}, {.pad = SamePad(), .ceil_mode = true}); }, "ceil_mode"));
    BOOST_TEST(refused([] { AdaptiveMaxPool({0}); }, "at least 1"));
    BOOST_TEST(refused([] { Pad({1, 2, 3}); }, "widths"));
    BOOST_TEST(refused([] { Upsample({.scale = 2, .size = 4}); }, "exactly one"));
    BOOST_TEST(throws<ShapeError>([] { Conv({1 << 30, 1 << 30}, {1, 1}); }, "too large"));
    BOOST_TEST(throws<ShapeError>([] { Conv({1, 1}, {1, 1}, {.pad = 1 << 30})(ones({1, 1, 1, 1})); }, "too large"));
    BOOST_TEST(throws<ShapeError>(
        [] {
            MaxPool({2}, {.pad = 1, .dilation = 2})(ones({1, 1, 1}));
        },
        "nothing but padding"));
}

BOOST_AUTO_TEST_SUITE_END()
