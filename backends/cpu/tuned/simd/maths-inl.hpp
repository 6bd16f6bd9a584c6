// The long functions, on a vector of either precision. Highway's cover finite arguments of moderate size, so the rest
// of each range is put right here. Highway includes this file once for each target, hence the toggling guard.
#if defined(FLUXNN_MATHS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FLUXNN_MATHS_INL
#undef FLUXNN_MATHS_INL
#else
#define FLUXNN_MATHS_INL
#endif

#include <numbers>

#include "cpu/tuned/simd/vectors-inl.hpp"

// After foreach_target.h, like every per-target header.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {

template <class V>
inline constexpr bool is_single = sizeof(hn::TFromV<V>) == 4;

template <class V>
HWY_INLINE V within(V x, double low, double high) {
    return hn::Min(hn::Max(x, like(x, low)), like(x, high));
}

/// These two keep NaN, which x86 does for the second operand at no cost.
template <class V>
HWY_INLINE V at_most(V x, double limit) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
    return hn::Min(like(x, limit), x);
#else
    return hn::IfThenElse(hn::Gt(x, like(x, limit)), like(x, limit), x);
#endif
}

template <class V>
HWY_INLINE V at_least(V x, double limit) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
    return hn::Max(like(x, limit), x);
#else
    return hn::IfThenElse(hn::Lt(x, like(x, limit)), like(x, limit), x);
#endif
}

/// What rounding took from the square of `a`.
HWY_INLINE Vector error_of_square(Vector a, Vector square) {
#if HWY_NATIVE_FMA
    return hn::MulSub(a, a, square);
#else
    constexpr Real grid = is_single<Vector> ? 0x1p8 : 0x1p20;  // makes the square of `high` exact
    const Vector high = hn::Mul(hn::Round(hn::Mul(a, splat(grid))), splat(1 / grid));
    return hn::MulAdd(hn::Sub(a, high), hn::Add(a, high), hn::MulSub(high, high, square));
#endif
}

#include "cpu/tuned/simd/exponentials-inl.hpp"

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
