// The transforms of Winograd's F(2, 3), on one or two axes, a vector of channels at a time. They only add and subtract.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

using hn::Add;
using hn::Sub;

struct Four {
    Vector a, b, c, d;
};

struct Two {
    Vector a, b;
};

HWY_INLINE Four transform_input(Vector a, Vector b, Vector c, Vector d) {
    return {Sub(a, c), Add(b, c), Sub(c, b), Sub(b, d)};
}
HWY_INLINE Four transform_gradient(Vector a, Vector b) { return {a, Add(a, b), Sub(a, b), hn::Neg(b)}; }
HWY_INLINE Two transform_output(Vector a, Vector b, Vector c, Vector d) {
    return {Add(Add(a, b), c), Sub(Sub(b, c), d)};
}

HWY_INLINE void store_four(const Four& values, Real* to, Index step) {
    store(values.a, to);
    store(values.b, to + step);
    store(values.c, to + 2 * step);
    store(values.d, to + 3 * step);
}

/// A pixel of a tile, or zeros outside the image.
template <bool Whole>
HWY_INLINE Vector pixel(const Real* image, const Tile& tile, const TileBatch& batch, int row, int column) {
    const bool real = Whole || (tile.real >> (4 * row + column) & 1) != 0;
    return real ? load(image + (tile.offset + row * batch.row_step + column * batch.column_step)) : splat(0);
}

template <bool Whole>
HWY_INLINE Four input_row(const Real* image, const Tile& tile, const TileBatch& batch, int row) {
    return transform_input(pixel<Whole>(image, tile, batch, row, 0), pixel<Whole>(image, tile, batch, row, 1),
                           pixel<Whole>(image, tile, batch, row, 2), pixel<Whole>(image, tile, batch, row, 3));
}

HWY_INLINE Four plus(const Four& p, const Four& q) {
    return {Add(p.a, q.a), Add(p.b, q.b), Add(p.c, q.c), Add(p.d, q.d)};
}
HWY_INLINE Four minus(const Four& p, const Four& q) {
    return {Sub(p.a, q.a), Sub(p.b, q.b), Sub(p.c, q.c), Sub(p.d, q.d)};
}

template <bool Whole>
HWY_INLINE void input_tile(const TileBatch& batch, const Tile tile, Real* to, const Real* image) {
    const Index plane = batch.plane_step;
    for (Index c = 0; c < batch.channels; c += width) {
        const Four second = input_row<Whole>(image + c, tile, batch, 1);
        const Four third = input_row<Whole>(image + c, tile, batch, 2);
        store_four(minus(input_row<Whole>(image + c, tile, batch, 0), third), to + c, plane);
        store_four(plus(second, third), to + c + 4 * plane, plane);
        store_four(minus(third, second), to + c + 8 * plane, plane);
        store_four(minus(second, input_row<Whole>(image + c, tile, batch, 3)), to + c + 12 * plane, plane);
    }
}

HWY_INLINE Two collect_row(const Real* from, Index plane) {
    return transform_output(load(from), load(from + plane), load(from + 2 * plane), load(from + 3 * plane));
}

HWY_INLINE void input_pair(const TileBatch& batch, const Tile tile, Real* to, const Real* image) {
    for (Index c = 0; c < batch.channels; c += width) {
        store_four(
            transform_input(pixel<false>(image + c, tile, batch, 0, 0), pixel<false>(image + c, tile, batch, 1, 0),
                            pixel<false>(image + c, tile, batch, 2, 0), pixel<false>(image + c, tile, batch, 3, 0)),
            to + c, batch.plane_step);
    }
}

}  // namespace

void winograd_input(TileBatch batch, Real* planes, const Real* image) {
    for (const Tile& tile : batch.tiles) {
        if (batch.rank == 1) {
            input_pair(batch, tile, planes, image);
        } else if (tile.real == 0xffff) {
            input_tile<true>(batch, tile, planes, image);
        } else {
            input_tile<false>(batch, tile, planes, image);
        }
        planes += batch.tile_step;
    }
}

void winograd_gradient(TileBatch batch, Real* planes, const Real* image) {
    const Index plane = batch.plane_step;
    for (const Tile tile : batch.tiles) {
        for (Index c = 0; c < batch.channels; c += width) {
            if (batch.rank == 1) {
                store_four(transform_gradient(pixel<true>(image + c, tile, batch, 0, 0),
                                              pixel<false>(image + c, tile, batch, 1, 0)),
                           planes + c, plane);
                continue;
            }
            const Four top = transform_gradient(pixel<true>(image + c, tile, batch, 0, 0),
                                                pixel<false>(image + c, tile, batch, 0, 1));
            const Four bottom = transform_gradient(pixel<false>(image + c, tile, batch, 1, 0),
                                                   pixel<false>(image + c, tile, batch, 1, 1));
            store_four(top, planes + c, plane);
            store_four(plus(top, bottom), planes + c + 4 * plane, plane);
            store_four(minus(top, bottom), planes + c + 8 * plane, plane);
            store_four(minus({splat(0), splat(0), splat(0), splat(0)}, bottom), planes + c + 12 * plane, plane);
        }
        planes += batch.tile_step;
    }
}

void winograd_output(TileBatch batch, Real* image, const Real* planes, const Real* bias, bool rectify) {
    const Index plane = batch.plane_step;
    for (const Tile tile : batch.tiles) {
        for (Index c = 0; c < batch.channels; c += width) {
            const Two first = collect_row(planes + c, plane);
            const Vector shift = bias != nullptr ? load(bias + c) : splat(0);
            const auto put = [&](Vector value, int row, int column) HWY_ATTR {
                if ((tile.real >> (4 * row + column) & 1) != 0) {
                    store(rectify ? relu(Add(value, shift)) : Add(value, shift),
                          image + tile.offset + row * batch.row_step + column * batch.column_step + c,
                          batch.channels - c);
                }
            };
            if (batch.rank == 1) {
                put(first.a, 0, 0);
                put(first.b, 1, 0);
                continue;
            }
            const Two second = collect_row(planes + c + 4 * plane, plane);
            const Two third = collect_row(planes + c + 8 * plane, plane);
            const Two fourth = collect_row(planes + c + 12 * plane, plane);
            const Two left = transform_output(first.a, second.a, third.a, fourth.a);
            const Two right = transform_output(first.b, second.b, third.b, fourth.b);
            put(left.a, 0, 0);
            put(right.a, 0, 1);
            put(left.b, 1, 0);
            put(right.b, 1, 1);
        }
        planes += batch.tile_step;
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(winograd_input)
FLUXNN_DISPATCH(winograd_gradient)
FLUXNN_DISPATCH(winograd_output)
