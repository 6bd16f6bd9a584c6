// The passes over a graph. Those of a plan keep every bit of every result, unless they say that they reorder sums.
#pragma once

#include <fluxnn/internal/fused_formula.hpp>
#include <fluxnn/internal/graph.hpp>
#include <fluxnn/internal/plan.hpp>

namespace fluxnn::detail {

struct Bindings;

/// The graph in ops for which its device has kernels, with its values named.
Graph lowered(Graph graph);

/// Repeated work is done once, and element-wise ops read a number where it lies, not a tensor filled with it.
void eliminate_common_subexpressions(Graph& graph);
/// Drops the ops that no output, no kept or outside tensor, and no error depends on.
void eliminate_dead_code(Graph& graph);
/// For a graph on shapes: drops its dead code, and numbers what is left in order, so that like graphs are equal.
Graph simplified(Graph graph);
/// Extends `varies`, which marks some buffers, to all whose contents depend on those.
void mark_dependants(const Graph& graph, std::vector<bool>& varies);

/// An update reads the sums of an embedding's touched rows, and not a table that is mostly zeros.
void update_touched_rows(Graph& graph);
/// A relu's gradient under a max pool is taken in the pool's own pass, from the pooled values.
void fold_relu_into_pool_gradient(Graph& graph);
/// Each large gradient is tested for NaN by a fused formula, which `fuse` then joins to the kernel that writes it.
void check_gradients_where_made(Graph& graph);

// These four reorder sums. They go by the graph and the thread count alone, so that results repeat.

/// A Dense layer's weight that many products read is transposed once, and not by each.
void transpose_shared_weights(Graph& graph);
/// Gives each thread some samples, and buffers of its own, for as many ops in a row as it can. Unless it is `forced`,
/// it does so only where that is likely to beat dividing each op.
void split_batch(Graph& graph, bool forced);
/// A loop's body for each part of its batch, if the parts can go through all the turns without meeting.
struct SplitBody {
    std::vector<Graph> parts;
    std::vector<std::size_t> sums;  ///< the inputs to which each part adds its own share of a sum
};
std::optional<SplitBody> split_body(Graph body, const op::Loop& loop, bool forced);
/// A sum of many shallow products, as a weight's gradient in an unrolled loop is, becomes one deep product.
void join_summed_products(Graph& graph);

/// Makes this product read its weight from a transposed copy, and returns the node that makes the copy.
Node read_transposed(Graph& graph, Node& product);

/// For a frozen graph: computes, once, what depends only on constants. That leaves the `variables` and the `results` as
/// its only ports. It copies into `own` the constants that are not among the `shared` ones.
void fold_constants(Graph& graph, std::span<const std::int32_t> variables, std::span<const std::int32_t> results,
                    Bindings& bindings, Constants& own, Constants& shared);

/// One kernel of a plan: an op, a fused formula, or an op and the fused formula that follows it through its result.
struct FusedOps {
    std::optional<Node> head;
    std::optional<FusedFormula> fused;
    std::vector<const char*> names;  ///< of all its ops
    Shape shape;                     ///< of the first one's result
    Phase phase;
    Placement placement;
    /// If not 0, it runs on a parallel branch, which is joined just before the stage that is this much later.
    std::size_t branch_length = 0;
};

/// Calls `body(x, written)` on each tensor that the stage reads or writes.
template <class Body>
void for_each_operand(const FusedOps& stage, const Body& body) {
    if (stage.head) {
        for_each_present(stage.head->inputs, [&](const Tensor& x) { body(x, false); });
        for_each_present(stage.head->outputs, [&](const Tensor& y) { body(y, true); });
    }
    for (int i = 0; stage.fused && i < std::ssize(stage.fused->operands); ++i) {
        body(stage.fused->operands[i].tensor, i >= stage.fused->formula.inputs());
    }
}

/// Joins element-wise ops and reductions into fused formulas, and fused formulas to the products, convolutions and
/// pools before them. A fused formula computes a cheap value again where that saves storing or loading it.
std::vector<FusedOps> fuse(const Graph& graph);
std::vector<FusedOps> stage_for_each_op(const Graph& graph);

/// Puts each weight's gradient, which only the update wants, on a branch beside the backward pass, until the next one.
void branch_weight_gradients(const Graph& graph, std::vector<FusedOps>& stages);

/// All the passes of a plan, in order, on a lowered graph.
std::vector<FusedOps> optimise(Graph& graph, PlanOptions options = {});

/// One block of memory for all of a plan's inner values, in which those that never live together share a place.
/// Each part of a split batch has a stretch of it to itself.
struct ArenaLayout {
    Index bytes = 0;
    std::vector<Index> buffers;  ///< where each inner buffer starts, or -1 if no stage touches it
    std::vector<Index> scratch;  ///< where each stage's working memory starts
};

ArenaLayout lay_out(const Graph& graph, const std::vector<FusedOps>& stages, const std::vector<Index>& scratch_bytes);

/// What passes match with. A pattern is read from its result back to its inputs.
class Matcher {
public:
    explicit Matcher(Graph& graph) : graph_(graph), uses_(graph.uses()) {}

    const Graph::Uses& uses(const Tensor& x) const { return uses_[buffer_of(x)]; }
    bool is_read_once(const Tensor& x) const { return graph_.is_inner_value(x) && uses(x).readers.size() == 1; }

    /// The node that writes the value in which `x` lies, or null.
    Node* writer(const Tensor& x) const {
        const bool has_one = !x.is_none() && graph_.buffer(x).is_value && !uses(x).writers.empty();
        return has_one ? &graph_.nodes[uses(x).writers.front()] : nullptr;
    }
    /// The node that makes the whole of `x`, if that is of this kind, or null.
    template <class Kind>
    Node* made_by(const Tensor& x) const {
        Node* node = writer(x);
        const auto is_x = [&](const Tensor& y) { return is_same_view(x, y); };
        return node != nullptr && node->as<Kind>() && std::ranges::any_of(node->outputs, is_x) ? node : nullptr;
    }
    /// The same for an op with these very settings, as in `made_by(op::Unary{UnaryOp::sqrt}, x)`.
    template <class Kind>
    Node* made_by(const Kind& how, const Tensor& x) const {
        Node* node = made_by<Kind>(x);
        return node != nullptr && *node->as<Kind>() == how ? node : nullptr;
    }

private:
    Graph& graph_;
    std::vector<Graph::Uses> uses_;
};

}  // namespace fluxnn::detail
