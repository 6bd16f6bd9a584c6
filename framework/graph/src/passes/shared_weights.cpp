// The rewrites for a weight that many products share, as in a loop written by hand.
#include <fluxnn/internal/passes.hpp>

namespace fluxnn::detail {
namespace {

constexpr std::size_t least_sharers = 4;

/// The product that gives all of `x`, which has no other reader, if stacking its factors costs less than adding it.
const Node* shallow_product(const Graph& graph, const Matcher& match, const Tensor& x, const Node& sum) {
    const Node* node = match.made_by(op::Matmul{}, x);
    if (node == nullptr || !match.is_read_once(x) || node->inputs.size() != 2 || x.rank() != 2 ||
        node->placement.part != sum.placement.part || !lie_alike(x, sum.outputs[0]) ||
        !graph.buffer(sum.outputs[0]).is_value) {
        return nullptr;
    }
    constexpr Index cost_of_a_kernel = 2048;
    return node->inputs[0].size() + node->inputs[1].size() <= x.size() + cost_of_a_kernel ? node : nullptr;
}

/// Products whose sum is taken one addition at a time.
struct SummedProducts {
    std::vector<const Node*> products;
    std::vector<Node*> additions;
    Tensor start{};  ///< what the first addition adds to, unless that is one of the products
    Index depth = 0;
};

/// Each product becomes a copy of its factors into two stacks, and the last addition the product of those.
void join(Graph& graph, const SummedProducts& chain, std::vector<std::pair<std::size_t, Node>>& added,
          std::vector<bool>& gone) {
    Node& last = *chain.additions.back();
    const Tensor total = last.outputs[0];
    const std::array stacks{graph.add_value({chain.depth, total.shape()[0]}, total.dtype()),
                            graph.add_value({chain.depth, total.shape()[1]}, total.dtype())};
    const auto place_of = [&](const Node* node) { return static_cast<std::size_t>(node - graph.nodes.data()); };
    Index first = 0;
    for (const Node* product : chain.products) {
        const std::array factors{transposed_view(product->inputs[0]), product->inputs[1]};
        const Index depth = factors[1].shape()[0];
        for (std::size_t i = 0; i < stacks.size(); ++i) {
            graph.buffer(stacks[i]).is_value = false;
            added.emplace_back(place_of(product), Node{"stack",
                                                       op::Copy{},
                                                       {sliced_view(stacks[i], 0, first, depth)},
                                                       {factors[i]},
                                                       product->phase,
                                                       -1,
                                                       product->placement});
        }
        first += depth;
        gone[place_of(product)] = true;
    }
    std::ranges::for_each(chain.additions, [&](const Node* node) { gone[place_of(node)] = node != &last; });
    Node product{"matmul",   op::Matmul{}, {total},       {transposed_view(stacks[0]), stacks[1]},
                 last.phase, -1,           last.placement};
    if (chain.start.is_none()) {
        last = std::move(product);
    } else {
        product.outputs[0] = graph.add_value(total.shape(), total.dtype());
        last.inputs = {chain.start, product.outputs[0]};
        added.emplace_back(place_of(&last), std::move(product));
    }
}

}  // namespace

Node read_transposed(Graph& graph, Node& product) {
    Tensor& weight = product.inputs[op::Matmul::b];
    const Tensor turned = transposed_view(weight);
    weight = graph.add_value(turned.shape(), turned.dtype());
    std::get<op::Matmul>(product.op).b_is_weight = false;
    return {"transpose", op::Copy{}, {weight}, {turned}, product.phase};
}

void transpose_shared_weights(Graph& graph) {
    const Matcher match(graph);
    std::vector<std::int32_t> first_writes(graph.buffers.size(), std::numeric_limits<std::int32_t>::max());
    for (auto i = static_cast<std::int32_t>(graph.nodes.size()); i-- > 0;) {
        for_each_present(graph.nodes[i].outputs, [&](const Tensor& y) { first_writes[graph.buffer(y).family] = i; });
    }
    const auto weight_of = [](const Node& node) {
        const auto* how = node.as<op::Matmul>();
        return how != nullptr && how->b_is_weight ? node.inputs[op::Matmul::b] : Tensor();
    };
    std::vector<std::pair<std::size_t, Node>> copies;
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
        const Tensor weight = weight_of(graph.nodes[i]);
        // A frozen plan's kernels share one packed copy as it is, and a single row needs no transposing.
        if (weight.is_none() || weight.data().storage->constants != nullptr || weight.shape()[0] == 1) {
            continue;
        }
        std::vector<std::int32_t> sharers = match.uses(weight).readers;
        std::erase_if(sharers, [&](std::int32_t other) {
            const bool is_unchanged =
                graph.buffer(weight).is_value || other < first_writes[graph.buffer(weight).family];
            return !is_unchanged || !is_same_view(weight_of(graph.nodes[other]), weight);
        });
        if (sharers.size() >= least_sharers) {
            const Tensor turned = copies.emplace_back(i, read_transposed(graph, graph.nodes[i])).second.outputs[0];
            for (const std::int32_t other : sharers) {
                graph.nodes[other].inputs[op::Matmul::b] = turned;
                std::get<op::Matmul>(graph.nodes[other].op).b_is_weight = false;
            }
        }
    }
    insert_nodes(graph.nodes, std::move(copies));
}

/// a1' b1 + a2' b2 + ... becomes [a1; a2; ...]' [b1; b2; ...].
void join_summed_products(Graph& graph) {
    constexpr Index most_depth = 4096;  // which keeps the stacks in cache, and the sums accurate
    const Matcher match(graph);
    std::vector<SummedProducts> chains;
    std::vector<std::int32_t> chain_of(graph.buffers.size(), -1);  // whose sum so far a buffer holds
    for (Node& node : graph.nodes) {
        const Node* product =
            node.op == Op(op::Binary{BinaryOp::add}) ? shallow_product(graph, match, node.inputs[1], node) : nullptr;
        if (product == nullptr || !graph.buffer(node.inputs[0]).is_value) {
            continue;
        }
        const Tensor& before = node.inputs[0];
        std::int32_t chain = match.is_read_once(before) ? chain_of[buffer_of(before)] : -1;
        if (chain < 0 || chains[chain].depth + product->inputs[1].shape()[0] > most_depth ||
            !is_same_view(before, chains[chain].additions.back()->outputs[0]) ||
            chains[chain].additions.back()->placement.part != node.placement.part) {
            chain = static_cast<std::int32_t>(chains.size());
            const Node* first = shallow_product(graph, match, before, node);
            chains.push_back(first != nullptr ? SummedProducts{{first}, {}, {}, first->inputs[1].shape()[0]}
                                              : SummedProducts{{}, {}, before});
        }
        chains[chain].products.push_back(product);
        chains[chain].additions.push_back(&node);
        chains[chain].depth += product->inputs[1].shape()[0];
        chain_of[buffer_of(node.outputs[0])] = chain;
    }
    std::vector<std::pair<std::size_t, Node>> added;
    std::vector<bool> gone(graph.nodes.size());
    for (const SummedProducts& chain : chains) {
        if (chain.products.size() >= least_sharers) {
            join(graph, chain, added, gone);
        }
    }
    for (std::size_t i = 0; i < gone.size(); ++i) {
        graph.nodes[i].name = gone[i] ? nullptr : graph.nodes[i].name;
    }
    insert_nodes(graph.nodes, std::move(added));
    std::erase_if(graph.nodes, [](const Node& node) { return node.name == nullptr; });
}

}  // namespace fluxnn::detail
