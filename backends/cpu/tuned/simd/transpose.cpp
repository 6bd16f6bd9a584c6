// Matrix transposition, in square blocks that are turned in registers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/transpose.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR
constexpr Index block = 1;

HWY_INLINE void transpose_block(Real* to, Index /*to_step*/, const Real* from, Index /*from_step*/) { *to = *from; }
#else
constexpr Index block = 16 / sizeof(Real);

#ifdef FLUXNN_FLOAT64
HWY_INLINE void transpose_block(Real* to, Index to_step, const Real* from, Index from_step) {
    const hn::FixedTag<Real, block> tag;
    const auto row0 = hn::LoadU(tag, from);
    const auto row1 = hn::LoadU(tag, from + from_step);
    hn::StoreU(hn::InterleaveLower(tag, row0, row1), tag, to);
    hn::StoreU(hn::InterleaveUpper(tag, row0, row1), tag, to + to_step);
}
#else
template <class D, class V>
HWY_INLINE void store_turned(D tag, V row0, V row1, V row2, V row3, Real* to, Index to_step) {
    const auto even_low = hn::InterleaveLower(tag, row0, row2);
    const auto odd_low = hn::InterleaveLower(tag, row1, row3);
    const auto even_high = hn::InterleaveUpper(tag, row0, row2);
    const auto odd_high = hn::InterleaveUpper(tag, row1, row3);
    hn::StoreU(hn::InterleaveLower(tag, even_low, odd_low), tag, to);
    hn::StoreU(hn::InterleaveUpper(tag, even_low, odd_low), tag, to + to_step);
    hn::StoreU(hn::InterleaveLower(tag, even_high, odd_high), tag, to + 2 * to_step);
    hn::StoreU(hn::InterleaveUpper(tag, even_high, odd_high), tag, to + 3 * to_step);
}

HWY_INLINE void transpose_block(Real* to, Index to_step, const Real* from, Index from_step) {
    const hn::FixedTag<Real, block> tag;
    store_turned(tag, hn::LoadU(tag, from), hn::LoadU(tag, from + from_step), hn::LoadU(tag, from + 2 * from_step),
                 hn::LoadU(tag, from + 3 * from_step), to, to_step);
}
#endif
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(FLUXNN_FLOAT64)
/// Two blocks, one under the other, in the halves of a vector, whose shuffles each half does alike.
HWY_INLINE void transpose_two_blocks(Real* to, Index to_step, const Real* from, Index from_step) {
    const hn::FixedTag<Real, block> half;
    const hn::FixedTag<Real, 2 * block> tag;
    const auto rows = [&](Index i) HWY_ATTR {
        return hn::Combine(tag, hn::LoadU(half, from + (i + block) * from_step), hn::LoadU(half, from + i * from_step));
    };
    store_turned(tag, rows(0), rows(1), rows(2), rows(3), to, to_step);
}
#else
HWY_INLINE void transpose_two_blocks(Real* to, Index to_step, const Real* from, Index from_step) {
    transpose_block(to, to_step, from, from_step);
    transpose_block(to + block, to_step, from + block * from_step, from_step);
}
#endif

void transpose(Real* to, Index to_step, const Real* from, Index from_step, Index rows, Index columns) {
    if (rows < block || columns < block) {
        for (Index i = 0; i < rows; ++i) {
            for (Index j = 0; j < columns; ++j) {
                to[j * to_step + i] = from[i * from_step + j];
            }
        }
        return;
    }
    // A strip of rows fills whole cache lines of the result. The last block on each axis overlaps the one before.
    constexpr Index strip = 16;
    for (Index first = 0; first < rows; first += strip) {
        for (Index column = 0; column < columns; column += block) {
            const Index j = std::min(column, columns - block);
            if (first + strip <= rows) {
#pragma GCC unroll 2
                for (Index i = first; i < first + strip; i += 2 * block) {
                    transpose_two_blocks(to + j * to_step + i, to_step, from + i * from_step + j, from_step);
                }
                continue;
            }
            for (Index row = first; row < rows; row += block) {
                const Index i = std::min(row, rows - block);
                transpose_block(to + j * to_step + i, to_step, from + i * from_step + j, from_step);
            }
        }
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(transpose)
