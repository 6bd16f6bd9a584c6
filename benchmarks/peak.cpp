// Prints the rate, in GFLOP/s, at which this many threads (2 unless given) do nothing but float32 multiply-adds.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#include <hwy/foreach_target.h>

// After foreach_target.h, like every per-target header.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bench::HWY_NAMESPACE {

/// Returns the operations done. Twelve sums are independent enough to fill any core's units.
double multiply_adds(float* result) {
    namespace hn = hwy::HWY_NAMESPACE;
    const hn::ScalableTag<float> tag;
    constexpr int rounds = 10'000'000;
    const auto factor = hn::Set(tag, *result);
    auto a = hn::Iota(tag, 1), b = hn::Iota(tag, 2), c = hn::Iota(tag, 3), d = hn::Iota(tag, 4), e = hn::Iota(tag, 5),
         f = hn::Iota(tag, 6);
    auto g = hn::Neg(a), h = hn::Neg(b), i = hn::Neg(c), j = hn::Neg(d), k = hn::Neg(e), l = hn::Neg(f);
    const auto advance = [&](auto&... sums) HWY_ATTR { ((sums = hn::MulAdd(sums, factor, factor)), ...); };
    for (int round = 0; round < rounds; ++round) {
        advance(a, b, c, d, e, f, g, h, i, j, k, l);
    }
    const auto total = [&](auto... sums) HWY_ATTR { return (hn::GetLane(sums) + ...); };
    *result = total(a, b, c, d, e, f, g, h, i, j, k, l);
    return 2.0 * 12 * rounds * static_cast<double>(hn::Lanes(tag));
}

}  // namespace bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#include <future>
#include <iostream>
#include <string>
#include <vector>

#include "timing.hpp"

namespace bench {

HWY_EXPORT(multiply_adds);

double peak_gflops(int threads) {
    double operations = 0;
    const auto work = [&] {
        const auto one_thread = [] {
            float value = 0.5F;
            return HWY_DYNAMIC_DISPATCH(multiply_adds)(&value);
        };
        std::vector<std::future<double>> others(threads - 1);
        for (auto& other : others) {
            other = std::async(std::launch::async, one_thread);
        }
        operations = one_thread();
        for (auto& other : others) {
            operations += other.get();
        }
    };
    const double ms = median_ms(work, 0.5);
    return operations / ms / 1e6;
}

}  // namespace bench

int main(int argc, char** argv) { std::cout << bench::peak_gflops(argc > 1 ? std::stoi(argv[1]) : 2) << '\n'; }
#endif
