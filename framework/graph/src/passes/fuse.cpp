// Kernel fusion: each group of nodes becomes one formula, which stores only what somebody will read.
//
//     a = x * w; b = exp(a); y = sum(b)    becomes    y = sum(exp(x * w)), in one pass over x and w
#include <fluxnn/internal/passes.hpp>

#include <ranges>

#include "passes/groups.hpp"

namespace fluxnn::detail {
namespace {

using Term = Formula::Term;

/// Strings the members' formulas together: one reads another's result as a term, and not from memory.
class Splicer {
public:
    void add(const FusedFormula& fused, bool stores) {
        std::vector<std::uint8_t> renamed;
        for (Term term : fused.formula.terms()) {
            for (int i = 0; i < term.arity(); ++i) {
                term.terms[i] = renamed[term.terms[i]];
            }
            renamed.push_back(term.arity() == 0 ? read(fused.inputs()[term.code]) : whole_.add(term).term);
        }
        for (std::size_t i = 0; i < fused.outputs().size(); ++i) {
            const Formula::Result& result = fused.formula.results()[i];
            const Access access = Access::of(fused.outputs()[i]);
            std::erase_if(known_, [&](const Known& known) { return known.access.matches(access); });
            known_.push_back(
                {access, renamed[result.term], stores ? &fused.outputs()[i] : nullptr, result.reduction_kind});
        }
    }

    /// The terms that the wanted results need, each just before its first use.
    template <class Wanted>
    std::optional<FusedFormula> finish(const Group& group, const Wanted& is_wanted) const {
        FusedFormula fused{{}, group.dtype, group.count, {}};
        std::vector<int> renamed(whole_.terms().size(), -1);
        std::vector<StridedOperand> outputs;
        for (const Known& known : known_) {
            // A kernel finds a mean and its variance together.
            if (known.output != nullptr &&
                (is_wanted(known.output->tensor) || known.reduction_kind >= ReductionKind::mean)) {
                fused.formula.result({nullptr, copy(known.term, fused, renamed)}, known.reduction_kind);
                outputs.push_back(*known.output);
            }
        }
        fused.operands.insert(fused.operands.end(), outputs.begin(), outputs.end());
        return outputs.empty() ? std::nullopt : std::optional(std::move(fused));
    }

private:
    using ReductionKind = Formula::ReductionKind;

    struct Known {
        Access access;
        std::uint8_t term;
        const StridedOperand* output;  ///< null for a load, and for a value that another group stores
        ReductionKind reduction_kind;
    };

    std::uint8_t read(const StridedOperand& input) {
        const Access access = Access::of(input);
        const auto found =
            std::ranges::find_if(known_, [&](const Known& known) { return known.access.matches(access); });
        if (found != known_.end()) {
            return found->term;
        }
        loads_.push_back(&input);
        return known_.emplace_back(Known{access, whole_.input().term, nullptr, ReductionKind::none}).term;
    }

    std::uint8_t copy(std::uint8_t place, FusedFormula& fused, std::vector<int>& renamed) const {
        if (renamed[place] < 0) {
            Term term = whole_.terms()[place];
            for (int i = 0; i < term.arity(); ++i) {
                term.terms[i] = copy(term.terms[i], fused, renamed);
            }
            if (term.arity() == 0) {
                fused.operands.push_back(*loads_[term.code]);
            }
            renamed[place] = (term.arity() == 0 ? fused.formula.input() : fused.formula.add(term)).term;
        }
        return static_cast<std::uint8_t>(renamed[place]);
    }

    Formula whole_;
    std::vector<const StridedOperand*> loads_;
    std::vector<Known> known_;
};

FusedOps stage_of(const Group& group, const Graph& graph, const NodeFormulas& formulas, const std::vector<bool>& read) {
    const Node& first = graph.nodes[group.head >= 0 ? group.head : group.members.front()];
    FusedOps stage{{}, {}, {}, first.call().result().shape(), first.phase, first.placement};
    if (group.head >= 0) {
        stage.head = first;
        stage.names.push_back(first.name);
    }
    std::vector<std::int32_t> nodes;
    std::ranges::merge(group.repeated, group.members, std::back_inserter(nodes));
    Splicer splicer;
    for (const std::int32_t node : nodes) {
        splicer.add(*formulas[node], std::ranges::binary_search(group.members, node));
        stage.names.push_back(graph.nodes[node].name);
    }
    stage.fused = splicer.finish(
        group, [&](const Tensor& y) { return read[buffer_of(y)] || graph.buffer(y).role != Role::inner; });
    return stage;
}

}  // namespace

std::vector<FusedOps> stage_for_each_op(const Graph& graph) {
    std::vector<FusedOps> stages;
    stages.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) {
        stages.push_back({node, {}, {node.name}, node.call().result().shape(), node.phase, node.placement});
    }
    return stages;
}

std::vector<FusedOps> fuse(const Graph& graph) {
    NodeFormulas formulas;
    formulas.reserve(graph.nodes.size());
    for (const Node& node : graph.nodes) {
        formulas.push_back(as_fused_formula(node.call()));
    }
    std::vector<Group> groups = find_groups(graph, formulas);
    recompute_cheap_values(graph, formulas, groups);

    std::vector<FusedOps> stages;
    stages.reserve(groups.size());
    std::vector<bool> read_later(graph.buffers.size());
    for (const Group& group : std::views::reverse(groups)) {
        FusedOps stage = stage_of(group, graph, formulas, read_later);
        for_each_operand(stage, [&](const Tensor& x, bool written) {
            read_later[buffer_of(x)] = read_later[buffer_of(x)] || !written;
        });
        if (stage.head || stage.fused) {
            stages.push_back(std::move(stage));
        }
    }
    std::ranges::reverse(stages);
    return stages;
}

}  // namespace fluxnn::detail
