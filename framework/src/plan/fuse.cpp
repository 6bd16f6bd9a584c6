// From each group of nodes to one formula, which stores only what somebody will read.
#include <ranges>

#include "plan/groups.hpp"
#include "plan/rewrites.hpp"

namespace fluxnn::detail {
namespace {

using Term = Formula::Term;

/// Strings the members' formulas together: one reads another's result as a term, and not from memory.
class Splicer {
public:
    void add(const ElementChain& chain, bool stores) {
        std::vector<std::uint8_t> renamed;
        for (Term term : chain.formula.terms()) {
            for (int i = 0; i < term.arity(); ++i) {
                term.terms[i] = renamed[term.terms[i]];
            }
            renamed.push_back(term.arity() == 0 ? read(chain.inputs()[term.code]) : whole_.add(term).term);
        }
        for (std::size_t i = 0; i < chain.outputs().size(); ++i) {
            const Formula::Result& result = chain.formula.results()[i];
            const Access access = Access::of(chain.outputs()[i]);
            std::erase_if(known_, [&](const Known& known) { return known.access.matches(access); });
            known_.push_back({access, renamed[result.term], stores ? &chain.outputs()[i] : nullptr, result.closing});
        }
    }

    /// The terms that the wanted results need, each just before its first use.
    template <class Wanted>
    std::optional<ElementChain> finish(const Group& group, const Wanted& is_wanted) const {
        ElementChain chain{{}, group.dtype, group.count, {}};
        std::vector<int> renamed(whole_.terms().size(), -1);
        std::vector<Strand> outputs;
        for (const Known& known : known_) {
            // A kernel finds a mean and its variance together.
            if (known.output != nullptr && (is_wanted(known.output->tensor) || known.closing >= Closing::mean)) {
                chain.formula.result({nullptr, copy(known.term, chain, renamed)}, known.closing);
                outputs.push_back(*known.output);
            }
        }
        chain.strands.insert(chain.strands.end(), outputs.begin(), outputs.end());
        return outputs.empty() ? std::nullopt : std::optional(std::move(chain));
    }

private:
    using Closing = Formula::Closing;

    struct Known {
        Access access;
        std::uint8_t term;
        const Strand* output;  ///< null for a load, and for a value that another group stores
        Closing closing;
    };

    std::uint8_t read(const Strand& input) {
        const Access access = Access::of(input);
        const auto found =
            std::ranges::find_if(known_, [&](const Known& known) { return known.access.matches(access); });
        if (found != known_.end()) {
            return found->term;
        }
        loads_.push_back(&input);
        return known_.emplace_back(Known{access, whole_.input().term, nullptr, Closing::each}).term;
    }

    std::uint8_t copy(std::uint8_t place, ElementChain& chain, std::vector<int>& renamed) const {
        if (renamed[place] < 0) {
            Term term = whole_.terms()[place];
            for (int i = 0; i < term.arity(); ++i) {
                term.terms[i] = copy(term.terms[i], chain, renamed);
            }
            if (term.arity() == 0) {
                chain.strands.push_back(*loads_[term.code]);
            }
            renamed[place] = (term.arity() == 0 ? chain.formula.input() : chain.formula.add(term)).term;
        }
        return static_cast<std::uint8_t>(renamed[place]);
    }

    Formula whole_;
    std::vector<const Strand*> loads_;
    std::vector<Known> known_;
};

FusedOps stage_of(const Node& node) { return {node, {}, {node.name}, node.call().result().shape(), node.phase}; }

FusedOps stage_of(const Group& group, const Program& program, const NodeChains& chains, const std::vector<bool>& read) {
    const Node& first = program.nodes[group.head >= 0 ? group.head : group.members.front()];
    FusedOps stage =
        group.head >= 0 ? stage_of(first) : FusedOps{{}, {}, {}, first.call().result().shape(), first.phase};
    std::vector<std::int32_t> nodes;
    std::ranges::merge(group.repeated, group.members, std::back_inserter(nodes));
    Splicer splicer;
    for (const std::int32_t node : nodes) {
        splicer.add(*chains[node], std::ranges::binary_search(group.members, node));
        stage.names.push_back(program.nodes[node].name);
    }
    stage.chain = splicer.finish(
        group, [&](const Tensor& y) { return read[buffer_of(y)] || program.buffer(y).role != Role::inner; });
    return stage;
}

}  // namespace

std::vector<FusedOps> fuse(const Program& program) {
    NodeChains chains;
    chains.reserve(program.nodes.size());
    for (const Node& node : program.nodes) {
        chains.push_back(as_chain(node.call()));
    }
    std::vector<Group> groups = find_groups(program, chains);
    repeat_cheap_values(program, chains, groups);

    std::vector<FusedOps> stages;
    stages.reserve(groups.size());
    std::vector<bool> read_later(program.buffers.size());
    const auto note_read = [&](const Tensor& x) { read_later[buffer_of(x)] = true; };
    for (const Group& group : std::views::reverse(groups)) {
        FusedOps stage = stage_of(group, program, chains, read_later);
        for (const Strand& input : stage.chain ? stage.chain->inputs() : std::span<const Strand>()) {
            note_read(input.tensor);
        }
        if (stage.head) {
            for_each_present(stage.head->inputs, note_read);
        }
        if (stage.head || stage.chain) {
            stages.push_back(std::move(stage));
        }
    }
    std::ranges::reverse(stages);
    return stages;
}

std::vector<FusedOps> unfused(const Program& program) {
    std::vector<FusedOps> stages;
    stages.reserve(program.nodes.size());
    for (const Node& node : program.nodes) {
        stages.push_back(stage_of(node));
    }
    return stages;
}

}  // namespace fluxnn::detail
