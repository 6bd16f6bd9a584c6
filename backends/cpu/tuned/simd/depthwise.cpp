// Register tiles for depthwise convolution: y[p, c] is the sum over the taps t of x[p + t, c] * w[t, c].
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tuned/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/tuned/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE {
namespace {

struct ImageLine : DepthwiseLine {
    Real* target;
    const Real* weights;
    const Real* bias;
    bool rectifies;
};

template <int Positions, int Vectors>
HWY_INLINE void image_tile(const ImageLine& line, std::span<const Tap> taps, Index position, Index channel) {
    Vector sums[Positions][Vectors];  // NOLINT(modernize-avoid-c-arrays): a template argument loses its alignment
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
        const Vector start = line.bias != nullptr ? load(line.bias + channel + v * width) : splat(0);
#pragma GCC unroll 4
        for (int p = 0; p < Positions; ++p) {
            sums[p][v] = start;
        }
    }
    const Index step = line.source_step;
    const Index first = position * step + channel;
    for (const Tap& outer : line.outer_taps) {
        for (const Tap& tap : taps) {
            const Real* source = line.source + (first + outer.offset + tap.offset);
            const Real* weights = line.weights + (outer.index + tap.index + channel);
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) {
                const Vector weight = load(weights + v * width);
#pragma GCC unroll 4
                for (int p = 0; p < Positions; ++p) {
                    sums[p][v] = hn::MulAdd(load(source + p * step + v * width), weight, sums[p][v]);
                }
            }
        }
    }
    const Index lanes_left = line.channels - channel;
    const Index target_step = line.target_step;
    const bool rectifies = line.rectifies;
    Real* target = line.target + position * target_step + channel;
#pragma GCC unroll 4
    for (int p = 0; p < Positions; ++p) {
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            store(rectifies ? relu(sums[p][v]) : sums[p][v], target + p * target_step + v * width,
                  v + 1 < Vectors ? width : lanes_left - v * width);
        }
    }
}

/// Covers the channels with the widest tiles, and what is left with narrower ones.
template <int Positions, int Vectors>
HWY_INLINE void image_tiles(const ImageLine& line, std::span<const Tap> taps, Index position, Index channel = 0) {
    for (; channel + (Vectors - 1) * width < line.channels; channel += Vectors * width) {
        image_tile<Positions, Vectors>(line, taps, position, channel);
    }
    if constexpr (Vectors > 1) {
        image_tiles<Positions, Vectors / 2>(line, taps, position, channel);
    }
}

struct FilterLine : DepthwiseLine {
    const Real* gradient;
    Real* sums;
};

/// Several outer taps share each load of the gradient.
template <int Taps, int Vectors>
HWY_INLINE void filter_tiles(const FilterLine& line, const Tap* outer, const Tap& tap, IndexRange positions,
                             Index channel = 0) {
    for (; channel + (Vectors - 1) * width < line.channels; channel += Vectors * width) {
        Vector sums[Taps][Vectors];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
        for (int i = 0; i < Taps * Vectors; ++i) {
            sums[i / Vectors][i % Vectors] = splat(0);
        }
        for (Index position = positions.begin; position < positions.end; ++position) {
            const Index first = position * line.source_step + tap.offset + channel;
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) {
                const Vector dy = load(line.gradient + position * line.target_step + channel + v * width);
#pragma GCC unroll 4
                for (int t = 0; t < Taps; ++t) {
                    sums[t][v] = hn::MulAdd(load(line.source + (first + outer[t].offset + v * width)), dy, sums[t][v]);
                }
            }
        }
#pragma GCC unroll 4
        for (int t = 0; t < Taps; ++t) {
            Real* total = line.sums + outer[t].index + tap.index + channel;
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) {
                store(hn::Add(load(total + v * width), sums[t][v]), total + v * width);
            }
        }
    }
    if constexpr (Vectors > 1) {
        filter_tiles<Taps, Vectors / 2>(line, outer, tap, positions, channel);
    }
}

IndexRange overlap(IndexRange a, IndexRange b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }

}  // namespace

void correlate_line(const DepthwiseLine& given, std::span<const Stretch> stretches, Real* target, const Real* weights,
                    const Real* bias, bool relu) {
    const FlushDenormals flush;
    const ImageLine line{given, target, weights, bias, relu};
    for (const Stretch& stretch : stretches) {
        const std::span<const Tap> taps = line.taps.subspan(stretch.taps.begin, stretch.taps.end - stretch.taps.begin);
        auto [position, end] = overlap(stretch.positions, line.positions);
        for (; position + 4 <= end; position += 4) {
            image_tiles<4, 2>(line, taps, position);
        }
        for (; position + 2 <= end; position += 2) {
            image_tiles<2, 4>(line, taps, position);
        }
        if (position < end) {
            image_tiles<1, 4>(line, taps, position);
        }
    }
}

void add_line_to_filter(const DepthwiseLine& given, std::span<const IndexRange> reaches, const Real* gradient,
                        Real* sums) {
    const FlushDenormals flush;
    const FilterLine line{given, gradient, sums};
    for (std::size_t outer = 0; outer < line.outer_taps.size();) {
        const std::size_t count = std::min<std::size_t>(3, line.outer_taps.size() - outer);
        for (std::size_t i = 0; i < reaches.size(); ++i) {
            const IndexRange positions = overlap(reaches[i], line.positions);
            if (count == 3) {
                filter_tiles<3, 2>(line, &line.outer_taps[outer], line.taps[i], positions);
            } else if (count == 2) {
                filter_tiles<2, 2>(line, &line.outer_taps[outer], line.taps[i], positions);
            } else {
                filter_tiles<1, 4>(line, &line.outer_taps[outer], line.taps[i], positions);
            }
        }
        outer += count;
    }
}

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

FLUXNN_DISPATCH(correlate_line)
FLUXNN_DISPATCH(add_line_to_filter)
