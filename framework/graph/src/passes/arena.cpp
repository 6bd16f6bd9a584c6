// Memory planning by liveness. In a = f(x); b = g(a); c = h(b), a is dead by the time of c, which takes its place.
#include <fluxnn/internal/passes.hpp>

#include <map>
#include <set>

namespace fluxnn::detail {
namespace {

/// Hands out the smallest gap that fits, and grows where none does.
class Gaps {
public:
    Index take(Index bytes) {
        if (const auto fitting = by_size_.lower_bound({bytes, 0}); fitting != by_size_.end()) {
            const auto [size, start] = *fitting;
            remove(start);
            add(start + bytes, size - bytes);
            return start;
        }
        Index start = end_;
        if (!by_start_.empty() && by_start_.rbegin()->first + by_start_.rbegin()->second == end_) {
            start = by_start_.rbegin()->first;
            remove(start);
        }
        end_ = start + bytes;
        return start;
    }

    void give_back(Index start, Index bytes) {
        if (by_start_.contains(start + bytes)) {
            bytes += remove(start + bytes);
        }
        if (const auto after = by_start_.lower_bound(start); after != by_start_.begin()) {
            if (const auto [before, size] = *std::prev(after); before + size == start) {
                bytes += remove(start = before);
            }
        }
        add(start, bytes);
    }

    Index end() const { return end_; }

private:
    void add(Index start, Index bytes) {
        if (bytes > 0) {
            by_start_.emplace(start, bytes);
            by_size_.emplace(bytes, start);
        }
    }

    Index remove(Index start) {
        const Index bytes = by_start_.extract(start).mapped();
        by_size_.erase({bytes, start});
        return bytes;
    }

    std::map<Index, Index> by_start_;
    std::set<std::pair<Index, Index>> by_size_;
    Index end_ = 0;
};

/// Whether the fused formula may write `output` over `input`: each element is read, once, just before it is replaced.
bool can_overwrite(const Graph& graph, const FusedOps& stage, const StridedOperand& input,
                   const StridedOperand& output) {
    const auto is_whole = [&](const StridedOperand& operand) {
        return operand.strides.is_dense() && operand.reduced.length == 0 && operand.tensor.data().offset == 0 &&
               graph.buffer(operand.tensor).bytes ==
                   stage.fused->count * static_cast<Index>(element_bytes(operand.tensor.dtype()));
    };
    int touches = 0;
    for_each_operand(
        stage, [&](const Tensor& x, bool /*written*/) { touches += buffer_of(x) == buffer_of(input.tensor) ? 1 : 0; });
    const bool leads = stage.head && buffer_of(stage.head->outputs[0]) == buffer_of(input.tensor);
    return touches == (leads ? 2 : 1) && input.tensor.dtype() == output.tensor.dtype() && is_whole(input) &&
           is_whole(output);
}

/// The arena is a row of zones, each with its own gaps: two for each part of a batch, and one for all else. A part's
/// first has the small results that wait to be combined, which would break up the gaps of its second.
class Layouter {
public:
    Layouter(const Graph& graph, const std::vector<FusedOps>& stages)
        : graph_(graph), stages_(stages), buffers_(graph.buffers.size()) {
        for (std::size_t i = 0; i < stages.size(); ++i) {
            const std::int32_t zone = zone_of(stages[i]);
            zones_.resize(std::max<std::size_t>(zones_.size(), zone + 1));
            for_each_operand(stages[i], [&](const Tensor& x, bool /*written*/) {
                Place& place = buffers_[buffer_of(x)];
                place.last_user = std::max(place.last_user, i + stages[i].branch_length);
                if (zone != common) {
                    place.zone =
                        !std::exchange(place.in_a_part, true) || (place.zone + 1) / 2 * 2 == zone ? zone : common;
                } else if (constexpr Index small = 1 << 14;
                           place.zone % 2 == 0 && place.zone != common && graph.buffer(x).bytes <= small) {
                    --place.zone;
                }
            });
        }
    }

