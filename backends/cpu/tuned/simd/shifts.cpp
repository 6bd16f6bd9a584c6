// Sums of shifted copies of an array: a convolution whose vectors run along positions, and the last step of col2im.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/shifts.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

template <class D>
void sum_pixels(Real* to, const Real* from, const Index* terms, std::span<const Index> ends, Index channels,
                const Real* bias) {
    Index begin = 0;
    for (const Index end : ends) {
        for (Index c = 0; c < channels; c += width_of<D>) {
            auto even = bias != nullptr ? load<D>(bias + c) : splat<D>(0);
            auto odd = (end - begin) % 2 == 1 ? load<D>(from + c + terms[end - 1]) : splat<D>(0);
            for (Index term = begin; term + 1 < end; term += 2) {
                even = hn::Add(even, load<D>(from + c + terms[term]));
                odd = hn::Add(odd, load<D>(from + c + terms[term + 1]));
            }
            store(hn::Add(even, odd), to + c, channels - c);
        }
        to += channels;
        begin = end;
    }
}

/// Some rows at `count` positions, which reach into the last vector. The last row stands in for those past it.
template <int Rows, int Vectors>
HWY_INLINE void shift_tile(const Shifts& shifts, Index first_row, Real* to, const Real* from, Index count) {
    const Index depth = std::ssize(shifts.offsets);
    Vector sums[Rows][Vectors];  // NOLINT(modernize-avoid-c-arrays): as template arguments, vector types lose alignment
    std::array<Index, Rows> rows;
    std::array<const Real*, Rows> weights;
#pragma GCC unroll 4
    for (int m = 0; m < Rows; ++m) {
        rows[m] = std::min(first_row + m, shifts.rows - 1);
        weights[m] = shifts.weights + rows[m] * depth;
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            sums[m][v] = splat(shifts.bias != nullptr ? shifts.bias[rows[m]] : 0);
        }
    }
    const Index* offsets = shifts.offsets.data();
    for (Index k = 0; k < depth; ++k) {
        const Real* source = from + offsets[k];
        // The fewer of the two stay in registers.
#pragma GCC unroll 16
        for (int i = 0; i < Rows * Vectors; ++i) {
            const int m = Rows < Vectors ? i % Rows : i / Vectors;
            const int v = Rows < Vectors ? i / Rows : i % Vectors;
            sums[m][v] = hn::MulAdd(splat(weights[m][k]), load(source + v * width), sums[m][v]);
        }
    }
    const bool rectifies = shifts.relu;
    const Index step = shifts.step;
#pragma GCC unroll 16
    for (int i = 0; i < Rows * Vectors; ++i) {
        const Vector sum = sums[i / Vectors][i % Vectors];
        store(rectifies ? relu(sum) : sum, to + rows[i / Vectors] * step + i % Vectors * width,
              Vectors > 1 ? width : count);
    }
}

/// Covers the positions with the widest tiles, and what is left with narrower ones.
template <int Rows, int Vectors>
HWY_NOINLINE void shift_tiles(const Shifts& shifts, Real* to, const Real* from, Index count) {
    // Two tiles of two vectors beat one of three and one of one.
    const auto fits = [&] {
        return Vectors == 1 ? count > 0 : count >= Vectors * width && (Vectors != 3 || count != 4 * width);
    };
    for (; fits(); to += Vectors * width, from += Vectors * width, count -= Vectors * width) {
        for (Index row = 0; row < shifts.rows; row += Rows) {
            shift_tile<Rows, Vectors>(shifts, row, to, from, count);
        }
        if (count <= Vectors * width) {
            return;
        }
    }
    if constexpr (Vectors > 1) {
        shift_tiles<Rows, (Rows == 4 && Vectors > 2 ? 2 : 1)>(shifts, to, from, count);
    }
}

}  // namespace

void sum_shifts(const Shifts& shifts, Real* to, const Real* from, Index count) {
    const FlushDenormals flush;
    if constexpr (width == 1) {
        shift_tiles<1, 1>(shifts, to, from, count);
    } else if (shifts.rows == 1) {
        shift_tiles<1, 4>(shifts, to, from, count);
    } else if (round_up(shifts.rows, 3) < round_up(shifts.rows, 4)) {
        shift_tiles<3, 4>(shifts, to, from, count);
    } else {
        shift_tiles<4, registers == 32 ? 4 : 3>(shifts, to, from, count);
    }
}

void sum_terms(Real* to, const Real* from, const Index* terms, std::span<const Index> ends, Index channels,
               const Real* bias) {
    // NOLINTNEXTLINE(misc-redundant-expression): the tags differ on some targets
    const auto run = channels <= width_of<NarrowTag> ? sum_pixels<NarrowTag> : sum_pixels<Tag>;
    run(to, from, terms, ends, channels, bias);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(sum_terms)
FLUXNN_DISPATCH(sum_shifts)
