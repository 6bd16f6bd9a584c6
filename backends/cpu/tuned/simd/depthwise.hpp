// The inner loops of a depthwise convolution, which has a channel in each lane.
#pragma once

#include "cpu/tuned/correlation.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL::simd {

/// Neighbouring positions on the innermost axis, for which the same taps of that axis lie inside the source.
struct Stretch {
    IndexRange positions;
    IndexRange taps;
};

/// Some positions along the innermost axis. Offsets count values, and a tap's index is that of its first weight.
struct DepthwiseLine {
    const Real* source;
    Index source_step;
    Index target_step;
    Index channels;
    IndexRange positions;
    std::span<const Tap> outer_taps;  ///< those of the other axes that lie inside the source, from its start
    std::span<const Tap> taps;
};

/// `target` is the pixel of position 0, and `bias` may be null.
void correlate_line(const DepthwiseLine& line, std::span<const Stretch> stretches, Real* target, const Real* weights,
                    const Real* bias, bool relu);

/// Adds to the weights' gradient. `reaches` has, for each tap, the positions from which it lies inside the source.
void add_line_to_filter(const DepthwiseLine& line, std::span<const IndexRange> reaches, const Real* gradient,
                        Real* sums);

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd
