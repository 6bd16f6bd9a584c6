// Chooses the nodes to fuse, in one pass over them. A group is open until some other node reads what it writes, or
// writes what it touches. So an open group can wait for a later node, and that node joins every open group which it
// meets element for element.
#include "passes/groups.hpp"

namespace fluxnn::detail {
namespace {

/// These kernels write their result a part at a time, while a fused formula follows through the cache.
bool can_lead(const Node& node) {
    return is_any_of<op::Random, op::Matmul, op::Convolve, op::Pool, op::PoolGradient, op::WeightProduct>(node.op);
}

struct Touch {
    Access access;
    std::int32_t family;
    bool writes;
};

struct GrowingGroup : Group {
    std::vector<Touch> touches{};
    std::vector<Reduced> reductions{};
    std::int32_t merged_into = -1;
    bool open = false;
};

class Grouper {
public:
    Grouper(const Graph& graph, const NodeFormulas& formulas)
        : graph_(graph), formulas_(formulas), uses_(graph.uses()), families_(graph.buffers.size()) {
        groups_.reserve(graph.nodes.size());
    }

    void add(std::int32_t node) {
        if (node > 0 && graph_.nodes[node].placement != graph_.nodes[node - 1].placement) {
            first_open_ = node;
        }
        groups_.push_back(formulas_[node] ? formula_group(node) : head_group(node));
        const std::vector<Touch> own = groups_[node].touches;
        if (formulas_[node]) {
            for (const std::int32_t other : neighbours(own, formulas_[node]->count)) {
                try_to_join(groups_[node], node, root(other));
            }
        }
        for (const Touch& touch : own) {
            note(touch, node);
        }
        if (graph_.nodes[node].call().can_fail()) {
            first_open_ = node;  // what stands before an error has to run before it
        }
    }

    std::vector<Group> finish() {
        std::vector<Group> groups;
        for (GrowingGroup& group : groups_) {
            if (group.merged_into < 0) {
                groups.push_back(std::move(group));
            }
        }
        return groups;
    }

private:
    struct Family {
        std::int32_t writer = -1;
        std::vector<std::int32_t> readers;  ///< since that write
    };

    void touch(GrowingGroup& group, const Access& access, bool writes) const {
        if (const GraphBuffer& buffer = graph_.buffers[access.buffer]; buffer.role != Role::numbers) {
            group.touches.push_back({access, buffer.family, writes});
        }
    }

    GrowingGroup head_group(std::int32_t place) const {
        const Node& node = graph_.nodes[place];
        GrowingGroup group{{.head = place}};
        group.open = can_lead(node) && graph_.device == Device::cpu();
        for_each_present(node.inputs, [&](const Tensor& x) { touch(group, {buffer_of(x)}, false); });
        for_each_present(node.outputs, [&](const Tensor& y) {
            const bool leads = group.open && &y == node.outputs.data();
            touch(group, {buffer_of(y), y.data().offset, y.dtype(), leads ? Strides::dense(y.size()) : Strides()},
                  true);
            group.count = leads ? y.size() : group.count;
        });
        return group;
    }

    GrowingGroup formula_group(std::int32_t place) const {
        const FusedFormula& fused = *formulas_[place];
        GrowingGroup group{
            {.members = {place}, .count = fused.count, .dtype = fused.dtype, .terms = computed_terms(fused)}};
        group.open = true;
        for (const StridedOperand& input : fused.inputs()) {
            touch(group, group.loads.emplace_back(Access::of(input)), false);
        }
        for (const StridedOperand& output : fused.outputs()) {
            touch(group, group.values.emplace_back(Access::of(output)), true);
            group.reductions.push_back(output.reduced);
        }
        return group;
    }

    std::int32_t root(std::int32_t group) {
        std::int32_t found = group;
        while (groups_[found].merged_into >= 0) {
            found = groups_[found].merged_into;
        }
        while (group != found) {
            group = std::exchange(groups_[group].merged_into, found);
        }
        return found;
    }

    /// The writers of what a node reads, latest first, and then the fused formulas that last read the same arrays.
    std::vector<std::int32_t> neighbours(const std::vector<Touch>& touches, Index count) {
        std::vector<std::int32_t> found;
        for (const Touch& touch : touches) {
            if (!touch.writes && families_[touch.family].writer >= 0) {
                found.push_back(families_[touch.family].writer);
            }
        }
        std::ranges::sort(found, std::greater());
        for (const Touch& touch : touches) {
            const std::vector<std::int32_t>& readers = families_[touch.family].readers;
            if (!touch.writes && !readers.empty() && touch.access.strides.distinct_places() == count &&
                has_match(groups_[root(readers.back())].loads, touch.access)) {
                found.push_back(readers.back());
            }
        }
        return found;
    }

