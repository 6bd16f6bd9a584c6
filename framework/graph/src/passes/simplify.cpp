// The passes that only remove work: common subexpression elimination and dead code elimination.
//
//     a = exp(x); b = exp(x); c = log(x); y = a + b    becomes    a = exp(x); y = a + a
#include <unordered_map>

#include <fluxnn/internal/passes.hpp>

namespace fluxnn::detail {
namespace {

/// A reduction adds in the memory order of its first input, so that one has to keep its strides.
bool takes_any_strides(const Node& node, std::size_t input) {
    return node.as<op::Copy>() || node.as<op::Unary>() || node.as<op::Binary>() || node.as<op::Compare>() ||
           node.as<op::Select>() || (node.as<op::Evaluate>() && input > 0);
}

bool is_number(const Graph& graph, const Tensor& x) {
    return graph.buffer(x).role == Role::numbers || (graph.buffer(x).role == Role::constant && x.rank() == 0);
}

bool is_fill(const Graph& graph, const Node& node) {
    return node.as<op::Copy>() && is_number(graph, node.inputs[0]) &&
           node.inputs[0].dtype() == node.outputs[0].dtype() && graph.buffer(node.outputs[0]).is_value;
}

std::size_t hash_of(const Node& node) {
    std::size_t hash = node.op.index() + 64 * node.call().result().size();
    for_each_present(node.inputs, [&](const Tensor& x) { hash = (hash * 31 + buffer_of(x)) * 31 + x.data().offset; });
    return hash;
}

bool do_the_same(const Node& a, const Node& b) {
    return a.op == b.op && std::ranges::equal(a.inputs, b.inputs, is_same_view) &&
           std::ranges::equal(a.outputs, b.outputs, lie_alike);
}

bool gives_only_values(const Graph& graph, const Node& node) {
    const auto is_value = [&](const Tensor& y) { return y.is_none() || graph.buffer(y).is_value; };
    return !node.outputs.empty() && std::ranges::all_of(node.outputs, is_value);
}

}  // namespace

void eliminate_common_subexpressions(Graph& graph) {
    std::vector<Tensor> twins(graph.buffers.size());        // the earlier value to read in each buffer's place
    std::vector<Tensor> numbers(graph.buffers.size());      // what each filled buffer is filled with
    std::vector<std::size_t> writes(graph.buffers.size());  // to each family so far
    std::unordered_multimap<std::size_t, std::pair<const Node*, std::size_t>> earlier;
    std::vector<bool> repeated(graph.nodes.size());
    for (Node& node : graph.nodes) {
        std::size_t writes_seen = 0;
        for_each_present(node.inputs, [&](Tensor& x) {
            if (const Tensor& number = numbers[buffer_of(x)];
                !number.is_none() && takes_any_strides(node, &x - node.inputs.data())) {
                x = strided_view(number, x.shape(), Ints::filled(x.rank(), 0));
            } else if (const Tensor& twin = twins[buffer_of(x)]; !twin.is_none()) {
                x = moved_to(x, twin.data().storage);
            }
            writes_seen += writes[graph.buffer(x).family];
        });
        bool is_inner = true;
        for_each_present(node.outputs, [&](const Tensor& y) {
            ++writes[graph.buffer(y).family];
            is_inner = is_inner && graph.buffer(y).role == Role::inner;
        });
        if (!gives_only_values(graph, node)) {
            continue;
        }
        if (is_fill(graph, node)) {
            numbers[buffer_of(node.outputs[0])] = node.inputs[0];
        }
        const std::size_t hash = hash_of(node);
        const auto [first, end] = earlier.equal_range(hash);
        const auto found = std::find_if(first, end, [&](const auto& entry) {
            const auto& [other, others_writes_seen] = entry.second;
            return is_inner && others_writes_seen == writes_seen && do_the_same(*other, node);
        });
        if (found == end) {
            earlier.emplace(hash, std::pair{&node, writes_seen});
            continue;
        }
        const Node& twin = *found->second.first;
        for_each_present(node.outputs,
                         [&](const Tensor& y) { twins[buffer_of(y)] = twin.outputs[&y - node.outputs.data()]; });
        repeated[&node - graph.nodes.data()] = true;
    }
    erase_marked(graph.nodes, repeated);
}

void eliminate_dead_code(Graph& graph) {
    std::vector<bool> read_later(graph.buffers.size());
    for_each_present(graph.outputs, [&](const Tensor& y) { read_later[buffer_of(y)] = true; });
    std::vector<bool> unused(graph.nodes.size());
    for (std::size_t i = graph.nodes.size(); i-- > 0;) {
        const Node& node = graph.nodes[i];
        bool needed = graph.device != Device::shape_only() ? node.call().can_fail()
                                                           : context.drops_values && node.as<op::Require>();
        for_each_present(node.outputs, [&](const Tensor& y) {
            needed = needed || read_later[buffer_of(y)] || graph.buffer(y).role != Role::inner;
        });
        if (needed) {
            for_each_present(node.inputs, [&](const Tensor& x) { read_later[buffer_of(x)] = true; });
        }
        unused[i] = !needed;
    }
    erase_marked(graph.nodes, unused);
}

Graph simplified(Graph graph) {
    eliminate_dead_code(graph);
    return graph.part(std::move(graph.nodes), graph.inputs, graph.outputs);
}

/// A buffer varies if a node that touches a varying one writes it, or reads it before it is complete.
void mark_dependants(const Graph& graph, std::vector<bool>& varies) {
    const std::vector<Graph::Uses> uses = graph.uses();
    for (bool changed = true; std::exchange(changed, false);) {
        for (std::int32_t i = 0; i < std::ssize(graph.nodes); ++i) {
            const Node& node = graph.nodes[i];
            const auto is_marked = [&](const Tensor& x) { return !x.is_none() && varies[buffer_of(x)]; };
            if (std::ranges::none_of(node.inputs, is_marked) && std::ranges::none_of(node.outputs, is_marked)) {
                continue;
            }
            const auto mark = [&](const Tensor& x) {
                const std::vector<std::int32_t>& writers = uses[buffer_of(x)].writers;
                if (!is_marked(x) && !writers.empty() && writers.back() >= i) {
                    varies[buffer_of(x)] = changed = true;
                }
            };
            for_each_present(node.inputs, mark);
            for_each_present(node.outputs, mark);
        }
    }
}

}  // namespace fluxnn::detail
