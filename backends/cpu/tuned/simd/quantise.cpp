// Dynamic quantisation: a row of a product's left factor is rounded to bytes, by its own range, just before it is used.
// [-1, 0, 1.55] has the scale 0.01 and the zero point 100, and becomes [0, 100, 255].
#include <fluxnn/internal/os/processor.hpp>

#include <cmath>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/quantise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/arithmetic-inl.hpp"

#ifndef FLUXNN_FLOAT64
HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

/// Zeros stand in for the lanes past the end.
HWY_INLINE Vector load_some(const Real* from, Index count) {
    return count >= width ? load(from) : hn::IfThenElseZero(hn::FirstN(Tag(), count), load(from, count));
}

/// The greatest sum of the four values whose products a tile on small bytes adds in 16 bits.
HWY_INLINE Real largest_four(const Real* from, Index count) {
    const auto places = hn::Iota(Integers(), 0);
    const auto starts_four =
        hn::RebindMask(Tag(), hn::Eq(hn::And(places, hn::Set(Integers(), 5)), hn::Zero(Integers())));
    Vector high = splat(0);
    for (Index i = 0; i < count; i += width) {
        const Vector sums =
            hn::Add(hn::Add(load(from + i), load(from + i + 1)), hn::Add(load(from + i + 4), load(from + i + 5)));
        high = hn::Max(high, hn::IfThenElseZero(hn::And(starts_four, hn::FirstN(Tag(), count - i)), sums));
    }
    return hn::GetLane(hn::MaxOfLanes(Tag(), high));
}

/// ARM's bytes are signed.
constexpr int lowest_byte = FLUXNN_NEON != 0 ? -128 : 0;

}  // namespace

Arithmetic arithmetic_for_bytes() {
#if FLUXNN_WIDE_X86
    static const bool has_vnni = [] {  // asking is slow in a virtual machine
        std::array<unsigned, 4> words{};
        __get_cpuid_count(7, width == max_lanes ? 0 : 1, words.data(), &words[1], &words[2], &words[3]);
        return (width == max_lanes ? words[2] >> 11 & 1 : words[0] >> 4 & 1) != 0;
    }();
    return has_vnni ? Arithmetic::int8 : Arithmetic::int16;
#else
    return has_int8 && os::has_arm_dot_products() ? Arithmetic::int8 : Arithmetic::floats;
#endif
}

RowScale scale_for(Arithmetic arithmetic, bool of_bytes, const Real* from, Index count) {
    Vector low = splat(0);
    Vector high = low;
    Vector spoilt = low;  // NaN unless all are finite, which a minimum would not tell
    Index i = 0;
    for (; i + 4 * width <= count; i += 4 * width) {
        const Vector a = load(from + i);
        const Vector b = load(from + i + width);
        const Vector c = load(from + i + 2 * width);
        const Vector d = load(from + i + 3 * width);
        low = hn::Min(low, hn::Min(hn::Min(a, b), hn::Min(c, d)));
        high = hn::Max(high, hn::Max(hn::Max(a, b), hn::Max(c, d)));
        const Vector zero = splat(0);
        spoilt = hn::Add(spoilt, hn::MulAdd(a, zero, hn::MulAdd(b, zero, hn::MulAdd(c, zero, hn::Mul(d, zero)))));
    }
    for (; i < count; i += width) {
        const Vector x = load_some(from + i, count - i);
        low = hn::Min(low, x);
        high = hn::Max(high, x);
        spoilt = hn::MulAdd(x, splat(0), spoilt);
    }
    if (!hn::AllTrue(Tag(), hn::Eq(spoilt, spoilt))) {
        return {std::numeric_limits<Real>::quiet_NaN(), 0};
    }
    if (has_int16 && arithmetic == Arithmetic::small_bytes) {
        // With their rounding, four add up to at most 256, and that times an int8 fits an int16.
        return {std::max(largest_four(from, count) / 254, std::numeric_limits<Real>::min()), 0};
    }
    const Real least = hn::GetLane(hn::MinOfLanes(Tag(), low));
    const Real most = hn::GetLane(hn::MaxOfLanes(Tag(), high));
    const Real scale = of_bytes ? 1 : std::max(most / 255 - least / 255, std::numeric_limits<Real>::min());
    return {scale, hn::GetLane(hn::Round(splat(-least / scale))) + (arithmetic == Arithmetic::int8 ? lowest_byte : 0)};
}

void quantise(Arithmetic arithmetic, RowScale row, Real* to, [[maybe_unused]] Index half, const Real* from,
              Index count) {
    const Vector inverse = splat(1 / row.scale);
    const Vector zero = splat(row.zero);
    if (arithmetic == Arithmetic::floats) {
        for (Index i = 0; i < count; i += width) {
            const Vector steps = hn::Round(hn::MulAdd(load_some(from + i, count - i), inverse, zero));
            store(hn::Mul(hn::Sub(hn::Min(hn::Max(steps, splat(0)), splat(255)), zero), splat(row.scale)), to + i);
        }
        return;
    }
#if FLUXNN_WIDE_X86 || FLUXNN_NEON
    const hn::Rebind<std::conditional_t<FLUXNN_NEON != 0, std::int8_t, std::uint8_t>, Tag> bytes;
    for (Index i = 0; i < count; i += width) {
        const auto steps = hn::NearestInt(hn::MulAdd(load_some(from + i, count - i), inverse, zero));
        hn::StoreU(hn::DemoteTo(bytes, steps), bytes, reinterpret_cast<hn::TFromD<decltype(bytes)>*>(to) + i);
    }
    for (Index i = 0; arithmetic == Arithmetic::int16 && 4 * i < count; i += width) {
        const auto words = hn::BitCast(Words(), load(to + i));
        const auto low_bytes = hn::Set(Words(), 0x00FF00FF);
        store(hn::BitCast(Tag(), hn::And(words, low_bytes)), to + i);
        store(hn::BitCast(Tag(), hn::And(hn::ShiftRight<8>(words), low_bytes)), to + half + i);
    }
#endif
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(arithmetic_for_bytes)
FLUXNN_DISPATCH(scale_for)
FLUXNN_DISPATCH(quantise)
#endif
