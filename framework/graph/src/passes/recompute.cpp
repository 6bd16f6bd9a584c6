// Rematerialisation, as of s in y = x * s with s = sigmoid(x).
//
// A backward fused formula wants many of the forward fused formula's values. Computing them again from those that it
// loads anyway is cheaper than a pass over memory for each, and the forward fused formula need not store them.
#include "passes/groups.hpp"

namespace fluxnn::detail {
namespace {

class Repeater {
public:
    Repeater(const Graph& graph, const NodeFormulas& formulas)
        : graph_(graph), formulas_(formulas), uses_(graph.uses()), first_writes_(graph.buffers.size(), never) {
        for (std::size_t buffer = 0; buffer < uses_.size(); ++buffer) {
            if (!uses_[buffer].writers.empty()) {
                std::int32_t& first = first_writes_[graph.buffers[buffer].family];
                first = std::min(first, uses_[buffer].writers.front());
            }
        }
    }

    void improve(Group& group) const {
        // Earliest first, since each may serve to compute the later ones.
        std::vector<Access> loads = group.loads;
        std::ranges::sort(loads, {}, [&](const Access& load) { return maker_of(load); });
        for (const Access& load : loads) {
            if (int budget = budget_for(load, group.count); budget > 0) {
                Group tried = group;
                std::erase_if(tried.loads, [&](const Access& other) { return other.matches(load); });
                if (compute(tried, load, budget) && tried.fits_a_kernel(graph_.device)) {
                    group = std::move(tried);
                }
            }
        }
        std::ranges::sort(group.repeated);
    }

private:
    static constexpr std::int32_t never = std::numeric_limits<std::int32_t>::max();

    /// The fused formula whose only result is this very access, or -1.
    std::int32_t maker_of(const Access& access) const {
        if (!graph_.buffers[access.buffer].is_value || uses_[access.buffer].writers.empty()) {
            return -1;
        }
        const std::int32_t node = uses_[access.buffer].writers.front();
        const std::optional<FusedFormula>& fused = formulas_[node];
        return fused && fused->outputs().size() == 1 && Access::of(fused->outputs()[0]).matches(access) ? node : -1;
    }

    /// What the load is worth, in simple operations for each element.
    int budget_for(const Access& load, Index count) const {
        constexpr Index elements_in_cache = 1 << 17;
        if (count < max_span || maker_of(load) < 0) {
            return 0;
        }
        const auto is_formula = [&](std::int32_t node) { return formulas_[node].has_value(); };
        const bool saves_the_store = graph_.buffers[load.buffer].role == Role::inner &&
                                     std::ranges::all_of(uses_[load.buffer].readers, is_formula);
        return count > elements_in_cache ? (saves_the_store ? 30 : 6) : (saves_the_store ? 4 : 0);
    }

    /// Whether the group will find in it what any earlier node did.
    bool stays_unchanged(const Access& access, const Group& group) const {
        const GraphBuffer& buffer = graph_.buffers[access.buffer];
        return buffer.is_value || first_writes_[buffer.family] > group.position();
    }

    bool compute(Group& group, const Access& value, int& budget) const {
        const std::int32_t node = maker_of(value);
        if (node < 0 || (formulas_[node]->dtype != group.dtype && formulas_[node]->dtype != DType::boolean)) {
            return false;
        }
        const FusedFormula& fused = *formulas_[node];
        budget -= computed_terms(fused) == 0 ? 1 : 0;
        for (const Formula::Term& term : fused.formula.terms()) {
            budget -= term.arity() > 0 ? cost_of(term) : 0;
        }
        for (const StridedOperand& input : fused.inputs()) {
            const Access access = Access::of(input);
            if (budget < 0 || !stays_unchanged(access, group)) {
                return false;
            }
            if (has_match(group.loads, access) || has_match(group.values, access)) {
                continue;
            }
            if (8 * access.strides.distinct_places() <= group.count || access.strides.distinct_places() == 1) {
                group.loads.push_back(access);
            } else if (!compute(group, access, budget)) {
                return false;
            }
        }
        group.repeated.push_back(node);
        group.values.push_back(value);
        group.terms += computed_terms(fused);
        return true;
    }

    const Graph& graph_;
    const NodeFormulas& formulas_;
    std::vector<Graph::Uses> uses_;
    std::vector<std::int32_t> first_writes_;  ///< to each family
};

}  // namespace

void recompute_cheap_values(const Graph& graph, const NodeFormulas& formulas, std::vector<Group>& groups) {
    const Repeater repeater(graph, formulas);
    for (Group& group : groups) {
        repeater.improve(group);
    }
}

}  // namespace fluxnn::detail
