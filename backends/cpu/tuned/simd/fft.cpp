// The fast Fourier transform of real frames, with a frame in each lane, so that no value ever changes its lane.
// n real samples count as n / 2 complex ones, whose transform is Stockham's, which needs no reordering.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/fft.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

struct Complex {
    Vector re;
    Vector im;
};

HWY_INLINE Complex plus(Complex a, Complex b) { return {hn::Add(a.re, b.re), hn::Add(a.im, b.im)}; }
HWY_INLINE Complex minus(Complex a, Complex b) { return {hn::Sub(a.re, b.re), hn::Sub(a.im, b.im)}; }
HWY_INLINE Complex times_i(Complex a) { return {hn::Neg(a.im), a.re}; }
HWY_INLINE Complex times(Complex a, const Real* root) {
    const Vector c = splat(root[0]);
    const Vector s = splat(root[1]);
    return {hn::NegMulAdd(a.im, s, hn::Mul(a.re, c)), hn::MulAdd(a.re, s, hn::Mul(a.im, c))};
}

/// Complex numbers in rows: by default a real part, then its imaginary part.
struct Rows {
    Real* first;
    Index step = 2 * width;
    Index to_imaginary = width;

    HWY_INLINE Complex operator[](Index i) const {
        return {load(first + i * step), load(first + i * step + to_imaginary)};
    }
    HWY_INLINE void set(Index i, Complex value) const {
        store(value.re, first + i * step);
        store(value.im, first + i * step + to_imaginary);
    }
};

/// Turns `count` interleaved transforms into `radix` times as many, which are shorter by as much.
void split_transforms(const FrameBlock& block, Index radix, Index count, bool adjoint) {
    const Rows from{block.rows};
    const Rows to{block.spare};
    const Real* roots = block.roots;
    const Index apart = block.n / 2 / radix;  // the inputs of a butterfly
    for (Index first = 0; first < apart; first += count) {
        const auto twiddle = [&](Index t) { return roots + 4 * first * t; };
        for (Index i = first, out = radix * first; i < first + count; ++i, ++out) {
            if (radix == 4) {
                const Complex even_sum = plus(from[i], from[i + 2 * apart]);
                const Complex even_gap = minus(from[i], from[i + 2 * apart]);
                const Index ahead = i + (adjoint ? 1 : 3) * apart;
                const Index behind = i + (adjoint ? 3 : 1) * apart;
                const Complex odd_sum = plus(from[ahead], from[behind]);
                const Complex odd_gap = times_i(minus(from[ahead], from[behind]));
                to.set(out, plus(even_sum, odd_sum));
                to.set(out + count, times(plus(even_gap, odd_gap), twiddle(1)));
                to.set(out + 2 * count, times(minus(even_sum, odd_sum), twiddle(2)));
                to.set(out + 3 * count, times(minus(even_gap, odd_gap), twiddle(3)));
                continue;
            }
            for (Index t = 0; t < radix; ++t) {
                Complex total = from[i];
                for (Index r = 1, turn = t; r < radix; ++r, turn += turn + t < radix ? t : t - radix) {
                    const Complex term = from[i + r * apart];
                    total = plus(total, t == 0 ? term : times(term, roots + 4 * apart * turn));
                }
                to.set(out + t * count, times(total, twiddle(t)));
            }
        }
    }
}

void transform_halves(FrameBlock& block, bool adjoint) {
    for (Index count = 1, left = block.n / 2; left > 1; std::swap(block.rows, block.spare)) {
        Index radix = left % 4 == 0 ? 4 : 2;
        while (left % radix != 0) {
            ++radix;
        }
        split_transforms(block, radix, count, adjoint);
        count *= radix;
        left /= radix;
    }
}

/// Between the transform of the complex samples and the bins of the real ones, in either direction.
void untangle(const FrameBlock& block, Rows to, Rows from, bool adjoint) {
    const Vector half = splat(0.5);
    for (Index k = 0; k <= block.n / 2; ++k) {
        const Complex other = from[block.n / 2 - k];
        const Complex mirrored{other.re, hn::Neg(other.im)};
        const Complex odd = times_i(times(minus(from[k], mirrored), block.roots + 2 * k));
        const Complex twice = adjoint ? plus(plus(from[k], mirrored), odd) : minus(plus(from[k], mirrored), odd);
        to.set(k, {hn::Mul(twice.re, half), hn::Mul(twice.im, half)});
    }
}

void apply_window(const FrameBlock& block) {
    for (Index i = 0; i < block.n; ++i) {
        store(hn::Mul(load(block.rows + i * width), splat(block.window[i])), block.rows + i * width);
    }
}

}  // namespace

Real* transform_frames(FrameBlock block, bool adjoint) {
    const Index last = block.n / 2;
    if (!adjoint) {
        apply_window(block);
        transform_halves(block, false);
        const Rows halves{block.rows};
        halves.set(last, halves[0]);
        untangle(block, {block.spare, width, (last + 1) * width}, halves, false);
        return block.spare;
    }
    const Rows bins{block.rows, width, (last + 1) * width};
    for (const Index end : {Index{0}, last}) {  // the others stand for their mirror images too
        bins.set(end, {hn::Add(bins[end].re, bins[end].re), splat(0)});
    }
    untangle(block, {block.spare}, bins, true);
    std::swap(block.rows, block.spare);
    transform_halves(block, true);
    apply_window(block);
    return block.rows;
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(transform_frames)
