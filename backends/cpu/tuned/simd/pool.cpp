// Pooling's inner loops and their gradients, with a channel in each lane.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/pool.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

/// One window, as offsets into a sample.
template <std::size_t Taps>
struct WindowAt {
    Index input;  ///< of its first real pixel
    Index output;
    Index argmax;
    std::span<const Index, Taps> taps;  ///< from the first real pixel to each, in row-major order
    Real divisor;
};

Index list_taps(Index* taps, const std::array<const AxisPixels*, 3>& pixels, const std::array<Index, 3>& steps) {
    Index count = 0;
    for (Index i = 0; i < pixels[0]->count; ++i) {
        for (Index j = 0; j < pixels[1]->count; ++j) {
            for (Index k = 0; k < pixels[2]->count; ++k) {
                taps[count++] =
                    i * pixels[0]->step * steps[0] + j * pixels[1]->step * steps[1] + k * pixels[2]->step * steps[2];
            }
        }
    }
    return count;
}

using Steps = std::array<Index, 3>;

/// Windows that are all alike need no bookkeeping, and a known number of taps is unrolled.
template <class Visit, std::size_t Taps>
HWY_INLINE void visit_whole(const Pooling& pooling, IndexRange rows, const Steps& steps,
                            std::span<const Index, Taps> taps, const PoolArrays& arrays) {
    const auto axes = pooling.geometry.axes;
    const Index channels = pooling.channels;
    const Index skipped = rows.begin * axes[1].output * axes[2].output;
    WindowAt<Taps> window{0, skipped * channels, skipped * arrays.argmax_step, taps, static_cast<Real>(taps.size())};
    for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = 0; j < axes[1].output; ++j) {
            window.input = i * axes[0].stride * steps[0] + j * axes[1].stride * steps[1];
            for (Index k = 0; k < axes[2].output; ++k) {
                Visit::at(window, channels, arrays);
                window.input += axes[2].stride * steps[2];
                window.output += channels;
                window.argmax += arrays.argmax_step;
            }
        }
    }
}

template <class Visit>
void for_each_window(const Pooling& pooling, IndexRange rows, const PoolArrays arrays) {
    const auto& axes = pooling.geometry.axes;
    const Index channels = pooling.channels;
    const PoolKind kind = pooling.kind;
    const Steps steps{axes[1].input * axes[2].input * channels, axes[2].input * channels, channels};
    if (pooling.whole) {
        const auto& [first, second, third] = pooling.windows;
        const std::span<const Index> taps(pooling.taps,
                                          list_taps(pooling.taps, {first.data(), second.data(), third.data()}, steps));
        if constexpr (width >= 8 || HWY_ARCH_ARM_A64 != 0) {  // elsewhere it is not worth its size
            if (taps.size() == 4) {
                const std::array<Index, 4> four{0, taps[1], taps[2], taps[3]};
                return visit_whole<Visit>(pooling, rows, steps, std::span(four), arrays);
            }
        }
        visit_whole<Visit>(pooling, rows, steps, taps, arrays);
        return;
    }
    const Index skipped = rows.begin * axes[1].output * axes[2].output;
    WindowAt<std::dynamic_extent> window{0, skipped * channels, skipped * arrays.argmax_step, {}, 1};
    std::array<Index, 3> listed{};  // most windows have the shape of the one before, and so its taps
    for (const AxisPixels& first : pooling.windows[0].subspan(rows.begin, rows.end - rows.begin)) {
        for (const AxisPixels& second : pooling.windows[1]) {
            for (const AxisPixels& third : pooling.windows[2]) {
                if (first.count != listed[0] || second.count != listed[1] || third.count != listed[2]) {
                    listed = {first.count, second.count, third.count};
                    window.taps = std::span(pooling.taps, list_taps(pooling.taps, {&first, &second, &third}, steps));
                }
                window.input = first.first * steps[0] + second.first * steps[1] + third.first * steps[2];
                window.divisor = static_cast<Real>(counted_pixels(first, kind)) *
                                 static_cast<Real>(counted_pixels(second, kind)) *
                                 static_cast<Real>(counted_pixels(third, kind));
                Visit::at(window, channels, arrays);
                window.output += channels;
                window.argmax += arrays.argmax_step;
            }
        }
    }
}

