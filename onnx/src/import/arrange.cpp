#include <unordered_map>
#include <unordered_set>

#include "import/graph.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// Keeps the file's order where that is valid. It does not recurse, as a path through the nodes may be very long.
/// `reads` has the dependences of each node.
std::vector<std::size_t> sorted_order(const Graph& graph, const std::vector<Node>& nodes,
                                      const std::vector<std::vector<Slot>>& reads) {
    std::unordered_map<Slot, std::size_t> makers;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        for (const Slot output : nodes[i].outputs) {
            makers[output] = i;
        }
    }
    makers.erase(absent);
    enum class State : std::uint8_t { unseen, open, placed };
    std::vector<State> states(nodes.size());
    std::vector<std::size_t> order;
    std::vector<std::pair<std::size_t, std::size_t>> path;  // each open node, and its next dependence
    const auto open = [&](std::size_t i) {
        if (states[i] == State::open) {
            refuse(graph, nodes[i].title(), " lies on a cycle");
        }
        if (states[i] == State::unseen) {
            states[i] = State::open;
            path.emplace_back(i, 0);
        }
    };
    for (std::size_t first = 0; first < nodes.size(); ++first) {
        for (open(first); !path.empty();) {
            auto& [i, next] = path.back();
            if (next == reads[i].size()) {
                states[i] = State::placed;
                order.push_back(i);
                path.pop_back();
            } else if (const auto maker = makers.find(reads[i][next++]); maker != makers.end()) {
                open(maker->second);
            }
        }
    }
    return order;
}

/// Returns what the block reads from outside itself.
std::vector<Slot> arrange_block(const Graph& graph, Block& block) {
    std::unordered_set<Slot> own(block.inputs.begin(), block.inputs.end());
    std::vector<std::vector<Slot>> reads;  // each node's inputs, and then what its blocks capture
    for (Node& node : block.nodes) {
        own.insert(node.outputs.begin(), node.outputs.end());
        reads.push_back(node.inputs);
        for (Block& inner : node.blocks) {
            std::ranges::copy(arrange_block(graph, inner), std::back_inserter(reads.back()));
        }
    }
    const std::vector<std::size_t> order = sorted_order(graph, block.nodes, reads);
    std::unordered_set<Slot> needed(block.outputs.begin(), block.outputs.end());
    std::vector<Node> kept;
    for (std::size_t place = order.size(); place-- > 0;) {
        Node& node = block.nodes[order[place]];
        std::ranges::replace_if(
            node.outputs, [&](Slot output) { return !needed.contains(output); }, absent);
        if (std::ranges::count(node.outputs, absent) == std::ssize(node.outputs)) {
            continue;
        }
        node.last_uses.clear();
        for (const Slot slot : reads[order[place]]) {
            if (slot != absent && needed.insert(slot).second && own.contains(slot)) {
                node.last_uses.push_back(slot);
            }
        }
        kept.push_back(std::move(node));
    }
    std::ranges::reverse(kept);
    block.nodes = std::move(kept);
    std::ranges::replace_if(
        block.inputs, [&](Slot input) { return !needed.contains(input); }, absent);
    std::erase_if(needed, [&](Slot slot) { return own.contains(slot); });
    return {needed.begin(), needed.end()};
}

}  // namespace

void arrange(Graph& graph) { arrange_block(graph, graph.main); }

}  // namespace fluxnn::detail::onnx_import
