// The rewrites of a program, in the order that a plan applies them. None changes a single bit of any result.
#pragma once

#include <fluxnn/internal/graph.hpp>

namespace fluxnn::detail {

/// Element-wise ops read a number where it lies, and not a tensor filled with it. Repeated work is done once.
void eliminate_common_subexpressions(Graph& graph);
/// Drops the ops that no kept or outside tensor, and no error, depends on.
void eliminate_dead_code(Graph& graph);

/// An update reads the sums of an embedding's touched rows, and not a table that is mostly zeros.
void update_touched_rows(Graph& graph);
/// A relu's gradient under a max pool is taken in the pool's own pass, from the pooled values.
void fold_relu_into_pool_gradient(Graph& graph);
/// Each large gradient is tested for NaN by a fused formula, which `fuse` then joins to the kernel that writes it.
void check_gradients_where_made(Graph& graph);

/// One kernel of a plan: an op, a fused formula, or an op and the fused formula that follows it through its result.
struct FusedOps {
    std::optional<Node> head;
    std::optional<FusedFormula> fused;
    std::vector<const char*> names;  ///< of all its ops
    Shape shape;                     ///< of the first one's result
    Phase phase;
    /// If not 0, it runs on a parallel branch, which is joined just before the stage that is this much later.
    std::size_t branch_length = 0;
};

/// Calls `body` on each tensor that the stage reads or writes.
template <class Body>
void for_each_operand(const FusedOps& stage, const Body& body) {
    if (stage.head) {
        for_each_present(stage.head->inputs, body);
        for_each_present(stage.head->outputs, body);
    }
    for (const StridedOperand& operand :
         stage.fused ? std::span(stage.fused->operands) : std::span<const StridedOperand>()) {
        body(operand.tensor);
    }
}

/// Joins element-wise ops and reductions into fused formulas, and fused formulas to the products, convolutions and
/// pools before them. A fused formula computes a cheap value again where that saves storing or loading it.
std::vector<FusedOps> fuse(const Graph& graph);
/// A stage for each op.
std::vector<FusedOps> unfused(const Graph& graph);

/// Puts each weight's gradient, which only the update wants, on a branch beside the backward pass, until the next one.
void branch_weight_gradients(const Graph& graph, std::vector<FusedOps>& stages);

}  // namespace fluxnn::detail
