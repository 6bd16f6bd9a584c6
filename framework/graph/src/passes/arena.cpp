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

}  // namespace

ArenaLayout lay_out(const Graph& graph, const std::vector<FusedOps>& stages, const std::vector<Index>& scratch_bytes) {
    constexpr std::size_t nobody = std::numeric_limits<std::size_t>::max();
    std::vector<std::size_t> last_user(graph.buffers.size(), nobody);
    for (std::size_t i = 0; i < stages.size(); ++i) {
        for_each_operand(stages[i], [&](const Tensor& x, bool /*written*/) {
            std::size_t& last = last_user[buffer_of(x)];
            const std::size_t until = std::max(i + stages[i].branch_length, last == nobody ? 0 : last);
            last = graph.buffer(x).role == Role::inner ? until : nobody;
        });
    }
    // cuBLAS and cuDNN choose their fastest kernels only for memory that is aligned like a fresh block.
    const Index alignment = graph.device == Device::cpu() ? 64 : 256;
    const auto room_for = [&](Index bytes) { return round_up(bytes + CachingAllocator::slack, alignment); };

    ArenaLayout layout{0, std::vector<Index>(graph.buffers.size(), -1), {}};
    Gaps gaps;
    const auto lacks_a_place = [&](const Tensor& x) {
        return graph.buffer(x).role == Role::inner && layout.buffers[buffer_of(x)] < 0;
    };
    const auto place = [&](const Tensor& x) {
        if (lacks_a_place(x)) {
            layout.buffers[buffer_of(x)] = gaps.take(room_for(graph.buffer(x).bytes));
        }
    };
    for (std::size_t i = 0, latest_branch = 0; i < stages.size(); ++i) {
        const FusedOps& stage = stages[i];
        if (stage.head) {
            for_each_present(stage.head->outputs, place);
        }
        for (const StridedOperand& output : stage.fused ? stage.fused->outputs() : std::span<const StridedOperand>()) {
            for (const StridedOperand& input : stage.fused->inputs()) {
                const std::int32_t dying = buffer_of(input.tensor);
                if (lacks_a_place(output.tensor) && last_user[dying] == i && layout.buffers[dying] >= 0 &&
                    can_overwrite(graph, stage, input, output)) {
                    layout.buffers[buffer_of(output.tensor)] = layout.buffers[dying];
                    last_user[dying] = nobody;
                }
            }
        }
        for_each_operand(stage, [&](const Tensor& x, bool /*written*/) { place(x); });
        layout.scratch.push_back(scratch_bytes[i] > 0 ? gaps.take(room_for(scratch_bytes[i])) : 0);
        if (scratch_bytes[i] > 0) {
            gaps.give_back(layout.scratch.back(), room_for(scratch_bytes[i]));
        }
        const auto release = [&](const Tensor& x, bool /*written*/) {
            if (last_user[buffer_of(x)] == i) {
                gaps.give_back(layout.buffers[buffer_of(x)], room_for(graph.buffer(x).bytes));
                last_user[buffer_of(x)] = nobody;
            }
        };
        for_each_operand(stage, release);
        if (latest_branch + stages[latest_branch].branch_length == i) {
            for_each_operand(stages[latest_branch], release);
        }
        latest_branch = stage.branch_length > 0 ? i : latest_branch;
    }
    layout.bytes = gaps.end();
    return layout;
}

}  // namespace fluxnn::detail
