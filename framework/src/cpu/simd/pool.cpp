#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/pool.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::simd::HWY_NAMESPACE {
namespace {

/// One window, as offsets into a sample.
template <std::size_t Taps>
struct WindowAt {
    Index input;  ///< of its first real cell
    Index output;
    std::span<const Index, Taps> taps;  ///< from the first real cell to each, in row-major order
    float divisor;
};

Index list_taps(Index* taps, const std::array<const Cells*, 3>& cells, const std::array<Index, 3>& steps) {
    Index count = 0;
    for (Index i = 0; i < cells[0]->count; ++i) {
        for (Index j = 0; j < cells[1]->count; ++j) {
            for (Index k = 0; k < cells[2]->count; ++k) {
                taps[count++] =
                    i * cells[0]->step * steps[0] + j * cells[1]->step * steps[1] + k * cells[2]->step * steps[2];
            }
        }
    }
    return count;
}

using Steps = std::array<Index, 3>;

/// Windows that are all alike need no bookkeeping, and a known number of taps is unrolled.
template <class Visit, std::size_t Taps>
HWY_INLINE void visit_whole(const Pooling& pooling, IndexRange rows, const Steps& steps,
                            std::span<const Index, Taps> taps, float* to, const float* from, const float* x) {
    const auto axes = pooling.geometry.axes;
    const Index channels = pooling.channels;
    WindowAt<Taps> window{0, rows.begin * axes[1].output * axes[2].output * channels, taps,
                          static_cast<float>(taps.size())};
    for (Index i = rows.begin; i < rows.end; ++i) {
        for (Index j = 0; j < axes[1].output; ++j) {
            window.input = i * axes[0].stride * steps[0] + j * axes[1].stride * steps[1];
            for (Index k = 0; k < axes[2].output; ++k) {
                Visit::at(window, channels, to, from, x);
                window.input += axes[2].stride * steps[2];
                window.output += channels;
            }
        }
    }
}

template <class Visit>
void for_each_window(const Pooling& pooling, IndexRange rows, float* to, const float* from, const float* x) {
    const auto& axes = pooling.geometry.axes;
    const Index channels = pooling.channels;
    const PoolKind kind = pooling.kind;
    const Steps steps{axes[1].input * axes[2].input * channels, axes[2].input * channels, channels};
    if (pooling.whole) {
        const auto& [first, second, third] = pooling.windows;
        const std::span<const Index> taps(pooling.taps,
                                          list_taps(pooling.taps, {first.data(), second.data(), third.data()}, steps));
        if (taps.size() == 4) {
            const std::array<Index, 4> four{0, taps[1], taps[2], taps[3]};
            visit_whole<Visit>(pooling, rows, steps, std::span(four), to, from, x);
        } else {
            visit_whole<Visit>(pooling, rows, steps, taps, to, from, x);
        }
        return;
    }
    WindowAt<std::dynamic_extent> window{0, rows.begin * axes[1].output * axes[2].output * channels, {}, 1};
    std::array<Index, 3> listed{};  // most windows have the shape of the one before, and so its taps
    for (const Cells& first : pooling.windows[0].subspan(rows.begin, rows.end - rows.begin)) {
        for (const Cells& second : pooling.windows[1]) {
            for (const Cells& third : pooling.windows[2]) {
                if (first.count != listed[0] || second.count != listed[1] || third.count != listed[2]) {
                    listed = {first.count, second.count, third.count};
                    window.taps = std::span(pooling.taps, list_taps(pooling.taps, {&first, &second, &third}, steps));
                }
                window.input = first.first * steps[0] + second.first * steps[1] + third.first * steps[2];
                window.divisor = static_cast<float>(counted_cells(first, kind)) *
                                 static_cast<float>(counted_cells(second, kind)) *
                                 static_cast<float>(counted_cells(third, kind));
                Visit::at(window, channels, to, from, x);
                window.output += channels;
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
HWY_INLINE hn::Vec<D> largest(const WindowAt<Taps>& window, const float* cells) {
    auto best = load<D>(cells);
    for (const Index tap : window.taps.template subspan<1>()) {
        const auto value = load<D>(cells + tap);
        best = hn::IfThenElse(beats(value, best), value, best);
    }
    return best;
}

template <class D>
struct MaxForward {
    template <std::size_t Taps>
    static HWY_INLINE void at(const WindowAt<Taps>& window, Index channels, float* y, const float* x,
                              const float* /*unused*/) {
        for (Index c = 0; c < channels; c += width_of<D>) {
            const float* cells = x + window.input + c;
            const auto best = largest<D>(window, cells);
            store(best, y + window.output + c, channels - c);
        }
    }
};

template <class D>
struct MeanForward {
    template <std::size_t Taps>
    static HWY_INLINE void at(const WindowAt<Taps>& window, Index channels, float* y, const float* x,
                              const float* /*unused*/) {
        constexpr std::size_t run = 64;  // summing in two levels keeps a global pool over a large image accurate
        for (Index c = 0; c < channels; c += width_of<D>) {
            auto total = splat<D>(0);
            for (std::size_t first = 0; first < window.taps.size(); first += run) {
                auto part = splat<D>(0);
                for (const Index tap : window.taps.subspan(first, std::min(run, window.taps.size() - first))) {
                    part = hn::Add(part, load<D>(x + window.input + c + tap));
                }
                total = hn::Add(total, part);
            }
            store(hn::Div(total, splat<D>(window.divisor)), y + window.output + c, channels - c);
        }
    }
};

template <class D, bool Adds>
HWY_INLINE void give(hn::Vec<D> gradient, float* to, Index count) {
    store(Adds ? hn::Add(load<D>(to, count), gradient) : gradient, to, count);
}

template <class D, bool Adds>
struct MaxBackward {
    template <std::size_t Taps>
    static HWY_INLINE void at(const WindowAt<Taps>& window, Index channels, float* dx, const float* dy,
                              const float* x) {
        for (Index c = 0; c < channels; c += width_of<D>) {
            const float* cells = x + window.input + c;
            const auto best = largest<D>(window, cells);
            auto unclaimed = load<D>(dy + window.output + c);
            for (const Index tap : window.taps) {
                const auto loses = beats(best, load<D>(cells + tap));
                give<D, Adds>(hn::IfThenZeroElse(loses, unclaimed), dx + window.input + c + tap, channels - c);
                unclaimed = hn::IfThenElseZero(loses, unclaimed);
            }
        }
    }
};

template <class D, bool Adds>
struct MeanBackward {
    template <std::size_t Taps>
    static HWY_INLINE void at(const WindowAt<Taps>& window, Index channels, float* dx, const float* dy,
                              const float* /*x*/) {
        for (Index c = 0; c < channels; c += width_of<D>) {
            const auto share = hn::Div(load<D>(dy + window.output + c), splat<D>(window.divisor));
            for (const Index tap : window.taps) {
                give<D, Adds>(share, dx + window.input + c + tap, channels - c);
            }
        }
    }
};

template <class D>
auto forward_for(const Pooling& pooling) {
    return pooling.kind == PoolKind::max ? for_each_window<MaxForward<D>> : for_each_window<MeanForward<D>>;
}

template <class D>
auto backward_for(const Pooling& pooling) {
    if (pooling.kind == PoolKind::max) {
        return pooling.partitions ? for_each_window<MaxBackward<D, false>> : for_each_window<MaxBackward<D, true>>;
    }
    return pooling.partitions ? for_each_window<MeanBackward<D, false>> : for_each_window<MeanBackward<D, true>>;
}

bool is_narrow(const Pooling& pooling) { return pooling.channels <= width_of<NarrowTag>; }

}  // namespace

void forward_rows(const Pooling& pooling, IndexRange rows, float* y, const float* x) {
    // NOLINTNEXTLINE(misc-redundant-expression): the tags differ on some targets
    const auto run = is_narrow(pooling) ? forward_for<NarrowTag>(pooling) : forward_for<Tag>(pooling);
    run(pooling, rows, y, x, nullptr);
}

void backward_rows(const Pooling& pooling, IndexRange rows, float* dx, const float* dy, const float* x) {
    // NOLINTNEXTLINE(misc-redundant-expression): the tags differ on some targets
    const auto run = is_narrow(pooling) ? backward_for<NarrowTag>(pooling) : backward_for<Tag>(pooling);
    run(pooling, rows, dx, dy, x);
}

}  // namespace fluxnn::detail::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fluxnn::detail::simd {

HWY_EXPORT(forward_rows);
HWY_EXPORT(backward_rows);

void pool_forward(const Pooling& pooling, IndexRange rows, float* y, const float* x) {
    HWY_DYNAMIC_DISPATCH(forward_rows)(pooling, rows, y, x);
}

void pool_backward(const Pooling& pooling, IndexRange rows, float* dx, const float* dy, const float* x) {
    HWY_DYNAMIC_DISPATCH(backward_rows)(pooling, rows, dx, dy, x);
}

}  // namespace fluxnn::detail::simd
#endif
