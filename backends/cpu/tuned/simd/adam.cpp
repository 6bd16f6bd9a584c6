#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/adam.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {

void adam_range(const UpdateArrays<Real>& arrays, IndexRange range) {
    const FlushDenormals flush;
    const auto [parameter, gradient, change, first_moment, second_moment, numbers, gate] = arrays;
    const Vector keep1 = splat(static_cast<Real>(numbers->beta1));
    const Vector take1 = splat(static_cast<Real>(1 - numbers->beta1));
    const Vector keep2 = splat(static_cast<Real>(numbers->beta2));
    const Vector take2 = splat(static_cast<Real>(1 - numbers->beta2));
    const Vector rate = splat(static_cast<Real>(numbers->rate));
    const Vector correction = splat(static_cast<Real>(numbers->correction));
    const Vector eps = splat(eps_as<Real>(*numbers));
    const Vector decay = splat(static_cast<Real>(numbers->decay));
    for (Index i = range.begin; i < range.end; i += width) {
        const Vector x = load(parameter + i, range.end - i);
        const Vector g = load(gradient + i, range.end - i);
        const Vector mean = hn::MulAdd(keep1, load(first_moment + i, range.end - i), hn::Mul(take1, g));
        const Vector square = hn::MulAdd(keep2, load(second_moment + i, range.end - i), hn::Mul(hn::Mul(take2, g), g));
        const Vector spread = hn::Add(hn::Sqrt(hn::Mul(square, correction)), eps);
        const Vector step = hn::MulAdd(decay, x, divide(hn::Mul(rate, mean), spread));
        store(mean, first_moment + i, range.end - i);
        store(square, second_moment + i, range.end - i);
        if (change != nullptr) {
            store(step, change + i, range.end - i);
        } else {
            store(hn::Sub(x, step), parameter + i, range.end - i);
        }
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd {

HWY_EXPORT(adam_range);

void adam(const UpdateArrays<Real>& arrays, IndexRange range) { HWY_DYNAMIC_DISPATCH(adam_range)(arrays, range); }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd
#endif
