// The general path's random numbers, with a block of Philox in each lane.
#include <numbers>

#include <fluxnn/internal/philox.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/random.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/maths-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

constexpr Index batch = 64;

using WordTag = hn::ScalableTag<std::uint64_t>;
using Words = hn::Vec<WordTag>;

/// The 64-bit products of the low halves.
HWY_INLINE Words times(Words a, std::uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(WordTag(), std::uint64_t{static_cast<std::uint32_t>(hn::GetLane(a))} * factor);
#else
    const hn::Repartition<std::uint32_t, WordTag> halves;
    return hn::MulEven(hn::BitCast(halves, a), hn::Set(halves, factor));
#endif
}

/// A block in each lane. Between rounds, the upper half of each lane is left to hold anything.
struct Blocks {
    HWY_INLINE Blocks(const Rng::State& state, std::uint64_t first)
        : a(hn::Iota(WordTag(), first)),
          b(hn::ShiftRight<32>(a)),
          c(hn::Set(WordTag(), state.draws)),
          d(hn::ShiftRight<32>(c)) {}

    HWY_INLINE void mix(const std::array<std::uint32_t, 2>& key) {
        const Words by_a = times(a, philox_first_factor);
        const Words by_c = times(c, philox_second_factor);
        a = hn::Xor(hn::ShiftRight<32>(by_c), hn::Xor(b, hn::Set(WordTag(), key[0])));
        c = hn::Xor(hn::ShiftRight<32>(by_a), hn::Xor(d, hn::Set(WordTag(), key[1])));
        b = by_c;
        d = by_a;
    }

    HWY_INLINE void write(std::uint64_t* first, std::uint64_t* second) const {
        const Words low = hn::Set(WordTag(), 0xFFFFFFFF);
        hn::StoreU(hn::Or(hn::ShiftLeft<32>(b), hn::And(a, low)), WordTag(), first);
        hn::StoreU(hn::Or(hn::ShiftLeft<32>(d), hn::And(c, low)), WordTag(), second);
    }

    Words a;
    Words b;
    Words c;
    Words d;
};

/// Both halves of `batch` blocks' bits. A round waits for the one before, so two vectors take turns.
void draw_bits(const Rng::State state, std::uint64_t first_block, std::uint64_t* first, std::uint64_t* second) {
    constexpr auto lanes = static_cast<Index>(hn::MaxLanes(WordTag()));
    for (Index i = 0; i < batch; i += 2 * lanes) {
        Blocks one(state, first_block + i);
        Blocks other(state, first_block + i + lanes);
#pragma GCC unroll 10
        for (int round = 0; round < philox_rounds; ++round) {
            one.mix(philox_key(state.seed, round));
            other.mix(philox_key(state.seed, round));
        }
        one.write(first + i, second + i);
        other.write(first + i + lanes, second + i + lanes);
    }
}

HWY_INLINE Real uniform(std::uint64_t bits) {
    constexpr int digits = std::numeric_limits<Real>::digits;
    using Whole = std::conditional_t < digits<32, std::int32_t, std::int64_t>;
    return static_cast<Real>(static_cast<Whole>(bits >> (64 - digits))) / static_cast<Real>(Whole{1} << digits);
}

/// Box and Muller's transform, in float64 for either precision.
void write_normals(Real* __restrict to, const std::uint64_t* first, const std::uint64_t* second) {
    const hn::ScalableTag<double> tag;
    std::array<double, batch> a;
    std::array<double, batch> b;
    for (Index i = 0; i < batch; ++i) {
        a[i] = 1 - unit_interval(first[i]);
        b[i] = 2 * std::numbers::pi * unit_interval(second[i]);
    }
    for (Index i = 0; i < batch; i += static_cast<Index>(hn::Lanes(tag))) {
        const auto radius = hn::Sqrt(hn::Abs(hn::Mul(hn::Set(tag, 2), hn::Log(tag, hn::LoadU(tag, &a[i])))));
        const auto angle = hn::LoadU(tag, &b[i]);
        hn::StoreU(hn::Mul(radius, hn::Cos(tag, angle)), tag, &a[i]);
        hn::StoreU(hn::Mul(radius, hn::Sin(tag, angle)), tag, &b[i]);
    }
    for (Index i = 0; i < batch; ++i) {
        to[2 * i] = static_cast<Real>(a[i]);
        to[2 * i + 1] = static_cast<Real>(b[i]);
    }
}

}  // namespace

void draw(const RandomDraw& draw, Real* to, IndexRange range) {
    std::array<std::uint64_t, batch> first;
    std::array<std::uint64_t, batch> second;
    std::array<Real, 2 * batch> values;
    for (Index at = range.begin; at < range.end; at += 2 * batch) {
        draw_bits(draw.state, draw.first_block + at / 2, first.data(), second.data());
        if (draw.distribution == Distribution::normal) {
            write_normals(values.data(), first.data(), second.data());
        } else {
            for (Index i = 0; i < batch; ++i) {
                values[2 * i] = uniform(first[i]);
                values[2 * i + 1] = uniform(second[i]);
            }
        }
        std::copy_n(values.begin(), std::min(2 * batch, range.end - at), to + at);
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(draw)
