// Multi-stream scheduling on a GPU: a layer's dw = dy' x runs beside dx = dy w and what follows it.
#include <fluxnn/internal/passes.hpp>

namespace fluxnn::detail {
namespace {

bool is_weight_gradient(const Graph& graph, const std::vector<Graph::Uses>& uses, const FusedOps& stage) {
    if (stage.phase != Phase::backward || !stage.head ||
        !(stage.head->as<op::Matmul>() || stage.head->as<op::Convolve>())) {
        return false;
    }
    return std::ranges::all_of(uses[buffer_of(stage.head->outputs[0])].readers, [&](std::int32_t reader) {
        return graph.nodes[reader].as<op::CheckFinite>() || graph.nodes[reader].as<op::Update>();
    });
}

/// Whether `later` touches what `node` writes, or writes what it reads.
bool has_to_wait(const Graph& graph, const FusedOps& later, const Node& node) {
    bool waits = false;
    const auto meet = [&](const std::vector<Tensor>& tensors, const Tensor& x) {
        for_each_present(
            tensors, [&](const Tensor& own) { waits = waits || graph.buffer(own).family == graph.buffer(x).family; });
    };
    for_each_operand(later, [&](const Tensor& x, bool written) {
        meet(node.outputs, x);
        if (written) {
            meet(node.inputs, x);
        }
    });
    return waits;
}

}  // namespace

void branch_weight_gradients(const Graph& graph, std::vector<FusedOps>& stages) {
    const std::vector<Graph::Uses> uses = graph.uses();
    for (std::size_t i = 0; i < stages.size(); ++i) {
        if (!is_weight_gradient(graph, uses, stages[i])) {
            continue;
        }
        std::size_t end = i + 1;
        // A longer branch would keep every layer's gradient in memory.
        while (end < stages.size() && !is_weight_gradient(graph, uses, stages[end]) &&
               !has_to_wait(graph, stages[end], *stages[i].head)) {
            ++end;
        }
        stages[i].branch_length = end > i + 1 ? end - i : 0;
    }
}

}  // namespace fluxnn::detail
