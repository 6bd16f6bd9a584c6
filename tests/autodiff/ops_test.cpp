// The values of the general ops, worked out on paper, and what they refuse.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/pad.hpp>
#include <fluxnn/pooling.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>
#include <fluxnn/softmax.hpp>

#include <cmath>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(ops_test)

using namespace fluxnn;
using namespace test;

namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Tensor row(const std::vector<double>& list, DType dtype = DType::float32) { return values({list.size()}, list, dtype); }

Tensor slope(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
    return gradient([&](const Tensor& t) { return sum(f(t)); }, x)[x];
}

}  // namespace

BOOST_AUTO_TEST_CASE(arithmetic_broadcasts_and_keeps_its_type) {
    const Tensor a = values({2, 1}, {10, 20});
    const Tensor b = row({1, 2, 4});
    BOOST_TEST(holds(a - b, {9, 8, 6, 19, 18, 16}));
    BOOST_TEST(holds(1 / b + pow(2, b), {3, 4.5, 16.25}));
    BOOST_TEST((row({1}, DType::int64) * 3).dtype() == DType::int64);
    BOOST_TEST(holds(where((b > 1) & !(b >= 4), b, -1), {-1, 2, -1}));
    BOOST_TEST(holds((b == 1) | (b <= 2), {1, 1, 0}));
    BOOST_TEST(holds(clamp(row({-2, 0.5, 3, not_a_number}), 0, 1), {0, 0.5, 1, not_a_number}));
    BOOST_TEST(holds(cast<std::uint8_t>(row({-3, 2.9, 300, not_a_number})), {0, 2, 255, 0}));
    BOOST_TEST(throws<ArgumentError>([&] { b + f64(b); }, "cannot mix float32 and float64"));
    BOOST_TEST(throws<ArgumentError>([&] { row({1}, DType::int64) * 0.5; }, "multiply"));
    BOOST_TEST(throws<ShapeError>([&] { b + row({1, 2}); }, "(3) and (2)"));
}

BOOST_AUTO_TEST_CASE(functions_match_the_c_library) {
    struct Pair {
        TensorFunction ours;
        double (*theirs)(double);
    };
    const std::vector<double> points{-inf, -200, -2.5, -1e-3, 0, 0.5, 1.5, 30, inf, not_a_number};
    for (const auto& [ours, theirs] :
         std::initializer_list<Pair>{{sqrt, std::sqrt},
                                     {exp, std::exp},
                                     {expm1, std::expm1},
                                     {log, std::log},
                                     {log1p, std::log1p},
                                     {sin, std::sin},
                                     {cos, std::cos},
                                     {tan, std::tan},
                                     {atan, std::atan},
                                     {erf, std::erf},
                                     {tanh, std::tanh},
                                     {floor, std::floor},
                                     {ceil, std::ceil},
                                     {round, std::rint},
                                     {abs, std::fabs},
                                     {sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }}}) {
        std::vector<double> expected(points.size());
        std::ranges::transform(points, expected.begin(), theirs);
        BOOST_TEST(holds(ours(row(points)), expected, 1e-6));
        BOOST_TEST(holds(ours(row(points, DType::float64)), expected, 1e-14));
    }
    BOOST_TEST(holds(relu(row({-1, 0, 2, not_a_number})), {0, 0, 2, not_a_number}));
}

BOOST_AUTO_TEST_CASE(reductions) {
    const Tensor x = values({2, 3}, {1, 5, 3, 4, 2, 6});
    BOOST_TEST(holds(sum(x, 0), {5, 7, 9}));
    BOOST_TEST(mean(x, -1, {.keepdims = true}).shape() == (Shape{2, 1}));
    BOOST_TEST(holds(var(x), {3.5}));
    BOOST_TEST(holds(var(x, 1, {.corrected = false}), {8.0 / 3, 8.0 / 3}));
    BOOST_TEST(holds(max(x, 1) - min(x, 1), {4, 4}));
    BOOST_TEST(holds(argmax(x, 1), {1, 2}));
    BOOST_TEST(holds(argmin(transpose(x)), {0}));
    BOOST_TEST(holds(cumsum(x, -1), {1, 6, 9, 4, 6, 12}));
    BOOST_TEST(holds(cumsum(x, 0), {1, 5, 3, 5, 7, 9}));
    BOOST_TEST(holds(sort(x), {1, 3, 5, 2, 4, 6}));
    BOOST_TEST(holds(argsort(row({2, not_a_number, 1, 2}), 0, {.descending = true}), {1, 0, 3, 2}));
    BOOST_TEST(holds(sum(ones({300}, on_device(DType::uint8))), {300}));
    BOOST_TEST(holds(mean(full({3'000'000}, 0.1, on_device())), {0.1}, 1e-7));
    BOOST_TEST(holds(sum(zeros({0, 2}, on_device()), 0), {0, 0}));
    BOOST_TEST(throws<ShapeError>([] { max(zeros({0})); }, "no values"));
    BOOST_TEST(throws<ArgumentError>([&] { sum(x, {1, -1}); }, "twice"));
}

