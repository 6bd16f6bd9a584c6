// The transforms of Winograd's F(2, 3) and F(4, 3), a vector of channels at a time. They evaluate polynomials at 0, 1,
// -1 and infinity, and for F(4, 3) also at 2 and -2. A tile on two axes is transformed by columns, and then by rows.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

using hn::Add;
using hn::Sub;

template <int Count>
struct Line {
    Vector at[Count];  // NOLINT(modernize-avoid-c-arrays): as template arguments, vector types lose alignment
};

HWY_INLINE Vector add_times(Vector sum, Real factor, Vector x) { return hn::MulAdd(splat(factor), x, sum); }
HWY_INLINE Vector less_times(Vector sum, Real factor, Vector x) { return hn::NegMulAdd(splat(factor), x, sum); }

struct OfInput {
    static constexpr int pixels_for(int outputs) { return outputs + 2; }

    static HWY_INLINE Line<4> of(const Line<4>& line) {
        const auto& d = line.at;
        return {{Sub(d[0], d[2]), Add(d[1], d[2]), Sub(d[2], d[1]), Sub(d[1], d[3])}};
    }

    static HWY_INLINE Line<6> of(const Line<6>& line) {
        const auto& d = line.at;
        const Vector near_even = less_times(d[4], 4, d[2]);
        const Vector near_odd = less_times(d[3], 4, d[1]);
        const Vector far_even = Sub(d[4], d[2]);
        const Vector far_odd = Sub(d[3], d[1]);
        return {{add_times(far_even, 4, Sub(d[0], d[2])), Add(near_even, near_odd), Sub(near_even, near_odd),
                 add_times(far_even, 2, far_odd), less_times(far_even, 2, far_odd),
                 less_times(Sub(d[5], d[3]), 4, far_odd)}};
    }
};

struct OfGradient {
    static constexpr int pixels_for(int outputs) { return outputs; }

    static HWY_INLINE Line<4> of(const Line<2>& line) {
        const auto& y = line.at;
        return {{y[0], Add(y[0], y[1]), Sub(y[0], y[1]), hn::Neg(y[1])}};
    }

    static HWY_INLINE Line<6> of(const Line<4>& line) {
        const auto& y = line.at;
        const Vector near_even = Add(y[0], y[2]);
        const Vector near_odd = Add(y[1], y[3]);
        const Vector far_even = add_times(y[0], 4, y[2]);
        const Vector far_odd = add_times(y[1], 4, y[3]);
        return {{y[0], Add(near_even, near_odd), Sub(near_even, near_odd), add_times(far_even, 2, far_odd),
                 less_times(far_even, 2, far_odd), y[3]}};
    }
};

HWY_INLINE Line<2> outputs_of(const Line<4>& line) {
    const auto& m = line.at;
    return {{Add(Add(m[0], m[1]), m[2]), Sub(Sub(m[1], m[2]), m[3])}};
}

HWY_INLINE Line<4> outputs_of(const Line<6>& line) {
    const auto& m = line.at;
    const Vector near_even = Add(m[1], m[2]);
    const Vector near_odd = Sub(m[1], m[2]);
    const Vector far_even = Add(m[3], m[4]);
    const Vector far_odd = Sub(m[3], m[4]);
    return {{Add(Add(m[0], near_even), far_even), add_times(near_odd, 2, far_odd), add_times(near_even, 4, far_even),
             add_times(Add(near_odd, m[5]), 8, far_odd)}};
}

/// Zeros stand for those whose bit is not set in `present`.
template <int Count>
HWY_INLINE Line<Count> load_line(const Real* array, Index first, Index step, unsigned present = ~0U) {
    Line<Count> line{};  // on ARM, g++ cannot inline Highway's constructor into an implicit one
#pragma GCC unroll 6
    for (int i = 0; i < Count; ++i) {
        line.at[i] = (present >> i & 1) != 0 ? load(array + (first + i * step)) : splat(0);
    }
    return line;
}

template <int Count>
HWY_INLINE void store_line(const Line<Count>& line, Real* to, Index step) {
#pragma GCC unroll 6
    for (int i = 0; i < Count; ++i) {
        store(line.at[i], to + i * step);
    }
}

