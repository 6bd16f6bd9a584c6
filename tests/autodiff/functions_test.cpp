// Integers, masks, searching, grids and the corners of special functions, against values from paper.
#include <fluxnn/fluxnn.hpp>

#include <numbers>

#include "support/gradients.hpp"

BOOST_AUTO_TEST_SUITE(functions_test)

using namespace fluxnn;
using namespace test;

namespace {

constexpr double infinite = std::numeric_limits<double>::infinity();
constexpr double no_number = std::numeric_limits<double>::quiet_NaN();

Tensor whole(const std::vector<double>& list, DType dtype = DType::int64) { return values({list.size()}, list, dtype); }

}  // namespace

BOOST_AUTO_TEST_CASE(bits_combine_and_shift) {
    const Tensor x = whole({12, -3, 5});
    BOOST_TEST(holds(x & 6, {4, 4, 4}));
    BOOST_TEST(holds(1 | x, {13, -3, 5}));
    BOOST_TEST(holds(x ^ whole({10}), {6, -9, 15}));
    BOOST_TEST(holds(x << 2, {48, -12, 20}));
    BOOST_TEST(holds(x >> 1, {6, -2, 2}));
    BOOST_TEST(holds(1 << whole({3, 64, -1}), {8, 0, 0}));
    BOOST_TEST(holds(x >> 64, {0, -1, 0}));
    const Tensor bytes = whole({200, 1}, DType::uint8) << 1;
    BOOST_TEST((bytes.dtype() == DType::uint8 && holds(bytes, {144, 2})));
    BOOST_TEST(holds((x > 0) ^ (x > 6), {0, 0, 1}));
    BOOST_TEST(holds((x > 0) & true, {1, 0, 1}));
    BOOST_TEST(throws<ArgumentError>([&] { f32(x) ^ 1; }, "expected integers"));
    BOOST_TEST(throws<ArgumentError>([&] { (x > 0) << 1; }, "expected integers"));
    BOOST_TEST(throws<ArgumentError>([&] { x & 0.5; }, "0.5"));
}

BOOST_AUTO_TEST_CASE(masks_are_asked_and_listed) {
    const Tensor x = values({2, 3}, {0, no_number, 0, 2, 3, -1});
    BOOST_TEST(holds(any(x, {1}), {1, 1}));
    BOOST_TEST(holds(all(x, {-1}), {0, 1}));
    BOOST_TEST(holds(stack({any(x > 5), all(x != 7), any(slice(x, 1, 0, 0)), all(slice(x, 1, 0, 0))}), {0, 1, 0, 1}));
    BOOST_TEST(close(nonzero(x), values({4, 2}, {0, 1, 1, 0, 1, 1, 1, 2}, DType::int64)));
    BOOST_TEST(holds(nonzero(transpose(x) > 0), {0, 1, 1, 1}));
    BOOST_TEST(nonzero(x > 5).shape() == (Shape{0, 2}));
    BOOST_TEST(nonzero(values({}, {1})).shape() == (Shape{1, 0}));
    const Tensor picks = whole({1, 0, 1}, DType::boolean);
    BOOST_TEST(holds(masked_select(x, picks), {0, 0, 2, -1}));
    BOOST_TEST(
        differentiates([&](const Inputs& in) { return square(masked_select(in[0], picks)); }, random_inputs({{2, 3}})));
    BOOST_TEST(throws<ArgumentError>([&] { masked_select(x, x); }, "mask"));

    const Tensor sevenths = nonzero(reshape(remainder(arange(70007, {.device = device()}), 7) == 3, {73, 7, 137}));
    BOOST_TEST(close(sum(sevenths * whole({7 * 137, 137, 1}), {1}), arange(10001, {.device = device()}) * 7 + 3, 0));
}