/// As `beats` in the general path: larger, or the first NaN.
template <class V>
HWY_INLINE auto beats(V candidate, V best) {
    return hn::AndNot(hn::Le(candidate, best), hn::Eq(best, best));
}

template <class D, std::size_t Taps>
HWY_INLINE hn::Vec<D> largest(const WindowAt<Taps>& window, const Real* pixels) {
    auto best = load<D>(pixels);
    for (const Index tap : window.taps.template subspan<1>()) {
        const auto value = load<D>(pixels + tap);
        best = hn::IfThenElse(beats(value, best), value, best);
    }
    return best;
}

/// Whole numbers below 256, between a vector and bytes.
template <class D>
struct Bytes {
    using Narrow = hn::Rebind<std::uint8_t, D>;
    using Whole = hn::Rebind<std::int32_t, D>;

    static HWY_INLINE void store(hn::Vec<D> values, std::uint8_t* to) {
#ifdef FLUXNN_FLOAT64
        hn::StoreU(hn::DemoteTo(Narrow(), hn::DemoteTo(Whole(), values)), Narrow(), to);
#else
        hn::StoreU(hn::DemoteTo(Narrow(), hn::ConvertTo(Whole(), values)), Narrow(), to);
#endif
    }

    static HWY_INLINE hn::Vec<D> load(const std::uint8_t* from) {
#ifdef FLUXNN_FLOAT64
        return hn::PromoteTo(D(), hn::PromoteTo(Whole(), hn::LoadU(Narrow(), from)));
#else
        return hn::ConvertTo(D(), hn::PromoteTo(Whole(), hn::LoadU(Narrow(), from)));
#endif
    }
};

template <class D>
struct MaxForward {
    template <std::size_t Taps>
    static HWY_INLINE void at(const WindowAt<Taps>& window, Index channels, const PoolArrays& arrays) {
        for (Index c = 0; c < channels; c += width_of<D>) {
            const Real* pixels = arrays.from + window.input + c;
            auto best = load<D>(pixels);
            auto best_index = splat<D>(0);
            auto place = best_index;
            for (const Index tap : window.taps.template subspan<1>()) {
                const auto value = load<D>(pixels + tap);
                const auto wins = beats(value, best);
                place = hn::Add(place, splat<D>(1));
                best_index = hn::IfThenElse(wins, place, best_index);
                best = hn::IfThenElse(wins, value, best);
            }
            store(best, arrays.to + window.output + c, channels - c);
            if (arrays.argmax != nullptr) {
                Bytes<D>::store(best_index, arrays.argmax + window.argmax + c);
            }
        }
    }
};

template <class D>
struct MeanForward {
    template <std::size_t Taps>
    static HWY_INLINE void at(const WindowAt<Taps>& window, Index channels, const PoolArrays& arrays) {
        // Short runs, joined by Kahan's sum, keep a global pool over a large image accurate.
        constexpr std::size_t run = 64;
        for (Index c = 0; c < channels; c += width_of<D>) {
            auto total = splat<D>(0);
            auto lost = splat<D>(0);
            for (std::size_t first = 0; first < window.taps.size(); first += run) {
                auto part = lost;
                for (const Index tap : window.taps.subspan(first, std::min(run, window.taps.size() - first))) {
                    part = hn::Add(part, load<D>(arrays.from + window.input + c + tap));
                }
                const auto sum = hn::Add(total, part);
                lost = hn::Sub(part, hn::Sub(sum, total));
                lost = hn::IfThenElseZero(hn::Eq(lost, lost), lost);  // an infinite sum stays that
                total = sum;
            }
            store(divide(total, splat<D>(window.divisor)), arrays.to + window.output + c, channels - c);
        }
    }
};

template <class D, bool Adds>
HWY_INLINE void give(hn::Vec<D> gradient, Real* to, Index count) {
    store(Adds ? hn::Add(load<D>(to, count), gradient) : gradient, to, count);
}

