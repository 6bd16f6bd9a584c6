#include "loops.hpp"

#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/loop.hpp>
#include <fluxnn/internal/passes.hpp>

#include <map>

namespace fluxnn::detail {
namespace {

/// Follows each part of a concatenation back to the slices that its turn picks, and to the turn before.
class Roller {
public:
    Roller(Graph& graph, const Node& join)
        : graph_(graph),
          match_(graph),
          join_(join),
          is_signal_(signals_in(graph)),
          turns_of_(graph.buffers.size(), -1) {}

    /// The nodes that take the concatenation's place, or none unless every turn but the first does the same.
    std::vector<Node> roll() {
        const Index axis = join_.as<op::Concatenate>()->axis;
        for (const Tensor& part : join_.inputs) {
            if (part.shape()[axis] != 1 || !add_turn(part)) {
                return {};
            }
        }
        if (!name_states()) {
            return {};
        }
        const Tensor result = graph_.add_value(without_axis(join_.inputs[0].shape(), axis), join_.inputs[0].dtype());
        Graph body = body_of(1, result);
        for (std::size_t turn = 2; turn < turns_.size(); ++turn) {
            Graph other = body_of(turn, result);
            if (turn + 1 == turns_.size()) {
                other.outputs = body.outputs;  // nothing reads the last states
            }
            if (!do_the_same(body, other)) {
                return {};
            }
        }
        std::vector<Node> nodes;
        const auto add = [&](const Op& op, const Tensor& y, std::vector<Tensor> inputs) {
            nodes.push_back({join_.name, op, {y}, std::move(inputs), join_.phase, join_.ordinal});
            return y;
        };
        std::vector<Tensor> operands;
        std::vector<Tensor> outputs;
        for (const Tensor& state : states_) {
            operands.push_back(add(op::Fill{0}, graph_.add_value(state.shape(), state.dtype()), {}));
            outputs.push_back(graph_.add_value(state.shape(), state.dtype()));
        }
        for (const auto& [key, sequence] : sequences_) {
            const Ints order = with_axis(axes_except(sequence.whole.rank(), key.second), 0, key.second);
            operands.push_back(add(op::Permute{order}, stack_of(sequence.slice), {sequence.whole}));
        }
        outputs.push_back(stack_of(result));
        const op::Loop loop = make_loop(with_outer_constants(std::move(body)), with_outer_constants(body_of(0, result)),
                                        std::ssize(turns_), states_.size(), operands);
        nodes.push_back({join_.name, loop, outputs, operands, join_.phase, join_.ordinal});
        const Ints order = with_axis(axes_from(1, outputs.back().rank()), axis, 0);
        add(op::Permute{order}, join_.outputs[0], {outputs.back()});
        return nodes;
    }

private:
    struct Turn {
        std::vector<const Node*> nodes;
        std::vector<Tensor> recalled{};  ///< each operand that the turn before made
    };

    struct Sequence {
        Tensor whole;
        Tensor slice;  ///< what a body reads
    };

    bool picks(const Node& node, std::size_t turn) const {
        const auto* slice = node.as<op::Slice>();
        return slice != nullptr && std::cmp_equal(slice->first, turn) && node.outputs[0].shape()[slice->axis] == 1 &&
               node.inputs[0].shape()[slice->axis] == std::ssize(join_.inputs);
    }

    bool is_recalled(const Tensor& x, std::size_t turn) const {
        return !x.is_none() && turns_of_[buffer_of(x)] >= 0 && std::cmp_less(turns_of_[buffer_of(x)], turn);
    }

    /// Whatever does not depend on the signal goes into every turn that uses it.
    bool add_turn(const Tensor& result) {
        const std::size_t number = turns_.size();
        std::set<const Node*> nodes;
        for (std::vector wanted{result}; !wanted.empty();) {
            const Tensor x = wanted.back();
            wanted.pop_back();
            const Node* node = match_.writer(x);
            if (node == nullptr && !x.is_none() && is_signal_[buffer_of(x)]) {
                return false;
            }
            if (node != nullptr && !is_recalled(x, number) && nodes.insert(node).second && !picks(*node, number)) {
                wanted.insert(wanted.end(), node->inputs.begin(), node->inputs.end());
            }
        }
        Turn& turn = turns_.emplace_back(Turn{{nodes.begin(), nodes.end()}});
        for (const Node* node : turn.nodes) {
            if (const Tensor& whole = node->call().inputs[0]; picks(*node, number)) {
                const Index axis = node->as<op::Slice>()->axis;
                if (Sequence& own = sequences_[{buffer_of(whole), axis}]; own.whole.is_none()) {
                    own = {whole, graph_.add_value(without_axis(whole.shape(), axis), whole.dtype(), Role::outside)};
                }
            } else {
                std::ranges::copy_if(node->inputs, std::back_inserter(turn.recalled),
                                     [&](const Tensor& x) { return is_recalled(x, number); });
            }
            for_each_present(node->outputs, [&](const Tensor& y) {
                turns_of_[buffer_of(y)] = is_signal_[buffer_of(y)] ? static_cast<Index>(number) : -1;
            });
        }
        const auto is_older = [&](const Tensor& x) { return is_recalled(x, number - 1); };
        return std::cmp_equal(turns_of_[buffer_of(result)], number) && std::ranges::none_of(turn.recalled, is_older);
    }

