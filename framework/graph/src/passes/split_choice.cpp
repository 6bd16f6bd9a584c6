// Splitting starts at products and large ops, and follows their results. Then each node gets the earliest region in
// which all that it waits for is done.
#include "passes/split_choice.hpp"

#include <fluxnn/internal/parallel.hpp>

#include <numeric>

namespace fluxnn::detail {
namespace {

bool is_large(const Node& node) { return work_of(node) >= 4 * work_of_a_barrier; }

class Chooser {
public:
    Chooser(const Graph& graph, int parts, bool forced)
        : graph_(graph),
          uses_(graph.uses()),
          parts_(parts),
          forced_(forced),
          nodes_(graph.nodes.size()),
          leaders_(graph.nodes.size()),
          buffers_(graph.buffers.size()) {
        std::iota(leaders_.begin(), leaders_.end(), 0);
    }

    std::vector<std::optional<SplitNode>> choose() {
        const auto count = static_cast<std::int32_t>(nodes_.size());
        for (std::int32_t i = 0; i < count; ++i) {
            consider(i);
        }
        // What only feeds split nodes, as a fill or a draw does, is best made where it is used.
        for (std::int32_t i = count - 1; i >= 0; --i) {
            const Node& node = graph_.nodes[i];
            if (!nodes_[i] && !node.outputs.empty() && !node.outputs[0].is_none() && node.call().flops() == 0 &&
                state_of(node.outputs[0]).divider >= 0) {
                if (const std::optional division = usable_division(node); division && !follows_whole(node, *division)) {
                    try_to_split(i, {*division, 0});
                }
            }
        }
        for (std::int32_t i = 0; i < count; ++i) {
            if (nodes_[i]) {
                nodes_[i]->samples = samples_of(i);
            }
        }
        return std::move(nodes_);
    }

private:
    struct BufferState {
        std::int32_t divider = -1;  ///< a split node that is aligned with it
        std::int32_t summer = -1;   ///< the split node that leaves it as partial sums
        bool made_whole = false;    ///< by a large op, which a formula can then follow
    };

    BufferState& state_of(const Tensor& x) { return buffers_[buffer_of(x)]; }

    void consider(std::int32_t place) {
        const Node& node = graph_.nodes[place];
        if (adds_partials(node)) {
            try_to_split(place, {{{no_axis, no_axis}, {no_axis}}, 0, true});
        } else if (const std::optional division = usable_division(node)) {
            bool follows = false;
            for_each_divided(node, &*division, [&](const Tensor& x, Index axis, bool /*written*/) {
                follows = follows || (state_of(x).divider >= 0 && is_aligned(graph_, x, axis));
            });
            if (follows || forced_ || node.call().flops() > 0 || (is_large(node) && !follows_whole(node, *division))) {
                try_to_split(place, {*division, 0});
            }
        }
        const std::optional<SplitNode>& split = nodes_[place];
        for_each_divided(node, split ? &split->division : nullptr, [&](const Tensor& y, Index axis, bool written) {
            if (written && axis == no_axis) {
                const bool sums = split && graph_.buffer(y).is_value &&
                                  combination_of(node, &y - node.outputs.data()) == Formula::ReductionKind::sum;
                state_of(y).summer = sums ? place : -1;
                state_of(y).made_whole = split || is_large(node);
            }
        });
    }

    bool adds_partials(const Node& node) {
        const auto is_partial = [&](const Tensor& x) {
            return state_of(x).summer >= 0 && graph_.is_inner_value(x) && uses_[buffer_of(x)].readers.size() == 1;
        };
        return node.op == Op(op::Binary{BinaryOp::add}) && graph_.buffer(node.outputs[0]).is_value &&
               std::ranges::all_of(node.inputs, is_partial);
    }

    bool follows_whole(const Node& node, const Division& division) {
        bool follows = false;
        for_each_divided(node, &division, [&](const Tensor& x, Index axis, bool written) {
            follows = follows || (!written && axis != no_axis && state_of(x).made_whole);
        });
        return follows;
    }

