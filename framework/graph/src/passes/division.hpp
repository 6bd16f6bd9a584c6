// How one op can be done on a part of its batch.
#pragma once

#include <fluxnn/internal/formula.hpp>
#include <fluxnn/internal/graph.hpp>

namespace fluxnn::detail {

/// For each of a node's operands, the axis of which every part takes a share.
struct Division {
    /// Every part reads all of such an input. Such an output is a partial result, to be combined with the others'.
    static constexpr Index no_axis = -1;

    Ints inputs;
    Ints outputs;
};

/// Along the axis that lies outermost in memory. Nothing if the op mixes the elements along that in a way that partial
/// results cannot give.
std::optional<Division> division_of(const Node& node);

/// How the parts' results for this output combine.
Formula::ReductionKind combination_of(const Node& node, std::size_t output);

/// The op for the part that starts after `before` of `all` samples, which draws the whole op's numbers for those.
Op op_for_part(const Node& node, Index before, Index all);

}  // namespace fluxnn::detail
