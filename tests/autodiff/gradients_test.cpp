// Every op's first and second derivatives, against finite differences in float64.
#include "support/gradients.hpp"

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/batch_norm.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/convolution.hpp>
#include <fluxnn/pad.hpp>
#include <fluxnn/pooling.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>
#include <fluxnn/softmax.hpp>

BOOST_AUTO_TEST_SUITE(gradients_test)

using namespace fluxnn;
using namespace test;

// The expression reads its inputs as x[0], x[1], ...; the rest are their shapes.
#define CHECK_OP(expression, ...) \
    BOOST_TEST_INFO(#expression); \
    BOOST_TEST(differentiates([&](const Inputs& x) { return expression; }, random_inputs({__VA_ARGS__})))

using Functions = std::initializer_list<TensorFunction>;

BOOST_AUTO_TEST_CASE(broadcasting_arithmetic) {
    CHECK_OP(x[0] + x[1], {2, 1, 3}, {4, 1});
    CHECK_OP(x[0] - x[1], {3}, {2, 3});
    CHECK_OP(x[0] * x[1] * x[0], {2, 3}, {});
    CHECK_OP(x[0] / (2 + square(x[1])), {2, 1}, {2, 3});
    CHECK_OP(pow(1 + abs(x[0]), x[1]), {2, 3}, {3});
    CHECK_OP(maximum(x[0], x[1]) - 2 * minimum(x[0], x[1]), {2, 3}, {3});
    CHECK_OP(clamp(x[0], -0.5, 0.5), {8});
    CHECK_OP(where(x[0] > 0, x[1], x[2]), {2, 3}, {3}, {2, 1});
}

BOOST_AUTO_TEST_CASE(functions_of_one_tensor) {
    for (const TensorFunction f :
         Functions{abs, sign, relu, exp, expm1, sin, cos, atan, erf, tanh, sigmoid, floor, ceil, round}) {
        CHECK_OP(-f(x[0]), {7});
    }
    for (const TensorFunction f : Functions{sqrt, log, log1p, tan}) {
        CHECK_OP(f(sigmoid(x[0])), {7});
    }
}

BOOST_AUTO_TEST_CASE(reductions_and_ordering) {
    CHECK_OP(sum(x[0], {0, -1}), {2, 3, 2});
    CHECK_OP(mean(x[0], 1, {.keepdims = true}), {2, 3, 2});
    CHECK_OP(var(x[0], {0, 1}), {2, 3, 2});
    CHECK_OP(logsumexp(x[0], 1), {2, 3});
    CHECK_OP(cumsum(x[0], 1), {2, 3});
    CHECK_OP(max(x[0], {0, 2}) + min(x[0]), {2, 3, 2});
    CHECK_OP(median(x[0], 0) + sum(median(x[0], 1)), {4, 3});
    CHECK_OP(sort(x[0], 0, {.descending = true}), {4, 2});
    CHECK_OP(softmax(x[0], {.axis = 1}), {2, 3, 2});
    CHECK_OP(logsoftmax(x[0], {.axis = -1}), {2, 3});
    const Tensor classes = values({3}, {2, 0, 1}, DType::int64);
    CHECK_OP(detail::class_cross_entropy(x[0], classes, 1, 0), {3, 4});
}

BOOST_AUTO_TEST_CASE(shapes_and_copies) {
    CHECK_OP(reshape(permutedims(x[0], {2, 0, 1}), {-1, 2}), {2, 3, 2});
    CHECK_OP(flatten(channels_last(x[0])), {2, 3, 2});
    CHECK_OP(broadcast_to(squeeze(unsqueeze(transpose(x[0]), 0), 0), {2, 3, 4}), {1, 3});
    CHECK_OP(slice(x[0], 1, 1, -1, 2) * slice(x[0], 1, 0, 2) + unsqueeze(selectdim(x[0], 1, -1), 1), {2, 5});
    CHECK_OP(cat({x[0], reverse(x[1], {0, 1}), x[0]}, 1), {2, 1}, {2, 3});
    CHECK_OP(stack(unstack(x[0], 1)) * stack(chunk(x[1], 3)), {2, 3}, {3});
    CHECK_OP(deepcopy(to(cpu(f64(x[0])), device())), {3});
    const Tensor index = values({3, 1}, {1, 0, 1}, DType::int64);
    CHECK_OP(gather(x[0], 0, index), {2, 2});
    CHECK_OP(gather(x[0], 1, index), {1, 2});
    CHECK_OP(scatter_add(x[0], 0, index, 4), {3, 2});
}

BOOST_AUTO_TEST_CASE(products) {
    CHECK_OP(matmul(x[0], x[1]), {2, 3}, {3, 4});
    CHECK_OP(matmul(x[0], x[1]), {2, 1, 2, 3}, {3, 3, 2});
    CHECK_OP(matmul(x[0], x[1]), {3}, {2, 3, 2});
    CHECK_OP(matmul(x[0], x[1]), {2, 2, 3}, {3});
    for (const TensorFunction f : Functions{identity, relu, tanh, sigmoid, sin}) {
        CHECK_OP(linear(x[0], x[1], x[2], f), {2, 2, 3}, {4, 3}, {4});
    }
}

BOOST_AUTO_TEST_CASE(windows) {
    const Window window("test", {2, 3}, {2, 1}, {1, 0, 2, 1}, {1, 2});
    CHECK_OP(conv(x[0], x[1], {.stride = 2, .pad = CausalPad()}), {2, 2, 5}, {3, 2, 2});
    CHECK_OP(detail::conv(x[0], x[1], x[2], tanh, window, 2), {1, 4, 3, 4}, {2, 2, 2, 3}, {2});
    CHECK_OP(detail::conv_transpose(x[0], x[1], x[2], relu, window, {1, 1}, 2), {1, 2, 2, 3}, {2, 2, 2, 3}, {4});
    CHECK_OP(maxpool(x[0], {2, 2}, {.stride = 1, .pad = SamePad()}), {1, 2, 3, 3});
    CHECK_OP(meanpool(x[0], {3}, {.stride = 2, .pad = 1, .ceil_mode = true}), {2, 2, 6});
    CHECK_OP(adaptive_maxpool(x[0], {2, 3}) + adaptive_meanpool(x[0], {2, 3}), {1, 2, 3, 5});
}

BOOST_AUTO_TEST_CASE(every_pad_mode) {
    for (int mode = 0; mode <= static_cast<int>(PadMode::median); ++mode) {
        CHECK_OP(pad(x[0], {4, 1, -1, 2}, {.mode = static_cast<PadMode>(mode), .value = {1, 2}, .stat_length = {2, 0}}),
                 {3, 4});
    }
    CHECK_OP(pad(x[0], {1, -1}, {.value = 3}), {3, 2});
}

BOOST_AUTO_TEST_CASE(normalisation) {
    for (const TensorFunction f : Functions{identity, relu, tanh, sin}) {
        CHECK_OP(batch_norm(x[0], x[1], x[2], 1e-3, f).output, {3, 2, 2}, {2}, {2});
        CHECK_OP(scale_channels(x[0], x[1], x[2], f), {3, 2, 2}, {2}, {2});
    }
    CHECK_OP(batch_norm(x[0], {}, {}, 1e-3).output, {4, 3});
}

BOOST_AUTO_TEST_SUITE_END()