template <class Transform, int Outputs>
HWY_NOINLINE void transform_squares(const TileBatch batch, Real* planes, const Real* image) {
    constexpr int pixels = Transform::pixels_for(Outputs);
    constexpr Index side = Outputs + 2;
    constexpr unsigned all = (1U << pixels) - 1;
    alignas(64) std::array<Real, side * pixels * width> half;
    for (const Tile tile : batch.tiles) {
        for (Index c = 0; c < batch.channels; c += width) {
            for (int j = 0; j < pixels; ++j) {
                const Index first = tile.offset + j * batch.column_step + c;
                const unsigned rows = (tile.columns >> j & 1) != 0 ? tile.rows & all : 0;
                store_line(Transform::of(rows == all ? load_line<pixels>(image, first, batch.row_step)
                                                     : load_line<pixels>(image, first, batch.row_step, rows)),
                           &half[j * width], pixels * width);
            }
            for (Index i = 0; i < side; ++i) {
                store_line(Transform::of(load_line<pixels>(half.data(), i * pixels * width, width)),
                           planes + c + i * side * batch.plane_step, batch.plane_step);
            }
        }
        planes += batch.tile_step;
    }
}

template <class Transform>
void transform_tiles(const TileBatch& batch, Real* planes, const Real* image) {
    if (batch.rank == 2) {
        (batch.outputs == 2 ? transform_squares<Transform, 2> : transform_squares<Transform, 4>)(batch, planes, image);
        return;
    }
    for (const Tile tile : batch.tiles) {
        for (Index c = 0; c < batch.channels; c += width) {
            store_line(
                Transform::of(load_line<Transform::pixels_for(2)>(image, tile.offset + c, batch.row_step, tile.rows)),
                planes + c, batch.plane_step);
        }
        planes += batch.tile_step;
    }
}

/// Finishes outputs, and stores those that are in the image.
struct Finisher {
    Vector shift;
    bool rectify;
    Index lanes;

    template <int Count>
    HWY_INLINE void put(const Line<Count>& line, Real* to, Index step, unsigned present) const {
#pragma GCC unroll 4
        for (int i = 0; i < Count; ++i) {
            const Vector sum = Add(line.at[i], shift);
            const Vector value = Count == 4 ? hn::Mul(sum, splat(1 / winograd_gain)) : sum;
            if ((present >> i & 1) != 0) {
                store(rectify ? relu(value) : value, to + i * step, lanes);
            }
        }
    }
};

template <int Rank, int Outputs>
HWY_NOINLINE std::uint64_t write_tiles(const TileBatch batch, Real* image, const Real* planes, const Real* bias,
                                       bool rectify) {
    constexpr int side = Outputs + 2;
    alignas(64) std::array<Real, Index{Outputs} * side * width> half;
    std::uint64_t spoilt = 0;
    for (std::size_t number = 0; number < batch.tiles.size(); ++number, planes += batch.tile_step) {
        const Tile tile = batch.tiles[number];
        Vector total = splat(0);
        for (Index c = 0; c < batch.channels; c += width) {
            const Vector shift = bias != nullptr ? load(bias + c) : splat(0);
            const Finisher finisher{Outputs == 4 ? hn::Mul(shift, splat(winograd_gain)) : shift, rectify,
                                    batch.channels - c};
            if constexpr (Rank == 1) {
                finisher.put(outputs_of(load_line<side>(planes, c, batch.plane_step)), image + tile.offset + c,
                             batch.row_step, tile.rows);
                continue;
            }
            for (Index j = 0; j < side; ++j) {
                store_line(outputs_of(load_line<side>(planes, c + j * batch.plane_step, side * batch.plane_step)),
                           &half[j * width], side * width);
            }
            for (Index i = 0; i < Outputs && (tile.rows >> i & 1) != 0; ++i) {
                const Line<Outputs> row = outputs_of(load_line<side>(half.data(), i * side * width, width));
                if constexpr (Outputs == 4) {
                    total = Add(total, Add(Add(row.at[0], row.at[1]), Add(row.at[2], row.at[3])));
                }
                finisher.put(row, image + tile.offset + i * batch.row_step + c, batch.column_step, tile.columns);
            }
        }
        if (Outputs == 4 && !hn::AllTrue(Tag(), hn::Eq(Sub(total, total), splat(0)))) {
            spoilt |= std::uint64_t{1} << number;
        }
    }
    return spoilt;
}

}  // namespace

void winograd_input(TileBatch batch, Real* planes, const Real* image) {
    transform_tiles<OfInput>(batch, planes, image);
}
void winograd_gradient(TileBatch batch, Real* planes, const Real* image) {
    transform_tiles<OfGradient>(batch, planes, image);
}

std::uint64_t winograd_output(TileBatch batch, Real* image, const Real* planes, const Real* bias, bool rectify) {
    const auto write = batch.rank == 1 ? write_tiles<1, 2> : batch.outputs == 2 ? write_tiles<2, 2> : write_tiles<2, 4>;
    return write(batch, image, planes, bias, rectify);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(winograd_input)
FLUXNN_DISPATCH(winograd_gradient)
FLUXNN_DISPATCH(winograd_output)
