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

bool lie_alike(const Tensor& a, const Tensor& b) {
    return a.is_none() || b.is_none() ? a.is_none() == b.is_none()
                                      : a.dtype() == b.dtype() && a.shape() == b.shape() && a.strides() == b.strides();
}

bool do_the_same(const Node& a, const Node& b) {
    return a.op == b.op && std::ranges::equal(a.inputs, b.inputs, is_same_view) &&
           std::ranges::equal(a.outputs, b.outputs, lie_alike);
}

class Sharer {
public:
    explicit Sharer(Graph& graph)
        : graph_(graph),
          twins_(graph.buffers.size(), -1),
          numbers_(graph.buffers.size()),
          writes_(graph.buffers.size()) {}

    /// Whether the node repeats an earlier one, whose outputs later nodes will read in its place.
    bool repeats(Node& node) {
        std::size_t writes_seen = 0;
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            if (!node.inputs[i].is_none()) {
                redirect(node.inputs[i], takes_any_strides(node, i));
                writes_seen += writes_[graph_.buffer(node.inputs[i]).family];
            }
        }
        bool gives_values = !node.outputs.empty();
        bool is_inner = true;
        for_each_present(node.outputs, [&](const Tensor& y) {
            ++writes_[graph_.buffer(y).family];
            gives_values = gives_values && graph_.buffer(y).is_value;
            is_inner = is_inner && graph_.buffer(y).role == Role::inner;
        });
        if (!gives_values) {
            return false;
        }
        if (is_fill(graph_, node)) {
            numbers_[buffer_of(node.outputs[0])] = node.inputs[0];
        }
        const std::size_t hash = hash_of(node);
        for (auto [entry, end] = earlier_.equal_range(hash); is_inner && entry != end; ++entry) {
            const auto& [twin, twins_writes_seen] = entry->second;
            if (twins_writes_seen == writes_seen && do_the_same(*twin, node)) {
                for (std::size_t i = 0; i < node.outputs.size(); ++i) {
                    if (!node.outputs[i].is_none()) {
                        twins_[buffer_of(node.outputs[i])] = buffer_of(twin->outputs[i]);
                    }
                }
                return true;
            }
        }
        earlier_.emplace(hash, std::pair{&node, writes_seen});
        return false;
    }

private:
    void redirect(Tensor& x, bool any_strides) const {
        if (const Tensor& number = numbers_[buffer_of(x)]; any_strides && !number.is_none()) {
            x = strided_view(number, x.shape(), Ints::filled(x.rank(), 0));
        } else if (const std::int32_t twin = twins_[buffer_of(x)]; twin >= 0) {
            x = moved_to(x, graph_.buffers[twin].storage);
        }
    }

    Graph& graph_;
    std::vector<std::int32_t> twins_;
    std::vector<Tensor> numbers_;      ///< what each filled buffer is filled with
    std::vector<std::size_t> writes_;  ///< to each family so far
    std::unordered_multimap<std::size_t, std::pair<const Node*, std::size_t>> earlier_;
};

}  // namespace

void eliminate_common_subexpressions(Graph& graph) {
    Sharer sharer(graph);
    std::vector<bool> repeated;
    repeated.reserve(graph.nodes.size());
    for (Node& node : graph.nodes) {
        repeated.push_back(sharer.repeats(node));
    }
    erase_marked(graph.nodes, repeated);
}

void eliminate_dead_code(Graph& graph) {
    std::vector<bool> read_later(graph.buffers.size());
    for_each_present(graph.outputs, [&](const Tensor& y) { read_later[buffer_of(y)] = true; });
    std::vector<bool> unused(graph.nodes.size());
    for (std::size_t i = graph.nodes.size(); i-- > 0;) {
        const Node& node = graph.nodes[i];
        bool needed = node.call().can_fail() && graph.device != Device::shape_only();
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
