// The long functions, on a vector of either precision. Highway's cover finite arguments of moderate size, so the rest
// of each range is put right here. Models spend their time in float32's exp, tanh and sigmoid, so those are our own, in
// half the instructions. Highway includes this file once for each target, hence the toggling guard.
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
HWY_INLINE V like(V /*other*/, double value) {
    return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

template <class V>
HWY_INLINE V within(V x, double low, double high) {
    return hn::Min(hn::Max(x, like(x, low)), like(x, high));
}

template <class V>
HWY_INLINE V unless_nan(V x, V result) {
    return hn::IfThenElse(hn::Eq(x, x), result, x);
}

inline constexpr double infinity = std::numeric_limits<double>::infinity();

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

/// exp(x) as 2^n (1 + excess), in float32.
template <class V>
struct Exponential {
    HWY_INLINE Exponential(V x, int bias) {
        // Adding this rounds to a whole number, which is left in the lowest bits.
        const V shift = like(x, 0x1.8p23 + bias);
        biased = hn::MulAdd(x, like(x, std::numbers::log2e), shift);
        const V n = hn::Sub(biased, shift);
        constexpr double short_ln2 = 355.0 / 512;  // its products with n are exact
        const V rest = hn::MulAdd(n, like(x, short_ln2 - std::numbers::ln2), hn::NegMulAdd(n, like(x, short_ln2), x));
        // A minimax fit of (expm1(r) - r) / r^2 for |r| <= ln(2) / 2.
        V sum = hn::MulAdd(like(x, 0.00138825076), rest, like(x, 0.00836658048));
        sum = hn::MulAdd(hn::MulAdd(sum, rest, like(x, 0.0416672018)), rest, like(x, 0.166665432));
        excess = hn::MulAdd(hn::MulAdd(sum, rest, like(x, 0.499999981)), hn::Mul(rest, rest), rest);
    }

    HWY_INLINE auto bits() const { return hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V>>(), biased); }

    /// The power of two whose exponent field is in the lowest of these bits.
    template <class Bits>
    static HWY_INLINE V power(Bits field) {
        return hn::BitCast(hn::DFromV<V>(), hn::ShiftLeft<23>(field));
    }

    V biased;  ///< has n + bias in its lowest bits
    V excess;
};

template <class V>
HWY_INLINE V exp_of(V x) {
    if constexpr (is_single<V>) {
        // Two factors reach the denormals and infinity. Masked logits become 0 first, as underflow is slow.
        const Exponential<V> e(at_least(at_most(x, 89), -104), 2 * 127);
        const auto half = hn::ShiftRight<1>(e.bits());
        const V mantissa = hn::IfThenZeroElse(hn::Le(x, like(x, -104)), hn::Add(e.excess, like(x, 1)));
        return hn::Mul(hn::Mul(mantissa, e.power(half)), e.power(hn::Sub(e.bits(), half)));
    } else {
        return unless_nan(x, hn::Exp(hn::DFromV<V>(), within(x, -750, 711)));
    }
}

template <class V>
HWY_INLINE V log_of(V x) {
    const V ends = hn::IfThenElse(hn::Eq(x, like(x, 0)), like(x, -infinity),
                                  hn::IfThenElse(hn::Lt(x, like(x, 0)), like(x, std::nan("")), x));
    return hn::IfThenElse(hn::And(hn::Gt(x, like(x, 0)), hn::Lt(x, like(x, infinity))), hn::Log(hn::DFromV<V>(), x),
                          ends);
}

template <class V>
HWY_INLINE V tanh_of(V x) {
    if constexpr (is_single<V>) {
        const V size = at_most(hn::Abs(x), 10);
        const Exponential<V> e(hn::Add(size, size), 127);
        const V power = e.power(e.bits());
        const V grown = hn::MulAdd(e.excess, power, hn::Sub(power, like(x, 1)));
        return hn::CopySignToAbs(divide(grown, hn::Add(grown, like(x, 2))), x);
    } else {
        return unless_nan(x, hn::Tanh(hn::DFromV<V>(), within(x, -20, 20)));
    }
}

template <class V>
HWY_INLINE V sigmoid_of(V x) {
    const V one = like(x, 1);
    if constexpr (is_single<V>) {
        const Exponential<V> e(at_least(at_most(hn::Neg(x), 89), -20), 127);
        return divide(one, hn::MulAdd(hn::Add(e.excess, one), e.power(e.bits()), one));
    } else {
        return divide(one, hn::Add(one, exp_of(hn::Neg(x))));
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
