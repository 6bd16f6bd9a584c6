// From a captured graph to the stages of a plan: lower, simplify, rewrite, split, fuse.
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/only_inference.hpp>
#include <fluxnn/internal/passes.hpp>

namespace fluxnn::detail {
namespace {

/// Each fill becomes a copy of a constant number, which formulas can read where it lies.
void fill_from_constants(Graph& graph) {
    std::vector<std::pair<op::Fill, Tensor>> numbers;
    for (Node& node : graph.nodes) {
        const auto* fill = node.as<op::Fill>();
        if (fill == nullptr) {
            continue;
        }
        const DType dtype = node.outputs[0].dtype();
        auto known = std::ranges::find_if(
            numbers, [&](const auto& entry) { return entry.first == *fill && entry.second.dtype() == dtype; });
        if (known == numbers.end()) {
            known = numbers.insert(known, {*fill, graph.add_number(fill->value, dtype)});
        }
        node.inputs = {known->second};
        node.op = op::Copy{};
    }
}

}  // namespace

Graph lowered(Graph graph) {
    {
        const Scoped<Listener*> unheard(context.listener, nullptr);
        const Scoped into(context.lowering, &graph);
        std::vector<Node> captured = std::exchange(graph.nodes, {});
        graph.nodes.reserve(captured.size());
        for (Node& node : captured) {
            const Scoped in_its_phase(context.phase, node.phase);
            const std::size_t first = graph.nodes.size();
            if (!lower(node.call())) {
                graph.nodes.push_back(std::move(node));
                continue;
            }
            for (Node& part : std::span(graph.nodes).subspan(first)) {
                part.ordinal = node.ordinal;
            }
        }
    }
    fill_from_constants(graph);
    graph.name_values();
    return graph;
}

std::vector<FusedOps> optimise(Graph& graph, PlanOptions options) {
    eliminate_common_subexpressions(graph);
    eliminate_dead_code(graph);
    if (!backend(graph.device).fuses()) {
        return stage_for_each_op(graph);
    }
    const bool on_cpu = graph.device == Device::cpu();
    if (can_train) {
        fold_relu_into_pool_gradient(graph);
    }
    if (can_train && on_cpu) {
        update_touched_rows(graph);
        check_gradients_where_made(graph);
    }
    eliminate_dead_code(graph);
    if (const Reordering reordering = context.overrides.reordering;
        on_cpu && options.reorders && reordering != Reordering::never) {
        transpose_shared_weights(graph);
        split_batch(graph, reordering == Reordering::wherever_possible);
        join_summed_products(graph);
    }
    std::vector<FusedOps> stages = options.fuses ? fuse(graph) : stage_for_each_op(graph);
    if (can_train && !on_cpu) {
        branch_weight_gradients(graph, stages);
    }
    return stages;
}

}  // namespace fluxnn::detail