    /// The node's division, if each part then writes only its own memory, and does not move more than it saves.
    std::optional<Division> usable_division(const Node& node) const {
        const std::optional<Division> division = division_of(node);
        if (!division) {
            return std::nullopt;
        }
        bool can_write = true;
        Index divided = 0;
        Index weights = 0;
        Index partials = 0;
        for_each_divided(node, &*division, [&](const Tensor& x, Index axis, bool written) {
            const GraphBuffer& buffer = graph_.buffer(x);
            if (axis != no_axis) {
                divided += x.size();
                can_write = can_write && (!written || is_aligned(graph_, x, axis));
            } else if (written) {
                partials += is_one_of_many_terms(x) ? x.size() / 4 : x.size();
                can_write = can_write && (buffer.is_value || node.as<op::ScatterAdd>() != nullptr);
            } else if (is_any_of<op::Matmul, op::Convolve>(node.op)) {
                // Most weights have three readers. One with more, as in a loop, comes to a core once for them all.
                weights += 3 * x.size() / std::max<Index>(3, std::ssize(uses_[buffer_of(x)].readers));
            }
        });
        constexpr Index small = 8192;
        const bool pays =
            std::max(weights, partials) <= divided + small && (parts_ - 1) * partials <= 2 * (divided + small);
        return can_write && (pays || forced_) ? division : std::nullopt;
    }

    bool is_one_of_many_terms(const Tensor& x) const {
        const std::vector<std::int32_t>& readers = uses_[buffer_of(x)].readers;
        return readers.size() == 1 && graph_.nodes[readers[0]].op == Op(op::Binary{BinaryOp::add});
    }

    std::int32_t leader_of(std::int32_t node) {
        while (leaders_[node] != node) {
            node = leaders_[node] = leaders_[leaders_[node]];
        }
        return node;
    }

    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only split nodes have leaders
    Index samples_of(std::int32_t node) { return nodes_[leader_of(node)]->samples; }

    /// It has to cut its buffers where the split nodes before it do, which may leave too few samples.
    void try_to_split(std::int32_t place, SplitNode split) {
        const Node& node = graph_.nodes[place];
        std::vector<std::int32_t> others;
        for_each_divided(node, &split.division, [&](const Tensor& x, Index axis, bool written) {
            split.samples = std::gcd(split.samples, axis != no_axis ? x.shape()[axis] : 0);
            const std::int32_t other = split.adds_partials && !written ? state_of(x).summer
                                       : is_aligned(graph_, x, axis)   ? state_of(x).divider
                                                                       : -1;
            if (other >= 0) {
                others.push_back(other);
                split.samples = std::gcd(split.samples, samples_of(other));
            }
        });
        if (split.samples < 2 || !(forced_ || is_balanced(split.samples, parts_))) {
            return;
        }
        std::ranges::for_each(others, [&](std::int32_t other) { leaders_[leader_of(other)] = place; });
        for_each_divided(node, &split.division, [&](const Tensor& x, Index axis, bool /*written*/) {
            state_of(x).divider = is_aligned(graph_, x, axis) ? place : state_of(x).divider;
        });
        nodes_[place] = split;
    }

    const Graph& graph_;
    std::vector<Graph::Uses> uses_;
    int parts_;
    bool forced_;
    std::vector<std::optional<SplitNode>> nodes_;
    std::vector<std::int32_t> leaders_;  ///< a union-find of the nodes that must agree on their samples
    std::vector<BufferState> buffers_;
};

class Scheduler {
public:
    Scheduler(const Graph& graph, SplitChoice& choice)
        : graph_(graph), choice_(choice), families_(graph.buffers.size()), added_to_others_(graph.buffers.size()) {
        for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
            if (const std::optional<SplitNode>& split = choice.nodes[i]; split && split->adds_partials) {
                for_each_present(graph.nodes[i].inputs,
                                 [&](const Tensor& x) { added_to_others_[buffer_of(x)] = true; });
            }
        }
    }

    void add(std::int32_t place) {
        const Node& node = graph_.nodes[place];
        const std::optional<SplitNode>& split = choice_.nodes[place];
        std::vector<const Tensor*> partials;
        for_each_divided(node, split ? &split->division : nullptr, [&](const Tensor& x, Index axis, bool written) {
            const bool is_partial = split && axis == no_axis && written;
            if (is_partial && !added_to_others_[buffer_of(x)]) {
                partials.push_back(&x);
            } else if (const bool is_table = split && node.as<op::ScatterAdd>() &&
                                             split->division.outputs[0] == no_axis && &x == &node.inputs.back();
                       !is_table) {
                touch(x, written, split && (is_partial || split->adds_partials || is_aligned(graph_, x, axis)));
            }
        });
        if (node.call().can_fail()) {
            touches_.push_back({&effects_, true, split.has_value()});
        }
        const std::int32_t region = put({place}, split.has_value(), 0);
        for (const Tensor* y : partials) {
            touch(*y, true, false);
        }
        if (!partials.empty()) {
            const std::int32_t later =
                put({place, static_cast<std::int32_t>(partials[0] - node.outputs.data())}, false, region + 1);
            std::for_each(partials.begin() + 1, partials.end(), [&](const Tensor* y) {
                choice_.regions[later].push_back({place, static_cast<std::int32_t>(y - node.outputs.data())});
            });
        }
        // A large op that waits for the region's end would keep its inputs alive until then.
        if (!split && region > current_ && is_large(node)) {
            current_ += 2;
        }
    }

private:
    /// The latest regions in which some memory was touched, by each part in its own share and otherwise.
    struct Latest {
        std::int32_t own = 0;
        std::int32_t other = 0;
    };

