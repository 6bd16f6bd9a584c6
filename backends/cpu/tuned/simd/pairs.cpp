// Rounding the factors of a product to bfloat16, which is the upper half of a float32. The compiler vectorises these.
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/pairs.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

/// To the nearest, with ties to even, in the upper half.
HWY_INLINE std::uint32_t rounded(float x) {
    const auto bits = std::bit_cast<std::uint32_t>(x);
    return is_nan(x) ? 0x7FC00000 : bits + 0x7FFF + (bits >> 16 & 1);
}

HWY_INLINE Real pair_of(Real even, Real odd) {
    if constexpr (sizeof(Real) == 4) {
        return std::bit_cast<float>(rounded(static_cast<float>(even)) >> 16 |
                                    (rounded(static_cast<float>(odd)) & 0xFFFF0000));
    } else {
        std::abort();  // float64 is never rounded
    }
}

}  // namespace

/// Intel's instruction does no more in a cycle than its float32 ones.
bool multiplies_pairs([[maybe_unused]] bool must_be_faster) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
    return __builtin_cpu_supports("avx512bf16") && (!must_be_faster || __builtin_cpu_is("amd"));
#else
    return false;
#endif
}

void pair_rows(Real* __restrict to, const Real* even, const Real* odd, Index count) {
    for (Index i = 0; odd == nullptr && i < count; ++i) {
        to[i] = pair_of(even[i], 0);
    }
    for (Index i = 0; odd != nullptr && i < count; ++i) {
        to[i] = pair_of(even[i], odd[i]);
    }
}

void pair_neighbours(Real* __restrict to, const Real* from, Index count) {
    for (Index i = 0; i < count / 2; ++i) {
        to[i] = pair_of(from[2 * i], from[2 * i + 1]);
    }
    if (count % 2 == 1) {
        to[count / 2] = pair_of(from[count - 1], 0);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(multiplies_pairs)
FLUXNN_DISPATCH(pair_rows)
FLUXNN_DISPATCH(pair_neighbours)
