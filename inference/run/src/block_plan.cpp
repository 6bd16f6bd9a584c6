// A graph puts a history's frames before a block's by concatenating them. Here the block's are written after those in
// the history's own memory, and the concatenation is a view of that.
#include "block_plan.hpp"

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/perform.hpp>

#include "kernel_choice.hpp"

namespace fluxnn::detail {
namespace {

class BlockPlanner {
public:
    BlockPlanner(const SavedModel& model, const Graph& graph, bool is_first, bool planar)
        : shapes_(model.stream->histories), graph_(graph), is_first_(is_first), choice_{model, {}, planar} {}

    std::vector<Tensor> run(const std::vector<History>& histories, Freezer& freezer) {
        std::vector<Tensor> given;
        for (const Tensor& x : std::span(graph_.inputs).first(first_input_)) {
            given.push_back(freezer.variable(x.shape(), x.dtype()));
        }
        for (std::size_t i = 0; i < shapes_.size(); ++i) {
            const auto& [dtype, shape, axis, rate] = shapes_[i];
            slots_.push_back(
                {freezer.variable(with_length(shape, axis, histories[i].length()), dtype, histories[i].layout())});
            given.push_back(sliced_view(slots_[i].frames, axis, 0, shape[axis]));
            slot_of_.emplace(buffer_of(graph_.inputs[first_input_ + i]), i);
        }
        std::vector<Tensor> results =
            perform(graph_, given, Device::cpu(),
                    [&](const Node& node, std::vector<Tensor>& inputs) { return substitute(node, inputs); });
        for (std::size_t i = 0; i < shapes_.size(); ++i) {
            if (slots_[i].with_block.is_none()) {
                append(i, results[first_output_ + i]);
            }
        }
        results.resize(first_output_);
        return results;
    }

private:
    struct Slot {
        Tensor frames;
        Tensor with_block{};  ///< the kept frames and the block's, once those have been written
    };

    void append(std::size_t i, const Tensor& x) {
        const Index axis = shapes_[i].axis;
        const Index kept = is_first_ ? 0 : shapes_[i].shape[axis];
        const Tensor to = sliced_view(slots_[i].frames, axis, kept, x.shape()[axis]);
        const bool is_short = choice_.planar && backend(Device::cpu()).fuses() && is_floating(x.dtype()) &&
                              x.rank() == 3 && x.size() > 1 && x.size() == x.shape()[1] && is_dense(x);
        emit("history", is_short ? Op(op::ShortCopy{}) : op::Copy{}, to, x);
        slots_[i].with_block = sliced_view(slots_[i].frames, axis, 0, kept + x.shape()[axis]);
    }

    /// The history that a node puts before its own new frames, if it does.
    std::optional<std::size_t> history_joined_by(const Node& node) const {
        const auto* join = node.as<op::Concatenate>();
        const bool is_own = &node >= graph_.nodes.data() && &node < graph_.nodes.data() + graph_.nodes.size();
        const auto found =
            join != nullptr && is_own && !is_first_ ? slot_of_.find(buffer_of(node.inputs[0])) : slot_of_.end();
        const bool joins = found != slot_of_.end() && node.inputs.size() == 2 &&
                           join->axis == shapes_[found->second].axis &&
                           is_same_view(node.inputs[1], graph_.outputs[first_output_ + found->second]);
        return joins ? std::optional(found->second) : std::nullopt;
    }

    std::optional<std::vector<Tensor>> substitute(const Node& node, std::vector<Tensor>& inputs) {
        if (const std::optional<std::size_t> i = history_joined_by(node)) {
            slots_[*i].with_block.is_none() ? append(*i, inputs[1]) : void();
            return std::vector{slots_[*i].with_block};
        }
        if (auto results = choice_(node, inputs)) {
            return results;
        }
        return is_any_of<op::Convolve, op::Pool>(node.op) ? slide_over_whole_history(node, inputs) : std::nullopt;
    }

    /// These kernels take only dense images. The whole of a history's memory is one, and the windows stop short of the
    /// frames that mean nothing. A copy would cost more the longer the history is.
    std::optional<std::vector<Tensor>> slide_over_whole_history(const Node& node, std::vector<Tensor> inputs) const {
        const auto slot = std::ranges::find_if(slots_, [&](const Slot& own) {
            return !own.with_block.is_none() && own.with_block.id() == inputs[0].id();
        });
        Op op = node.op;
        auto* convolve = std::get_if<op::Convolve>(&op);
        const Index axis = slot == slots_.end() ? 0 : shapes_[slot - slots_.begin()].axis;
        if (axis < 2 || is_dense(inputs[0], Layout::channels_last) ||
            (convolve != nullptr && convolve->pass != ConvPass::forward)) {
            return std::nullopt;
        }
        AxisGeometry& time =
            (convolve != nullptr ? convolve->geometry.window : std::get<op::Pool>(op).geometry.window).axes[axis - 2];
        if (time.adaptive || (time.output - 1) * time.stride + time.span() - time.before > time.input) {
            return std::nullopt;
        }
        time.input = slot->frames.shape()[axis];
        for_each_present(inputs, [&](Tensor& x) { x = x.id() == slot->with_block.id() ? slot->frames : x; });
        const bool are_alike_now = convolve != nullptr ? inputs[1].id() != slot->frames.id()
                                                       : inputs[1].is_none() || inputs[1].id() == inputs[0].id();
        return are_alike_now ? std::optional(perform(node.name, op, inputs, node.outputs)) : std::nullopt;
    }

    const std::vector<HistoryShape>& shapes_;
    const Graph& graph_;
    bool is_first_;
    KernelChoice choice_;
    std::size_t first_input_ = graph_.inputs.size() - shapes_.size();  ///< these two are of the histories
    std::size_t first_output_ = graph_.outputs.size() - shapes_.size();
    std::vector<Slot> slots_;
    std::unordered_map<std::int32_t, std::size_t> slot_of_;  ///< by the buffer of the graph's input
};

}  // namespace

FrozenPlan plan_block(const SavedModel& model, const Graph& graph, bool is_first, bool planar,
                      const std::vector<History>& histories, Freezer& freezer) {
    return freezer.freeze([&] { return BlockPlanner(model, graph, is_first, planar).run(histories, freezer); });
}

}  // namespace fluxnn::detail