BOOST_AUTO_TEST_CASE(softmax_holds_for_extreme_logits) {
    const Tensor x = values({3, 2}, {1e8, 1e8, 0, -inf, -inf, -inf});
    BOOST_TEST(holds(softmax(x), {0.5, 0.5, 1, 0, 0, 0}));
    BOOST_TEST(holds(logsoftmax(x), {-std::log(2), -std::log(2), 0, -inf, -inf, -inf}));
    BOOST_TEST(holds(logsumexp(x, 1), {1e8, 0, -inf}));
    BOOST_TEST(holds(slope([](const Tensor& t) { return logsumexp(t, 1); }, x), {0.5, 0.5, 1, 0, 0, 0}));
}

BOOST_AUTO_TEST_CASE(rearranging) {
    const Tensor x = values({2, 3}, {1, 2, 3, 4, 5, 6});
    BOOST_TEST(holds(reshape(transpose(x), {-1}), {1, 4, 2, 5, 3, 6}));
    BOOST_TEST(holds(slice(x, 1, 0, to_end, 2), {1, 3, 4, 6}));
    BOOST_TEST(holds(cat({x, slice(x, 1, -1)}, 1), {1, 2, 3, 3, 4, 5, 6, 6}));
    BOOST_TEST(holds(stack({selectdim(x, 0, 1), selectdim(x, 0, 0)}, 1), {4, 1, 5, 2, 6, 3}));
    BOOST_TEST(holds(chunk(x, 2, 1)[1], {3, 6}));
    BOOST_TEST(holds(reverse(x, 1), {3, 2, 1, 6, 5, 4}));
    BOOST_TEST(holds(gather(x, 1, values({2, 1}, {2, 0}, DType::int64)), {3, 4}));
    BOOST_TEST(holds(matmul(x, transpose(x)), {14, 32, 32, 77}));
    BOOST_TEST(holds(matmul(slice(x, 1, 0, 0), zeros({0, 1}, on_device())), {0, 0}));
    BOOST_TEST(throws<ArgumentError>([&] { gather(x, 1, values({1, 1}, {3}, DType::int64)); }, "index 3"));
    BOOST_TEST(throws<ShapeError>([&] { reshape(x, {4, -1}); }, "(4, -1)"));
    BOOST_TEST(throws<ShapeError>([&] { slice(x, 1, 2, 4); }, "[2, 4)"));
    BOOST_TEST(throws<ShapeError>([&] { matmul(x, x); }, "(2, 3) and (2, 3)"));
}

BOOST_AUTO_TEST_CASE(data_that_arrives_channels_last_is_not_copied) {
    const Tensor nhwc = randn({2, 4, 5, 3}, on_device());
    const Tensor image = channels_last(permutedims(nhwc, {0, 3, 1, 2}));
    BOOST_TEST(permutedims(nhwc, {0, 3, 1, 2}).layout() == Layout::channels_last);
    BOOST_TEST(relu(image + 1).layout() == Layout::channels_last);
    copyto(nhwc, ones_like(nhwc));
    BOOST_TEST(holds(sum(image), {120}));
}

