#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

using Edges = std::vector<std::vector<Slot>>;

/// What the edges lead to from `starts`, without passing a vertex that is barred.
std::vector<bool> reached(const Edges& edges, std::vector<Slot> starts, const std::vector<bool>& barred) {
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
    // Which values are computed from which. A node without blocks is a vertex too, between its inputs and its outputs.
    Edges forward(graph.variables.size());
    Edges backward(forward);
    const auto link = [&](Slot from, Slot to) {
        if (from != absent && to != absent) {
            forward[from].push_back(to);
            backward[to].push_back(from);
        }
    };
    std::vector<Slot> read_by_host;
    std::vector<Slot> angles;
    for_each_node(graph.main, [&](const Node& node) {
        const Slot vertex = node.blocks.empty() ? std::ssize(forward) : absent;
        forward.emplace_back();
        backward.emplace_back();
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
            link(node.op->role(i) == Role::like ? absent : node.inputs[i], vertex);
            if (node.op->role(i) == Role::host) {
                read_by_host.push_back(node.inputs[i]);
            }
        }
        for (const Slot output : node.outputs) {
            link(vertex, output);
        }
        // A Loop's body begins with the count and the condition, and returns the condition first.
        const std::size_t lead = node.type == "Loop" ? 1 : 0;
        for (const Block& block : node.blocks) {
            for_each_pair(node.inputs, 0, block.inputs, 0, link);
            for_each_pair(block.outputs, 0, block.inputs, lead, link);
            for_each_pair(block.outputs, lead, node.outputs, 0, link);
        }
        if (node.type == "Sin" || node.type == "Cos") {
            angles.push_back(node.inputs[0]);
        }
    });
    const std::vector<bool> varying = reached(forward, graph.main.inputs, std::vector<bool>(forward.size()));
    const std::vector<bool> needed = reached(backward, read_by_host, varying);
    const std::vector<bool> waves = reached(backward, angles, varying);
    for (std::size_t slot = 0; slot < graph.variables.size(); ++slot) {
        graph.variables[slot].host_needs = needed[slot];
        graph.variables[slot].sets_a_wave = waves[slot];
    }
}

}  // namespace fluxnn::detail::onnx_import