    ArenaLayout run(const std::vector<Index>& scratch_bytes) {
        ArenaLayout layout;
        for (std::size_t i = 0, latest_branch = 0; i < stages_.size(); ++i) {
            const FusedOps& stage = stages_[i];
            if (i > 0 && stage.placement.region != stages_[i - 1].placement.region) {
                std::ranges::for_each(std::exchange(waiting_, {}), [&](std::int32_t buffer) { give_back(buffer); });
            }
            place_operands(i);
            Gaps& gaps = zones_[zone_of(stage)];
            layout.scratch.push_back(scratch_bytes[i] > 0 ? gaps.take(room_for(scratch_bytes[i])) : 0);
            if (scratch_bytes[i] > 0) {
                gaps.give_back(layout.scratch.back(), room_for(scratch_bytes[i]));
            }
            release_operands(stage, i);
            if (latest_branch + stages_[latest_branch].branch_length == i) {
                release_operands(stages_[latest_branch], i);
            }
            latest_branch = stage.branch_length > 0 ? i : latest_branch;
        }
        std::vector<Index> starts;
        for (const Gaps& zone : zones_) {
            // Prefetchers run ahead within a page, and would take another core's lines.
            starts.push_back(round_up(layout.bytes, 4096));
            layout.bytes = starts.back() + zone.end();
        }
        for (std::size_t i = 0; i < stages_.size(); ++i) {
            layout.scratch[i] += starts[zone_of(stages_[i])];
        }
        for (const Place& place : buffers_) {
            layout.buffers.push_back(place.start < 0 ? -1 : starts[place.zone] + place.start);
        }
        return layout;
    }

private:
    static constexpr std::int32_t common = 0;

    struct Place {
        std::int32_t zone = common;
        bool in_a_part = false;  ///< some part touches it
        bool lives = false;
        std::size_t last_user = 0;
        Index start = -1;
    };

    static std::int32_t zone_of(const FusedOps& stage) { return 2 * (stage.placement.part + 1); }

    /// cuBLAS and cuDNN choose their fastest kernels only for memory that is aligned like a fresh block.
    Index room_for(Index bytes) const {
        return round_up(bytes + CachingAllocator::slack, graph_.device == Device::cpu() ? 64 : 256);
    }

    bool lacks_a_place(const Tensor& x) const {
        return graph_.buffer(x).role == Role::inner && buffers_[buffer_of(x)].start < 0;
    }

    void place_operands(std::size_t now) {
        const FusedOps& stage = stages_[now];
        const auto take_room = [&](const Tensor& x) {
            if (Place& place = buffers_[buffer_of(x)]; lacks_a_place(x)) {
                place.start = zones_[place.zone].take(room_for(graph_.buffer(x).bytes));
                place.lives = true;
            }
        };
        if (stage.head) {
            for_each_present(stage.head->outputs, take_room);
        }
        for (const StridedOperand& output : stage.fused ? stage.fused->outputs() : std::span<const StridedOperand>()) {
            for (const StridedOperand& input : stage.fused->inputs()) {
                Place& heir = buffers_[buffer_of(output.tensor)];
                Place& dying = buffers_[buffer_of(input.tensor)];
                if (lacks_a_place(output.tensor) && dying.lives && dying.last_user == now &&
                    (heir.zone == dying.zone || !heir.in_a_part) && can_overwrite(graph_, stage, input, output)) {
                    heir.zone = dying.zone;
                    heir.start = dying.start;
                    heir.lives = std::exchange(dying.lives, false);
                }
            }
        }
        for_each_operand(stage, [&](const Tensor& x, bool /*written*/) { take_room(x); });
    }

    /// Another part may be behind this one, so what they share is free only at the region's end.
    void release_operands(const FusedOps& stage, std::size_t now) {
        for_each_operand(stage, [&](const Tensor& x, bool /*written*/) {
            Place& place = buffers_[buffer_of(x)];
            if (place.last_user == now && std::exchange(place.lives, false)) {
                place.zone == common&& zone_of(stage) != common ? waiting_.push_back(buffer_of(x))
                                                                : give_back(buffer_of(x));
            }
        });
    }

    void give_back(std::int32_t buffer) {
        zones_[buffers_[buffer].zone].give_back(buffers_[buffer].start, room_for(graph_.buffers[buffer].bytes));
    }

    const Graph& graph_;
    const std::vector<FusedOps>& stages_;
    std::vector<Place> buffers_;
    std::vector<Gaps> zones_;
    std::vector<std::int32_t> waiting_;
};

}  // namespace

ArenaLayout lay_out(const Graph& graph, const std::vector<FusedOps>& stages, const std::vector<Index>& scratch_bytes) {
    return Layouter(graph, stages).run(scratch_bytes);
}

}  // namespace fluxnn::detail
