// What the host tells a generated kernel. Lengths are arguments, so that one kernel serves many shapes.
#pragma once

#include "cuda/lanes.hpp"

namespace fluxnn::detail::cuda {

/// How thread blocks divide a fused formula's elements, which are (outer, length, inner). Without a reduction only
/// `inner` is longer than 1, and each thread takes one pack.
///
/// A group of lanes takes one pack of `inner`, or if that is 1, packs along the length. A tile is a block's worth of
/// groups, and `parts` blocks share each tile's length.
struct Division {
    Index length;
    Index inner;
    Index groups;
    Index blocks;
    Divisor packs;  ///< in `inner`
    Divisor parts;
    Lanes lanes;
    void* partials;     ///< where the parts leave their results
    unsigned* tickets;  ///< one for each tile that has parts
};

/// How a reduction's packs lie to its length. If `across` it, a group has at least as many lanes as a pack has values.
enum class Packing : std::uint8_t { along, across, across_alone };

/// The room in `partials` for one result of one block.
inline constexpr int partial_bytes = 4 * sizeof(double);

/// One axis of an operand, from the innermost on. The last takes whatever is left, so its length is not read.
struct WalkAxis {
    Divisor length;
    Index step;
};

}  // namespace fluxnn::detail::cuda
