#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// Which values are computed from which. Each node is a vertex too, between its inputs and its outputs.
class Flow {
public:
    explicit Flow(const Graph& graph) : forward(graph.variables.size()), backward(forward) {
        for_each_node(graph.main, [&](const Node& node) {
            for (std::size_t i = 0; i < node.inputs.size(); ++i) {
                if (node.op->role(i) == Role::host) {
                    read_by_host.push_back(node.inputs[i]);
                }
            }
            if (node.type == "Sin" || node.type == "Cos") {
                angles.push_back(node.inputs[0]);
            }
            node.blocks.empty() ? add_node(node) : add_blocks(node);
        });
    }

    std::vector<std::vector<Slot>> forward;
    std::vector<std::vector<Slot>> backward;
    std::vector<Slot> read_by_host;
    std::vector<Slot> angles;

private:
    void link(Slot from, Slot to) {
        if (from != absent && to != absent) {
            forward[from].push_back(to);
            backward[to].push_back(from);
        }
    }

    void add_node(const Node& node) {
        const Slot vertex = std::ssize(forward);
        forward.emplace_back();
        backward.emplace_back();
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            link(node.op->role(i) == Role::like ? absent : node.inputs[i], vertex);
        }
        for (const Slot output : node.outputs) {
            link(vertex, output);
        }
    }

    void add_blocks(const Node& node) {
        // A Loop's body begins with the count and the condition, and returns the condition first.
        const std::size_t lead = node.type == "Loop" ? 1 : 0;
        const auto join = [&](Slot from, Slot to) { link(from, to); };
        for (const Block& block : node.blocks) {
            for_each_pair(node.inputs, 0, block.inputs, 0, join);
            for_each_pair(block.outputs, 0, block.inputs, lead, join);
            for_each_pair(block.outputs, lead, node.outputs, 0, join);
        }
    }
};

/// What the edges lead to from `starts`, without passing a vertex that is barred.
std::vector<bool> reached(const std::vector<std::vector<Slot>>& edges, std::vector<Slot> starts,
                          const std::vector<bool>& barred) {
    std::vector<bool> seen(edges.size());
    while (!starts.empty()) {
        const Slot next = starts.back();
        starts.pop_back();
        if (next != absent && !seen[next] && !barred[next]) {
            seen[next] = true;
            starts.insert(starts.end(), edges[next].begin(), edges[next].end());
        }
    }
    return seen;
}

}  // namespace

void find_host_needs(Graph& graph) {
    const Flow flow(graph);
    const std::vector<bool> varying = reached(flow.forward, graph.main.inputs, std::vector<bool>(flow.forward.size()));
    const std::vector<bool> needed = reached(flow.backward, flow.read_by_host, varying);
    const std::vector<bool> waves = reached(flow.backward, flow.angles, varying);
    for (std::size_t slot = 0; slot < graph.variables.size(); ++slot) {
        graph.variables[slot].host_needs = needed[slot];
        graph.variables[slot].sets_a_wave = waves[slot];
    }
}

}  // namespace fluxnn::detail::onnx_import