    static bool a_gpu_can_reduce_both(const GrowingGroup& a, const GrowingGroup& b) {
        std::vector<Reduced> all = a.reductions;
        all.insert(all.end(), b.reductions.begin(), b.reductions.end());
        std::erase(all, Reduced());
        return all.empty() || (std::ssize(all) <= gpu_limits::most_reductions &&
                               std::ranges::count(all, all.front()) == std::ssize(all));
    }

    bool can_share_a_pass(const GrowingGroup& a, const GrowingGroup& b) const {
        const auto agrees = [&](const Touch& first) {
            return std::ranges::all_of(b.touches, [&](const Touch& second) {
                return first.family != second.family || !(first.writes || second.writes) ||
                       first.access.matches(second.access);
            });
        };
        const auto reduces_alike = [&](const Reduced& first) {
            return std::ranges::all_of(b.reductions,
                                       [&](const Reduced& second) { return can_reduce_together(first, second); });
        };
        return a.count == b.count && (a.head < 0 || b.head < 0) &&
               (a.dtype == b.dtype || a.dtype == DType::boolean || b.dtype == DType::boolean) &&
               std::ranges::all_of(a.touches, agrees) &&
               (graph_.device == Device::cpu() ? std::ranges::all_of(a.reductions, reduces_alike)
                                               : a_gpu_can_reduce_both(a, b));
    }

    /// How many of its values somebody else may want.
    Index most_stores(const Group& group) const {
        const auto is_member = [&](std::int32_t node) { return std::ranges::binary_search(group.members, node); };
        return std::ranges::count_if(group.values, [&](const Access& value) {
            const GraphBuffer& buffer = graph_.buffers[value.buffer];
            // A mean is stored with its variance, even if nobody reads it.
            return !buffer.is_value || buffer.role != Role::inner || uses_[value.buffer].readers.empty() ||
                   !std::ranges::all_of(uses_[value.buffer].readers, is_member);
        });
    }

    void try_to_join(GrowingGroup& group, std::int32_t place, std::int32_t other_place) {
        GrowingGroup& other = groups_[other_place];
        if (other_place == place || !other.open || other_place < first_open_ || !can_share_a_pass(group, other)) {
            return;
        }
        Group joined = other;
        joined.head = std::max(group.head, other.head);
        joined.dtype = other.dtype == DType::boolean ? group.dtype : other.dtype;
        joined.terms += group.terms;
        joined.members.insert(joined.members.end(), group.members.begin(), group.members.end());
        std::ranges::sort(joined.members);
        for (const Access& load : group.loads) {
            if (!has_match(joined.loads, load) && !has_match(other.values, load)) {
                joined.loads.push_back(load);
            }
        }
        joined.values.insert(joined.values.end(), group.values.begin(), group.values.end());
        constexpr std::size_t most_members = 2 * Formula::max_terms;  // copies add no terms
        if (!joined.fits_a_kernel(graph_.device) || joined.members.size() > most_members ||
            most_stores(joined) > Formula::max_results) {
            return;
        }
        static_cast<Group&>(group) = std::move(joined);
        group.touches.insert(group.touches.end(), other.touches.begin(), other.touches.end());
        std::ranges::copy_if(other.reductions, std::back_inserter(group.reductions),
                             [](const Reduced& reduced) { return reduced.length > 0; });
        other = {};
        other.merged_into = place;
    }

    void note(const Touch& touch, std::int32_t node) {
        const auto close = [&](std::int32_t other) {
            if (other >= 0 && root(other) != node) {
                groups_[root(other)].open = false;
            }
        };
        Family& family = families_[touch.family];
        close(family.writer);
        if (touch.writes) {
            std::ranges::for_each(family.readers, close);
            family = {node, {}};
        } else {
            family.readers.push_back(node);
        }
    }

    const Graph& graph_;
    const NodeFormulas& formulas_;
    std::vector<Graph::Uses> uses_;
    std::vector<Family> families_;
    std::vector<GrowingGroup> groups_;  ///< each at the place of its last node
    std::int32_t first_open_ = 0;
};

}  // namespace

bool Group::fits_a_kernel(Device device) const {
    if (std::ssize(loads) > Formula::max_inputs || terms + std::ssize(loads) > Formula::max_terms) {
        return false;
    }
    if (device == Device::cpu()) {
        return true;
    }
    int axes = 0;
    for (const std::vector<Access>* accesses : {&loads, &values}) {
        for (const Access& access : *accesses) {
            axes += access.strides.is_dense() || access.strides.distinct_places() == 1 ? 0 : access.strides.rank;
        }
    }
    return axes <= gpu_limits::most_axes;
}

std::vector<Group> find_groups(const Graph& graph, const NodeFormulas& formulas) {
    Grouper grouper(graph, formulas);
    for (std::int32_t node = 0; node < std::ssize(graph.nodes); ++node) {
        grouper.add(node);
    }
    return grouper.finish();
}

}  // namespace fluxnn::detail
