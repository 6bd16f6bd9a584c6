// Dot products of one row with several (GEMV): c[n] is the sum over k of a[k] * b[n, k].
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/dot.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

template <int Rows>
HWY_INLINE void dot_some(Real* c, const Real* a, const Real* b, Index b_step, Index depth) {
    // Each run is summed from zero, since a small term that meets a long sum loses its digits.
    constexpr Index run = 256 * width;
    const Index whole = depth / width * width;
    std::array<Real, Rows> totals{};
    for (Index first = 0; first < whole; first += run) {
        Vector sums[Rows];  // NOLINT(modernize-avoid-c-arrays): as template arguments, vector types lose alignment
        for (Vector& sum : sums) {
            sum = splat(0);
        }
        const Index end = std::min(whole, first + run);
        Index k = first;
        if constexpr (Rows == 1) {  // one sum would wait for itself
            Vector other = splat(0);
            for (; k + 2 * width <= end; k += 2 * width) {
                sums[0] = hn::MulAdd(load(a + k), load(b + k), sums[0]);
                other = hn::MulAdd(load(a + k + width), load(b + k + width), other);
            }
            sums[0] = hn::Add(sums[0], other);
        }
        for (; k < end; k += width) {
#pragma GCC unroll 8
            for (int n = 0; n < Rows; ++n) {
                sums[n] = hn::MulAdd(load(a + k), load(b + n * b_step + k), sums[n]);
            }
        }
#pragma GCC unroll 8
        for (int n = 0; n < Rows; ++n) {
            totals[n] += hn::GetLane(hn::SumOfLanes(Tag(), sums[n]));
        }
    }
    for (int n = 0; n < Rows; ++n) {
        for (Index k = whole; k < depth; ++k) {
            totals[n] += a[k] * b[n * b_step + k];
        }
        c[n] = totals[n];
    }
}

}  // namespace

void dot_rows(Real* c, const Real* a, const Real* b, Index b_step, Index depth, Index count) {
    const FlushDenormals flush;
    constexpr int together = 4;
    Index n = 0;
    for (; n + together <= count; n += together) {
        dot_some<together>(c + n, a, b + n * b_step, b_step, depth);
    }
    for (; n < count; ++n) {
        dot_some<1>(c + n, a, b + n * b_step, b_step, depth);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(dot_rows)