BOOST_AUTO_TEST_CASE(values_are_placed_and_counted) {
    const Tensor sorted = values({5}, {1, 3, 3, 5, no_number});
    const Tensor wanted = values({2, 3}, {0, 3, 4, 5, infinite, no_number});
    BOOST_TEST(close(searchsorted(sorted, wanted), values({2, 3}, {0, 1, 3, 3, 4, 4}, DType::int64)));
    BOOST_TEST(holds(searchsorted(sorted, wanted, {.right = true}), {0, 3, 3, 4, 4, 5}));
    BOOST_TEST(holds(searchsorted(transpose(values({2, 2}, {1, 10, 2, 20})), values({2, 1}, {5, 15})), {2, 1}));
    BOOST_TEST(holds(searchsorted(whole({}), whole({4})), {0}));
    BOOST_TEST(throws<ShapeError>([&] { searchsorted(wanted, sorted); }, "a sorted row for each"));

    BOOST_TEST(holds(bincount(whole({1, 3, 1})), {0, 2, 0, 1}));
    BOOST_TEST(holds(bincount(whole({1, 0, 1}, DType::uint8), {values({3}, {0.5, 2, 1}), 3}), {2, 1.5, 0}));
    BOOST_TEST(holds(bincount(whole({}), {.minlength = 2}), {0, 0}));
    BOOST_TEST(differentiates(
        [](const Inputs& in) {
            return square(bincount(whole({1, 0, 1}), {in[0]}));
        },
        random_inputs({{3}})));
    BOOST_TEST(throws<ArgumentError>([] { bincount(whole({1, -1})); }, "at least 0"));
    BOOST_TEST(throws<ArgumentError>([&] { bincount(sorted); }, "integers"));
    BOOST_TEST(throws<Error>([] { bincount(whole({9e18})); }, "bincount"));
}

BOOST_AUTO_TEST_CASE(grids_have_exact_ends) {
    BOOST_TEST(holds(linspace(1, -1, 5, on_device()), {1, 0.5, 0, -0.5, -1}, 0));
    BOOST_TEST(holds(slice(linspace(0.1, 0.7, 20000, on_device(DType::float64)), 0, 0, to_end, 19999), {0.1, 0.7}, 0));
    BOOST_TEST(holds(linspace(2, 3, 1, on_device()), {2}));
    BOOST_TEST(throws<ArgumentError>([] { linspace(0, infinite, 3); }, "finite"));
    for (const int rows : {0, 1, 2, 5}) {
        for (const int columns : {0, 1, 3, 5}) {
            const Tensor same =
                unsqueeze(arange(rows, {.device = device()}), 1) == arange(columns, {.device = device()});
            BOOST_TEST(close(eye(rows, columns, on_device()), f32(same), 0));
        }
    }
    BOOST_TEST(throws<Error>([] { eye(-1); }, "eye"));
}

BOOST_AUTO_TEST_CASE(corners_are_the_c_librarys) {
    const std::vector<double> corners{0, -0.0, 1, -1, 1e-30, -1e30, infinite, -infinite, no_number};
    std::vector<double> angles;
    for (const double y : corners) {
        std::ranges::transform(corners, std::back_inserter(angles), [y](double x) { return std::atan2(y, x); });
    }
    for (const DType dtype : {DType::float32, DType::float64}) {
        const Tensor x = whole(corners, dtype);
        BOOST_TEST(holds(atan2(unsqueeze(x, 1), x), angles, dtype == DType::float32 ? 2e-7 : 1e-15));
        BOOST_TEST(holds(lgamma(whole({1, 2, 0, -3, infinite}, dtype)), {0, 0, infinite, infinite, infinite}, 0));
    }
    const Tensor sizes = cat({exp(linspace(-80, 80, 200, on_device())), linspace(0.99, 2.01, 200, on_device())}, 0);
    std::vector<double> logarithms = sizes.to_vector<double>();
    std::ranges::transform(logarithms, logarithms.begin(), [](double x) { return std::lgamma(x); });
    BOOST_TEST(holds(f64(lgamma(sizes)) / whole(logarithms, DType::float64), std::vector<double>(400, 1), 5e-7));
    const Tensor tiny = values({2}, {0, 1e-30});
    BOOST_TEST(holds(gradient([&](const Tensor& y) { return sum(atan2(y, ignore_derivatives(tiny))); }, tiny)[tiny],
                     {0, 5e29}));
    const Tensor rows = values({2, 2}, {0, 0, 3, 4});
    BOOST_TEST(holds(gradient([](const Tensor& x) { return sum(norm(x, {1})); }, rows)[rows], {0, 0, 0.6, 0.8}));
    BOOST_TEST(holds(cumprod(whole({200, 3, 2}, DType::uint8), 0), {200, 600, 1200}));
    BOOST_TEST(holds(einsum("ij,j", values({2, 2}, {1, 2, 3, 4}, DType::int64), whole({1, 10})), {21, 43}));
}