/// For windows too large to keep their argmax: it searches them again.
template <class D, bool Adds>
struct MaxBackward {
    template <std::size_t Taps>
    static HWY_INLINE void at(const WindowAt<Taps>& window, Index channels, const PoolArrays& arrays) {
        for (Index c = 0; c < channels; c += width_of<D>) {
            const Real* pixels = arrays.x + window.input + c;
            const auto best = largest<D>(window, pixels);
            auto unclaimed = load<D>(arrays.from + window.output + c);
            for (const Index tap : window.taps) {
                const auto loses = beats(best, load<D>(pixels + tap));
                give<D, Adds>(hn::IfThenZeroElse(loses, unclaimed), arrays.to + window.input + c + tap, channels - c);
                unclaimed = hn::IfThenElseZero(loses, unclaimed);
            }
        }
    }
};

template <class D, bool Adds>
struct ArgmaxBackward {
    template <std::size_t Taps>
    static HWY_INLINE void at(const WindowAt<Taps>& window, Index channels, const PoolArrays& arrays) {
        for (Index c = 0; c < channels; c += width_of<D>) {
            auto gradient = load<D>(arrays.from + window.output + c);
            if (arrays.pooled != nullptr) {
                gradient =
                    hn::IfThenZeroElse(hn::Le(load<D>(arrays.pooled + window.output + c), splat<D>(0)), gradient);
            }
            auto distance = Bytes<D>::load(arrays.argmax + window.argmax + c);
            for (const Index tap : window.taps) {
                give<D, Adds>(hn::IfThenElseZero(hn::Eq(distance, splat<D>(0)), gradient),
                              arrays.to + window.input + c + tap, channels - c);
                distance = hn::Sub(distance, splat<D>(1));
            }
        }
    }
};

template <class D, bool Adds>
struct MeanBackward {
    template <std::size_t Taps>
    static HWY_INLINE void at(const WindowAt<Taps>& window, Index channels, const PoolArrays& arrays) {
        for (Index c = 0; c < channels; c += width_of<D>) {
            const auto share = divide(load<D>(arrays.from + window.output + c), splat<D>(window.divisor));
            for (const Index tap : window.taps) {
                give<D, Adds>(share, arrays.to + window.input + c + tap, channels - c);
            }
        }
    }
};

template <class D>
auto forward_for(const Pooling& pooling) {
    return pooling.kind == PoolKind::max ? for_each_window<MaxForward<D>> : for_each_window<MeanForward<D>>;
}

template <class D, bool Adds>
auto backward_for(const Pooling& pooling, const PoolArrays& arrays) {
    return pooling.kind != PoolKind::max ? for_each_window<MeanBackward<D, Adds>>
           : arrays.argmax != nullptr    ? for_each_window<ArgmaxBackward<D, Adds>>
                                         : for_each_window<MaxBackward<Tag, Adds>>;
}

template <class D>
auto backward_for(const Pooling& pooling, const PoolArrays& arrays) {
    return pooling.partitions ? backward_for<D, false>(pooling, arrays) : backward_for<D, true>(pooling, arrays);
}

bool is_narrow(const Pooling& pooling) { return pooling.channels <= width_of<NarrowTag>; }

}  // namespace

void pool_forward(const Pooling& pooling, IndexRange rows, const PoolArrays& arrays) {
    // NOLINTNEXTLINE(misc-redundant-expression): the tags differ on some targets
    const auto run = is_narrow(pooling) ? forward_for<NarrowTag>(pooling) : forward_for<Tag>(pooling);
    run(pooling, rows, arrays);
}

void pool_backward(const Pooling& pooling, IndexRange rows, const PoolArrays& arrays) {
    // NOLINTNEXTLINE(misc-redundant-expression): the tags differ on some targets
    const auto run = is_narrow(pooling) ? backward_for<NarrowTag>(pooling, arrays) : backward_for<Tag>(pooling, arrays);
    run(pooling, rows, arrays);
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(pool_forward)
FLUXNN_DISPATCH(pool_backward)