    struct Family {
        Latest write;
        Latest read;
    };

    struct Touch {
        Family* family;
        bool writes;
        bool own;  ///< each part keeps to its share
    };

    /// What outlasts the graph is written in its order with the ops that can fail, so that an error finds it as it
    /// would after the ops one by one.
    void touch(const Tensor& x, bool written, bool own) {
        const GraphBuffer& buffer = graph_.buffer(x);
        touches_.push_back({&families_[buffer.family], written, own});
        if (written && buffer.role != Role::inner) {
            touches_.push_back({&effects_, false, own});
        }
    }

    /// Gives the task, which has the touches so far, a region.
    std::int32_t put(SplitChoice::Task task, bool is_split, std::int32_t earliest) {
        std::int32_t region = std::max(earliest, is_split ? current_ : current_ - 1);
        for (const auto& [family, writes, own] : touches_) {
            const auto wait_for = [&, own = own](const Latest& latest) {
                const auto after = [](std::int32_t other) { return other + other % 2; };
                region = std::max({region, own ? latest.own : after(latest.own), after(latest.other)});
            };
            wait_for(family->write);
            if (writes) {
                wait_for(family->read);
            }
        }
        region += (region % 2 == 1) == is_split ? 0 : 1;
        for (const auto& [family, writes, own] : std::exchange(touches_, {})) {
            Latest& latest = writes ? family->write : family->read;
            std::int32_t& noted = own ? latest.own : latest.other;
            noted = std::max(noted, region);
        }
        current_ = is_split ? region : current_;
        choice_.regions.resize(std::max<std::size_t>(choice_.regions.size(), region + 1));
        choice_.regions[region].push_back(task);
        return region;
    }

    const Graph& graph_;
    SplitChoice& choice_;
    std::vector<Family> families_;
    Family effects_;  ///< an op that can fail writes it
    std::vector<bool> added_to_others_;
    std::vector<Touch> touches_;
    std::int32_t current_ = 1;  ///< the region that split nodes now join
};

}  // namespace

bool is_aligned(const Graph& graph, const Tensor& x, Index axis) {
    const GraphBuffer& buffer = graph.buffer(x);
    return (buffer.role == Role::inner || buffer.role == Role::kept) && lies_in_shares(x, axis, buffer.bytes);
}

std::optional<SplitChoice> choose_split(const Graph& graph, bool forced) {
    Index work = 0;
    for (const Node& node : graph.nodes) {
        work += node.as<op::Update>() == nullptr ? work_of(node) : 0;
    }
    constexpr Index most_nodes = 1 << 17;  // over all parts
    const Index most_parts = std::min<Index>(thread_count(), most_nodes / (std::ssize(graph.nodes) + 1));
    const int parts =
        forced || most_parts < 2 ? static_cast<int>(most_parts) : workers_for(most_parts, work / most_parts);
    if (parts < 2) {
        return std::nullopt;
    }
    SplitChoice choice{parts, Chooser(graph, parts, forced).choose(), {}};
    Scheduler scheduler(graph, choice);
    constexpr Index work_of_a_kernel = 96;
    Index split_work = 0;
    Index overhead = 0;
    for (std::int32_t i = 0; i < std::ssize(graph.nodes); ++i) {
        scheduler.add(i);
        split_work += choice.nodes[i] ? work_of(graph.nodes[i]) : 0;
        overhead += choice.nodes[i] ? work_of_a_kernel : 0;
    }
    overhead += std::ssize(choice.regions) / 2 * work_of_a_barrier;
    const bool pays = 4 * split_work >= work && split_work >= parts * overhead;
    return pays || forced ? std::optional(std::move(choice)) : std::nullopt;
}

}  // namespace fluxnn::detail
