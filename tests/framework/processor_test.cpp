// What the tuned kernels ask of the processor: its vectors, and its way with denormal numbers.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convolution.hpp>
#include <fluxnn/internal/flush_denormals.hpp>
#include <fluxnn/products.hpp>

#include "support/plans.hpp"
#include "support/systems.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(processor_test)

using namespace fluxnn;
using namespace test;

namespace {

/// Holds each tuned sum of 32 products `a * b` to exactly `expected`.
void check_sums_of_products(DType dtype, double a, double b, double expected) {
    const auto filled = [&](const Shape& shape, double value) { return full(shape, value, on_device(dtype)); };
    for (const Tensor& sums :
         {matmul(filled({9, 32}, a), filled({32, 9}, b)),  //
          matmul(filled({9, 32}, a), filled({32, 1}, b)), conv(filled({1, 8, 9}, a), filled({5, 8, 4}, b))}) {
        BOOST_TEST(holds(sums, std::vector<double>(sums.size(), expected), 0));
    }
}

double least_normal(DType dtype) {
    return dtype == DType::float32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
}

}  // namespace

BOOST_AUTO_TEST_CASE(denormal_inputs_and_results_are_zero, *only_on_the_cpu() * only_if(detail::cpu::flush_bits != 0)) {
    on_every_target([](DType dtype) {
        const double least = least_normal(dtype);
        check_sums_of_products(dtype, least, 1, 32 * least);
        check_sums_of_products(dtype, least / 2, 1024, 0);
        check_sums_of_products(dtype, least, 1.0 / 1024, 0);
    });
}

BOOST_AUTO_TEST_CASE(a_formula_that_follows_a_convolution_keeps_its_denormals, *only_on_the_cpu()) {
    for (const std::int64_t groups : {1, 16}) {
        const Tensor weight = full({16, 16 / groups, 1, 1}, static_cast<double>(groups) / 16);
        detail::Planner planner;
        const std::vector<Tensor> found = planned(planner, [&] {
            return std::vector{conv(full({4, 16, 40, 40}, 0x1p-100), weight, {.groups = groups}) * 0x1p-40};
        });
        BOOST_TEST(holds(found[0], std::vector(found[0].size(), 0x1p-140), 0));
    }
}

BOOST_AUTO_TEST_CASE(the_callers_arithmetic_keeps_its_denormals) {
    matmul(ones({9, 32}), ones({32, 9}));
    const volatile float least = std::numeric_limits<float>::min();
    const volatile float half = least / 2;
    BOOST_TEST(half * 2 == std::numeric_limits<float>::min());
}

#ifdef __aarch64__
BOOST_AUTO_TEST_CASE(arm_uses_neon) {
    BOOST_TEST(mentions(hwy::TargetName(std::int64_t{1} << (detail::backend(Device::cpu()).setting() >> 3)), "NEON"));
}
#endif

BOOST_AUTO_TEST_SUITE_END()