BOOST_AUTO_TEST_CASE(ties_share_the_gradient_except_in_max_pooling) {
    BOOST_TEST(holds(slope([](const Tensor& t) { return max(t); }, row({3, 1, 3})), {0.5, 0, 0.5}));
    BOOST_TEST(holds(slope([](const Tensor& t) { return maximum(t, 1); }, row({0, 1, 2})), {0, 0.5, 1}));
    BOOST_TEST(holds(slope([](const Tensor& t) { return pow(t, 0) + pow(t, 2); }, row({0})), {0}));
    const auto padded = [](PadMode mode) { return [=](const Tensor& t) { return pad(t, {2, 0}, {.mode = mode}); }; };
    BOOST_TEST(holds(slope(padded(PadMode::minimum), row({1, 4, 1})), {2, 1, 2}));
    BOOST_TEST(holds(slope(padded(PadMode::median), row({2, 9, 2, 1, 2})), {5.0 / 3, 1, 5.0 / 3, 1, 5.0 / 3}));
    const auto pooled = [](const Tensor& t) { return maxpool(t, {2, 2}); };
    const Tensor image = values({1, 2, 2, 2}, {1, 7, 7, 0, 5, not_a_number, 9, not_a_number});
    for (const Tensor& x : {image, channels_last(image), f64(image)}) {
        BOOST_TEST(holds(pooled(x), {7, not_a_number}));
        BOOST_TEST(holds(slope(pooled, x), {0, 1, 0, 0, 0, 1, 0, 0}));
    }
}

// Worked out on paper from numpy.pad's rules.
BOOST_AUTO_TEST_CASE(pad_crops_and_takes_values_for_each_side) {
    const Tensor x = row({1, 2, 3, 4});
    BOOST_TEST(holds(pad(x, {-1, 3}, {.mode = PadMode::wrap}), {2, 3, 4, 2, 3, 4}));
    BOOST_TEST(holds(pad(x, {-1, -2}), {2}));
    BOOST_TEST(holds(pad(x, {2, 1}, {.mode = PadMode::linear_ramp, .value = {5, -4}}), {5, 3, 1, 2, 3, 4, -4}));
    BOOST_TEST(holds(pad(x, 1, {.mode = PadMode::mean, .stat_length = {1, 3}}), {1, 1, 2, 3, 4, 3}));
    BOOST_TEST(holds(pad(values({1, 1}, {0}), 1, {.value = {1, 2, 3, 4}}), {3, 1, 4, 3, 0, 4, 3, 2, 4}));
    BOOST_TEST(holds(pad(row({1, 2}, DType::int64), 1, {.mode = PadMode::mean}), {2, 1, 2, 2}));
    BOOST_TEST(
        holds(pad(row({1}, DType::int64), {3, 0}, {.mode = PadMode::linear_ramp, .value = -4}), {-4, -3, -1, 1}));
    BOOST_TEST(
        holds(pad(row({1, not_a_number, 2}), {0, 1}, {.mode = PadMode::median}), {1, not_a_number, 2, not_a_number}));
    BOOST_TEST(holds(pad(row({}), 1, {.value = 7}), {7, 7}));
    BOOST_TEST(throws<ShapeError>([] { pad(row({}), 1, {.mode = PadMode::reflect}); }, "is empty"));
    BOOST_TEST(throws<ShapeError>([&] { pad(x, {-3, -2}); }, "cannot crop 5"));
    BOOST_TEST(throws<ArgumentError>([&] { pad(x, {1, 2, 3}); }, "widths"));
    BOOST_TEST(throws<ShapeError>([] { pad(ones({1, 1}), 1 << 30, {.mode = PadMode::edge}); }, "too large"));
}

BOOST_AUTO_TEST_CASE(pad_calls_a_function_for_each_axis) {
    const PadFunction negated_mirror = [](const Tensor& t, std::int64_t axis, std::int64_t before, std::int64_t after) {
        return cat(
            {-reverse(slice(t, axis, 0, before), axis), t, -reverse(slice(t, axis, t.shape()[axis] - after), axis)},
            axis);
    };
    const auto padded = [&](const Tensor& t) { return pad(t, {1, 0, 0, 1}, negated_mirror); };
    BOOST_TEST(holds(padded(values({1, 2}, {1, 2})), {-1, -2, 2, 1, 2, -2}));
    BOOST_TEST(holds(slope([&](const Tensor& t) { return abs(padded(t)); }, values({1, 2}, {1, 2})), {2, 4}));
    BOOST_TEST(throws<ShapeError>([] { pad(row({1}), 1, [](const Tensor& t, auto...) { return t; }); },
                                  "the function's result"));
}

BOOST_AUTO_TEST_SUITE_END()
