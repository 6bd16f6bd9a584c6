// How one op can be done on a part of its batch.
#pragma once

#include <fluxnn/internal/formula.hpp>
#include <fluxnn/internal/graph.hpp>

namespace fluxnn::detail {

/// Every part reads all of such an input. Such an output is a partial result, to be combined with the others'.
inline constexpr Index no_axis = -1;

/// For each of a node's operands, the axis of which every part takes a share.
struct Division {
    Ints inputs;
    Ints outputs;
};

/// Along the axis that lies outermost in memory. Nothing if the op mixes the elements along that in a way that partial
/// results cannot give.
std::optional<Division> division_of(const Node& node);

/// Calls `body(x, axis, written)` on each operand. Without a division, none has an axis.
template <class Body>
void for_each_divided(const Node& node, const Division* division, const Body& body) {
    for (const bool written : {false, true}) {
        const std::vector<Tensor>& operands = written ? node.outputs : node.inputs;
        for_each_present(operands, [&](const Tensor& x) {
            const Index place = &x - operands.data();
            body(x, division == nullptr ? no_axis : (written ? division->outputs : division->inputs)[place], written);
        });
    }
}

/// Whether each part's share of `x` on this axis lies in the same share of a buffer of this size.
bool lies_in_shares(const Tensor& x, Index axis, Index buffer_bytes);

/// Whether this many samples keep enough of the parts busy.
bool is_balanced(Index samples, int parts);

/// In the units of `workers_for`.
Index work_of(const Node& node);
inline constexpr Index work_of_a_barrier = 4096;

/// How the parts' results for this output combine.
Formula::ReductionKind combination_of(const Node& node, std::size_t output);

/// The op for the part that starts after `before` of `all` samples, which draws the whole op's numbers for those.
Op op_for_part(const Node& node, Index before, Index all);

}  // namespace fluxnn::detail
