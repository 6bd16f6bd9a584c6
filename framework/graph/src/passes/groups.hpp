// Which nodes of a graph share a kernel.
#pragma once

#include <fluxnn/internal/passes.hpp>

namespace fluxnn::detail {

/// The elements of one buffer that an op touches, in the order of its fused formula.
struct Access {
    std::int32_t buffer;
    Index offset = 0;
    DType dtype{};
    Strides strides{};  ///< of rank 0 if they do not go with the fused formula's elements one for one

    static Access of(const StridedOperand& operand) {
        const Tensor& x = operand.tensor;
        return {buffer_of(x), x.data().offset, x.dtype(), operand.reduced.length > 0 ? Strides() : operand.strides};
    }
    /// Whether each element of a fused formula meets the same place in both.
    bool matches(const Access& other) const {
        return buffer == other.buffer && offset == other.offset && dtype == other.dtype && strides.rank > 0 &&
               strides == other.strides;
    }
};

struct Group {
    std::int32_t head = -1;                ///< the node that is no fused formula, if there is one
    std::vector<std::int32_t> members{};   ///< the nodes that are fused formulas, in order
    std::vector<std::int32_t> repeated{};  ///< other groups' members that it computes again, and does not store
    Index count = 0;                       ///< of its fused formula's elements
    DType dtype = DType::boolean;
    std::vector<Access> loads{};   ///< what its fused formula reads and does not compute
    std::vector<Access> values{};  ///< what its fused formula computes
    int terms = 0;                 ///< in its formula, the loads aside

    /// A group runs where its last node stood.
    std::int32_t position() const { return members.empty() ? head : members.back(); }
    bool fits_a_kernel(Device device) const;
};

/// For each node, its fused formula if it has one.
using NodeFormulas = std::vector<std::optional<FusedFormula>>;

inline int computed_terms(const FusedFormula& fused) {
    return static_cast<int>(fused.formula.terms().size()) - fused.formula.inputs();
}

inline bool has_match(const std::vector<Access>& accesses, const Access& access) {
    return std::ranges::any_of(accesses, [&](const Access& other) { return other.matches(access); });
}

/// Every node in one group, and the groups in an order in which they can run.
std::vector<Group> find_groups(const Graph& graph, const NodeFormulas& formulas);

/// Lets each group compute again those of its loads that follow cheaply from the others.
void recompute_cheap_values(const Graph& graph, const NodeFormulas& formulas, std::vector<Group>& groups);

}  // namespace fluxnn::detail