BOOST_AUTO_TEST_CASE(bad_arguments_are_named) {
    const Tensor x = zeros({2, 3}, on_device());
    BOOST_TEST(throws<ShapeError>([&] { einsum("ij,jk", x, x); }, "the axis j has the lengths 3 and 2"));
    BOOST_TEST(throws<ShapeError>([&] { einsum("ijk", x); }, "does not fit"));
    BOOST_TEST(throws<ShapeError>([&] { einsum("ii", x); }, "diagonal"));
    BOOST_TEST(throws<ArgumentError>([&] { einsum("ij,jk", x); }, "2 terms for 1"));
    BOOST_TEST(throws<ArgumentError>([&] { einsum("ij->k", x); }, "axis k"));
    BOOST_TEST(throws<ArgumentError>([&] { einsum("i1", x); }, "letters"));
    BOOST_TEST(throws<ShapeError>([&] { split(x, {1, 1}, 1); }, "(1, 1) do not fill"));
    BOOST_TEST(throws<ShapeError>([&] { split(x, {4, -1}, 1); }, "do not fill"));
    BOOST_TEST(throws<ArgumentError>([&] { roll(x, {1}, {0, 1}); }, "a shift for each"));
    BOOST_TEST(throws<ShapeError>([&] { rotary_embedding(unsqueeze(x, 0)); }, "an even number"));
    BOOST_TEST(throws<ShapeError>([&] { to(RMSNorm(2), device())(x); }, "ends in (2)"));
    BOOST_TEST(throws<ShapeError>([&] { to(PReLU(2), device())(x); }, "2 channels"));
    BOOST_TEST(throws<ArgumentError>([] { MultiHeadAttention(8, {.nheads = 4, .kv_heads = 3}); }, "must divide"));
}

BOOST_AUTO_TEST_CASE(shared_heads_are_repeated_heads) {
    const MultiHeadAttention layer = to(MultiHeadAttention(24, {.nheads = 6, .bias = true, .kv_heads = 2}), device());
    BOOST_TEST(layer.in_proj_weight.shape() == (Shape{40, 24}));
    MultiHeadAttention plain = to(MultiHeadAttention(24, {.nheads = 6, .bias = true}), device());
    const auto widened = [](const Tensor& rows) {
        const Tensors parts = split(rows, {24, 16});
        const Tensor heads = repeat(reshape(parts[1], {4, -1}), {3, 1}, {.inner = true});
        return cat({parts[0], rows.rank() == 1 ? reshape(heads, {48}) : reshape(heads, {48, 24})}, 0);
    };
    copyto(layer.in_proj_bias, randn_like(layer.in_proj_bias));
    plain.in_proj_weight = widened(layer.in_proj_weight);
    plain.in_proj_bias = widened(layer.in_proj_bias);
    plain.out_proj = layer.out_proj;
    const Inputs x{randn({2, 70, 24}, on_device())};
    const Inputs expected = value_and_gradients([&](const Inputs& in) { return plain(in[0]).first; }, x);
    const Inputs actual = value_and_gradients([&](const Inputs& in) { return layer(in[0]).first; }, x);
    BOOST_TEST(close(actual[0], expected[0], 1e-5));
    BOOST_TEST(close(actual[1], expected[1], 1e-5));
    BOOST_TEST(close(layer(x[0]).second, plain(x[0]).second, 1e-5));
}

BOOST_AUTO_TEST_SUITE_END()