    /// Two operands share a state if they are one value in every turn. In the first, one value may start several.
    bool name_states() {
        const std::span later = std::span(turns_).subspan(1);
        const std::vector<Tensor>& model = later.front().recalled;
        if (!std::ranges::all_of(
                later, [&](const Turn& turn) { return std::ranges::equal(turn.recalled, model, are_alike); })) {
            return false;
        }
        for (std::size_t use = 0; use < model.size(); ++use) {
            const auto known = std::ranges::find_if(first_uses_, [&](std::size_t earlier) {
                return std::ranges::all_of(
                    later, [&](const Turn& turn) { return is_same_view(turn.recalled[earlier], turn.recalled[use]); });
            });
            state_of_use_.push_back(known - first_uses_.begin());
            if (known == first_uses_.end()) {
                first_uses_.push_back(use);
                states_.push_back(graph_.add_value(model[use].shape(), model[use].dtype(), Role::outside));
            }
        }
        return true;
    }

    Graph body_of(std::size_t turn, const Tensor& result) const {
        std::vector<Node> nodes;
        std::size_t use = 0;
        for (const Node* original : turns_[turn].nodes) {
            Node& node = nodes.emplace_back(*original);
            if (picks(node, turn)) {
                node.inputs = {sequences_.at({buffer_of(node.inputs[0]), node.as<op::Slice>()->axis}).slice};
                node.op = op::Reshape{};
                continue;
            }
            for (Tensor& x : node.inputs) {
                x = is_recalled(x, turn) ? states_[state_of_use_[use++]] : x;
            }
        }
        nodes.push_back({join_.name, op::Reshape{}, {result}, {join_.inputs[turn]}});
        std::vector<Tensor> inputs = turn > 0 ? states_ : std::vector<Tensor>();
        std::ranges::transform(sequences_, std::back_inserter(inputs),
                               [](const auto& entry) { return entry.second.slice; });
        std::vector<Tensor> outputs;
        for (std::size_t i = 0; turn + 1 < turns_.size() && i < states_.size(); ++i) {
            outputs.push_back(turns_[turn + 1].recalled[first_uses_[i]]);
        }
        outputs.push_back(result);
        return graph_.part(std::move(nodes), inputs, outputs);
    }

    /// A loop's operands are those of the graph around it.
    Graph with_outer_constants(Graph body) const {
        body.for_each_operand([&](const Tensor& x) {
            body.buffer(x).source = moved_to(x, graph_.buffers[body.buffer(x).binding].storage);
        });
        return body;
    }

    Tensor stack_of(const Tensor& x) {
        return graph_.add_value(with_axis(x.shape(), 0, std::ssize(turns_)), x.dtype());
    }

    Graph& graph_;
    Matcher match_;
    const Node& join_;
    std::vector<bool> is_signal_;
    std::vector<Index> turns_of_;  ///< for each buffer, the turn that makes it, or -1
    std::vector<Turn> turns_;
    std::map<std::pair<std::int32_t, Index>, Sequence> sequences_;  ///< by buffer and axis
    std::vector<Tensor> states_;
    std::vector<std::size_t> first_uses_;  ///< of each state, among a turn's recalled operands
    std::vector<std::size_t> state_of_use_;
};

}  // namespace

std::vector<bool> signals_in(const Graph& graph) {
    std::vector<bool> marked = graph.input_buffers();
    mark_dependants(graph, marked);
    return marked;
}

std::set<Index> fixed_loop_counts(std::span<const Graph> graphs) {
    std::set<Index> fixed;
    for (const Graph& graph : graphs) {
        std::set<Index> counts;
        for (const Node& node : graph.nodes) {
            const auto* loop = node.as<op::Loop>();
            const Index count = loop != nullptr              ? loop->count
                                : node.as<op::Concatenate>() ? std::ssize(node.inputs)
                                                             : 0;
            if (&graph == graphs.data() || fixed.contains(count)) {
                counts.insert(count);
            }
        }
        fixed = std::move(counts);
    }
    return fixed;
}

void roll_up_loops(Graph& graph, const std::set<Index>& fixed) {
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
        const Node& node = graph.nodes[i];
        if (node.as<op::Concatenate>() && node.inputs.size() > 3 && !fixed.contains(std::ssize(node.inputs))) {
            if (const std::vector<Node> loop = Roller(graph, node).roll(); !loop.empty()) {
                graph.nodes.insert(graph.nodes.erase(graph.nodes.begin() + static_cast<Index>(i)), loop.begin(),
                                   loop.end());
            }
        }
    }
}

}  // namespace fluxnn::detail
