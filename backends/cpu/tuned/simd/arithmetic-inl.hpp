// One step of a register tile in each arithmetic. Every factor and sum travels as a vector of floats, whatever its
// lanes hold. Highway includes this file once for each target, hence the toggling guard.
#if defined(FLUXNN_ARITHMETIC_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef FLUXNN_ARITHMETIC_INL
#undef FLUXNN_ARITHMETIC_INL
#else
#define FLUXNN_ARITHMETIC_INL
#endif

#include "cpu/tuned/simd/vectors-inl.hpp"

// The instructions that Highway 1.0 has no target for are written in assembly, and chosen at run time.
#undef FLUXNN_WIDE_X86
#undef FLUXNN_NEON
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2 && !defined(FLUXNN_FLOAT64)
#define FLUXNN_WIDE_X86 1
#else
#define FLUXNN_WIDE_X86 0
#endif
#if HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128 && !defined(FLUXNN_FLOAT64)
#define FLUXNN_NEON 1
#else
#define FLUXNN_NEON 0
#endif

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {

inline constexpr bool has_narrow_weights = sizeof(Real) == 4;
inline constexpr bool has_int16 = FLUXNN_WIDE_X86 != 0;
inline constexpr bool has_int8 = FLUXNN_WIDE_X86 != 0 || FLUXNN_NEON != 0;
inline constexpr bool has_bfloat16 = FLUXNN_WIDE_X86 != 0 && width == max_lanes;

using Integers = hn::RebindToSigned<Tag>;
using Words = hn::RebindToUnsigned<Tag>;

/// Calls `body` with the arithmetic as a constant, if this target has it.
template <class Body>
HWY_INLINE void with_arithmetic(Arithmetic arithmetic, const Body& body) {
    const auto attempt = [&]<Arithmetic own, bool exists>() HWY_ATTR {
        if constexpr (exists) {
            if (arithmetic == own) {
                body(std::integral_constant<Arithmetic, own>());
            }
        }
    };
    attempt.template operator()<Arithmetic::floats, true>();
    attempt.template operator()<Arithmetic::bfloat16, has_bfloat16>();
    attempt.template operator()<Arithmetic::emulated_bfloat16, has_narrow_weights>();
    attempt.template operator()<Arithmetic::int8, has_int8>();
    attempt.template operator()<Arithmetic::int16, has_int16>();
    attempt.template operator()<Arithmetic::small_bytes, has_int16>();
}

HWY_INLINE Vector from_integers(Vector x) { return hn::ConvertTo(Tag(), hn::BitCast(Integers(), x)); }

/// The even (0) or the odd (1) depths of a narrow weight's words: bfloat16 as floats, or int8 as pairs of int16.
template <Arithmetic arithmetic, int Half>
HWY_INLINE Vector half_of(Vector words) {
    if constexpr (arithmetic == Arithmetic::int16) {
#if FLUXNN_WIDE_X86
        const auto shorts = hn::BitCast(hn::Repartition<std::int16_t, Tag>(), words);
        return hn::BitCast(Tag(), hn::ShiftRight<8>(Half == 0 ? hn::ShiftLeft<8>(shorts) : shorts));
#else
        return words;
#endif
    } else {
        const auto bits = hn::BitCast(Words(), words);
        return hn::BitCast(Tag(), Half == 0 ? hn::ShiftLeft<16>(bits) : hn::And(bits, hn::Set(Words(), 0xFFFF0000)));
    }
}

/// Writes the four int8 of each word, times its scale, to four rows.
template <int Byte = 0>
HWY_INLINE void store_bytes_as_floats(Vector words, Vector scales, Real* to, Index step) {
    const auto steps = hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * Byte>(hn::BitCast(Integers(), words)));
    store(hn::Mul(hn::ConvertTo(Tag(), steps), scales), to);
    if constexpr (Byte < 3) {
        store_bytes_as_floats<Byte + 1>(words, scales, to + step, step);
    }
}

/// sum + a b. In int8, a is unsigned on x86, and signed on ARM.
template <Arithmetic arithmetic, class V>
HWY_INLINE V add_product([[maybe_unused]] V a, [[maybe_unused]] V b, V sum) {
    if constexpr (arithmetic == Arithmetic::floats) {
        return hn::MulAdd(a, b, sum);
    } else if constexpr (arithmetic == Arithmetic::emulated_bfloat16) {
        constexpr Arithmetic floats = Arithmetic::floats;
        return hn::MulAdd(half_of<floats, 0>(a), half_of<floats, 0>(b),
                          hn::MulAdd(half_of<floats, 1>(a), half_of<floats, 1>(b), sum));
    } else {
#if FLUXNN_WIDE_X86
        if constexpr (arithmetic == Arithmetic::int16) {
            // One statement, or the compiler starts all the products at once and runs out of registers.
            V products;
            asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                : "+v"(sum.raw), "=&v"(products.raw)
                : "v"(a.raw), "v"(b.raw));
        } else if constexpr (arithmetic == Arithmetic::bfloat16) {
            asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
        } else if constexpr (width == max_lanes) {
            asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
        } else {
            asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
        }
#elif FLUXNN_NEON
        asm(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#endif
        return sum;
    }
}

/// The same for two words of small bytes at once.
template <class V>
HWY_INLINE V add_small_products([[maybe_unused]] V a0, [[maybe_unused]] V b0, [[maybe_unused]] V a1,
                                [[maybe_unused]] V b1, V sum) {
#if FLUXNN_WIDE_X86
    alignas(64) static constexpr auto ones = [] {
        std::array<std::int16_t, 2 * width> all{};
        all.fill(1);
        return all;
    }();
    V first;
    V second;
    asm("vpmaddubsw %4, %3, %1\n\tvpmaddubsw %6, %5, %2\n\tvpaddw %2, %1, %1\n\tvpmaddwd %7, %1, %1\n\tvpaddd %1, %0, "
        "%0"
        : "+v"(sum.raw), "=&v"(first.raw), "=&v"(second.raw)
        : "v"(a0.raw), "v"(b0.raw), "v"(a1.raw), "v"(b1.raw), "m"(ones));
#endif
    return sum;
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
