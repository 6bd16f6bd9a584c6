// Which ops of a program share a kernel.
#pragma once

#include "plan/program.hpp"

namespace fluxnn::detail {

/// The elements of one buffer that an op touches, in the order of its chain.
struct Access {
    std::int32_t buffer;
    Index offset = 0;
    DType dtype{};
    Walk walk{};  ///< of rank 0 if they do not go with the chain's elements one for one

    static Access of(const Strand& strand) {
        const Tensor& x = strand.tensor;
        return {buffer_of(x), x.data().offset, x.dtype(), strand.reduced.length > 0 ? Walk() : strand.walk};
    }
    /// Whether each element of a chain meets the same place in both.
    bool matches(const Access& other) const {
        return buffer == other.buffer && offset == other.offset && dtype == other.dtype && walk.rank > 0 &&
               walk == other.walk;
    }
};

struct Group {
    std::int32_t head = -1;                ///< the node that is no chain, if there is one
    std::vector<std::int32_t> members{};   ///< the nodes that are chains, in order
    std::vector<std::int32_t> repeated{};  ///< other groups' members that it computes again, and does not store
    Index count = 0;                       ///< of its chain's elements
    DType dtype = DType::boolean;
    std::vector<Access> loads{};   ///< what its chain reads and does not compute
    std::vector<Access> values{};  ///< what its chain computes
    int terms = 0;                 ///< in its formula, the loads aside

    /// A group runs where its last node stood.
    std::int32_t position() const { return members.empty() ? head : members.back(); }
    bool fits_a_kernel(Device device) const;
};

/// For each node, its chain if it has one.
using NodeChains = std::vector<std::optional<ElementChain>>;

inline int computed_terms(const ElementChain& chain) {
    return static_cast<int>(chain.formula.terms().size()) - chain.formula.inputs();
}

inline bool has_match(const std::vector<Access>& accesses, const Access& access) {
    return std::ranges::any_of(accesses, [&](const Access& other) { return other.matches(access); });
}

/// Every node in one group, and the groups in an order in which they can run.
std::vector<Group> find_groups(const Program& program, const NodeChains& chains);

/// Lets each group compute again those of its loads that follow cheaply from the others.
void repeat_cheap_values(const Program& program, const NodeChains& chains, std::vector<Group>& groups);

}  // namespace fluxnn::detail
