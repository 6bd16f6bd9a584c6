// Products under `allow_bf16` on the CPU. Where the processor has no fast instruction, the same kernels emulate it.
#include <fluxnn/fluxnn.hpp>

#include "support/dice.hpp"
#include "support/plans.hpp"
#include "support/targets.hpp"

namespace {

struct Bfloat16 {
    Bfloat16() { fluxnn::allow_bf16(true); }
    ~Bfloat16() { fluxnn::allow_bf16(false); }
    Bfloat16(const Bfloat16&) = delete;
    Bfloat16& operator=(const Bfloat16&) = delete;

    fluxnn::detail::Scoped<bool> emulated{fluxnn::detail::context.overrides.emulates_bfloat16, true};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(bfloat16_test, Bfloat16, *test::only_on_the_cpu())

using namespace fluxnn;
using namespace test;

BOOST_AUTO_TEST_CASE(factors_are_rounded_to_the_nearest_with_ties_to_even) {
    const std::vector<std::pair<double, double>> cases{
        {1 + 0x1p-8, 1}, {1 + 0x3p-8, 1 + 0x1p-6}, {-1 - 0x1.1p-8, -1 - 0x1p-7}, {HUGE_VAL, HUGE_VAL}, {NAN, NAN}};
    on_every_target([&](DType dtype) {
        for (const auto& [value, nearest] : cases) {
            const Tensor x = full({33, 33}, value, {dtype});
            const std::vector expected(x.size(), 33 * (dtype == DType::float32 ? nearest : value));
            BOOST_TEST(holds(matmul(x, ones_like(x)), expected, 0));
            BOOST_TEST(holds(linear(ones_like(x), x, {}, identity), expected, 0));
        }
    });
}

// Eighths are exact in bfloat16, and 2^-12 of one is rounded away.
BOOST_AUTO_TEST_CASE(every_shape_and_layout) {
    for (int number = 0; number < cases(20); ++number) {
        const Dice dice(number);
        const auto eighths = [&](std::int64_t rows, std::int64_t columns) {
            const bool turned = dice.flip();
            const Tensor x = f32(randint(-8, 9, {2, turned ? columns : rows, turned ? rows : columns})) / 8;
            return turned ? transpose(x) : x;
        };
        const std::int64_t depth = dice.pick({32, 33, 150, 1027});
        const Tensor a = eighths(dice.pick({32, 45, 200}), depth);
        const Tensor b = eighths(depth, dice.pick({32, 37, 128}));
        const Tensor bias = f32(arange(b.shape()[2]));
        const auto products = [&](const Tensor& left, const Tensor& right, const Tensor& shift) {
            return Tensors{matmul(left, right),
                           linear(selectdim(left, 0, 1), transpose(selectdim(right, 0, 1)), shift, relu)};
        };
        const Tensors expected = products(f64(a), f64(b), f64(bias));
        const auto nudged = [](const Tensor& x) {
            const Tensor y = deepcopy(x.strides()[2] == 1 ? x : transpose(x)) * (1 + 0x1p-12);
            return x.strides()[2] == 1 ? y : transpose(y);
        };
        on_every_target([&](DType dtype) {
            BOOST_TEST((dtype == DType::float64 || identical(f64(products(nudged(a), nudged(b), bias)), expected)));
        });
    }
}

BOOST_AUTO_TEST_CASE(a_step_follows_the_switch_and_stays_near_float32) {
    const Chain model{LSTM({33, 35}), GRU({35, 33}), Dense({33, 40})};
    const Tensor x = randn({9, 5, 33});
    const Program program = [&] {
        const Gradients grads = gradient([&](const Chain& m) { return mean(square(m(x) - 1)); }, model);
        Tensors results{model(x)};
        std::ranges::for_each(trainables(model), [&](const Tensor& p) { results.push_back(grads[p]); });
        return results;
    };
    detail::Planner planner;
    const Tensors rounded = planned(planner, program);
    allow_bf16(false);
    const Tensors exact = planned(planner, program);
    BOOST_TEST(all_close(exact, program(), 1e-6));
    BOOST_TEST(all_close(rounded, exact, 1e-2));
    BOOST_TEST(!all_close(rounded, exact, 1e-5));
}

BOOST_AUTO_TEST_SUITE_END()
