#include "stream/block_plan.hpp"

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/perform.hpp>

namespace fluxnn::detail::stream {
namespace {

using Kind = Motion::Kind;

Tensor outline(const Shape& shape, DType dtype) { return empty(shape, dtype, Device::shape_only()); }
Index length_of(const Tensor& x, Index axis) { return x.shape()[axis]; }
Tensor first_frames(const Tensor& x, Index axis, Index count) { return sliced_view(x, axis, 0, count); }
Tensor last_frames(const Tensor& x, Index axis, Index count) {
    return sliced_view(x, axis, length_of(x, axis) - count, count);
}

Tensor padded(const Tensor& x, const Ints& widths, Scalar value) {
    Shape shape = x.shape();
    for (Index axis = 0; axis < x.rank(); ++axis) {
        shape[axis] += widths[2 * axis] + widths[2 * axis + 1];
    }
    return shape == x.shape() ? x
                              : perform("pad", op::PadConstant{widths, {value}}, {x}, {outline(shape, x.dtype())})[0];
}

/// A history, as one plan sees it.
struct Slot {
    Tensor frames;
    Index axis;
    Index kept;
    std::size_t index;
};

class Emitter {
public:
    Emitter(const Timeline& timeline, Index length, bool is_first, Freezer& freezer, std::vector<History>& histories)
        : line_(timeline),
          values_(timeline.constants),
          length_(length),
          is_first_(is_first),
          freezer_(freezer),
          histories_(histories) {}

    Tensors run() {
        for (const Tensor& input : line_.graph.inputs) {
            values_[buffer_of(input)] = freezer_.variable(outline_of(input).shape(), input.dtype());
        }
        for (std::size_t i = 0; i < line_.motions.size(); ++i) {
            const Node& node = line_.graph.nodes[i];
            const Tensors results = results_of(node, line_.motions[i]);
            for (std::size_t output = 0; output < std::min(results.size(), node.outputs.size()); ++output) {
                if (!node.outputs[output].is_none()) {
                    values_[buffer_of(node.outputs[output])] = results[output];
                }
            }
        }
        return transformed(line_.graph.outputs, [&](const Tensor& output) { return delayed(output, 0); });
    }

    std::vector<Index> added;

private:
    Tensor outline_of(const Tensor& x) const {
        if (x.is_none() || line_.timing(x).axis < 0) {
            return x;
        }
        const Timing& timing = line_.timing(x);
        return outline(with_length(x.shape(), timing.axis, timing.outer * line_.frames(x, length_, is_first_)),
                       x.dtype());
    }

    Slot next_slot(const Tensor& like, Index axis, Layout layout, Index kept, Index most_added) {
        if (is_first_) {
            histories_.emplace_back(outline(with_length(like.shape(), axis, 1), like.dtype()), axis, layout, kept,
                                    most_added);
        }
        // A later plan may have the value in another layout than the first did.
        const History& history = histories_[added.size()];
        const Shape shape = with_length(like.shape(), axis, history.length());
        added.push_back(0);
        return {freezer_.variable(shape, like.dtype(), history.layout()), axis, kept, added.size() - 1};
    }

    void remember(const Slot& slot, const Tensor& x) {
        const Index count = is_first_ ? slot.kept : length_of(x, slot.axis);
        emit("history", op::Copy{}, sliced_view(slot.frames, slot.axis, is_first_ ? 0 : slot.kept, count),
             last_frames(x, slot.axis, count));
        added[slot.index] = is_first_ ? 0 : count;
    }

    /// The `kept` frames before those of `x`, then its own, and then perhaps some that mean nothing.
    Tensor with_history(const Tensor& x, Index axis, Layout layout, Index kept, Index rate) {
        if (kept == 0) {
            return x;
        }
        const Slot slot = next_slot(x, axis, layout, kept, rate);
        remember(slot, x);
        return is_first_ ? x : slot.frames;
    }

    /// A state that one block leaves for the next.
    Slot state_slot(const Tensor& like) {
        return next_slot(outline({1, like.size()}, like.dtype()), 0, Layout::channels_first, 1, 1);
    }
    static Tensor state_in(const Slot& slot, const Shape& shape) {
        return reshaped(first_frames(slot.frames, 0, 1), shape);
    }
    void leave_state(const Slot& slot, const Tensor& state) { remember(slot, reshaped(state, {1, state.size()})); }

    /// The first `count` frames of each sequence of a value, once `kept` earlier ones have been put before them.
    Tensor held_back(const Tensor& x, const Timing& timing, Index kept, Index count) {
        const Shape each = with_length(x.shape(), timing.axis, length_of(x, timing.axis) / timing.outer);
        const Index axis = timing.axis + (timing.outer > 1 ? 1 : 0);
        const Tensor apart = timing.outer > 1 ? reshaped(x, with_axis(each, timing.axis, timing.outer)) : x;
        const Tensor frames = first_frames(with_history(apart, axis, apart.layout(), kept, timing.rate), axis, count);
        return timing.outer > 1 ? reshaped(frames, with_length(x.shape(), timing.axis, timing.outer * count)) : frames;
    }

    Tensor delayed(const Tensor& name, Index lead) {
        const Timing& timing = line_.timing(name);
        const Tensor& x = values_[buffer_of(name)];
        const Index count = line_.frames(name, length_, false) + (is_first_ ? lead : 0);
        return timing.lead == lead ? x : held_back(x, timing, timing.lead - lead, count);
    }

    /// The node's signals at one time, and its constants at their length.
    Tensors inputs_of(const Node& node, const Motion& motion) {
        Tensors inputs = node.inputs;
        Index length = 0;
        for (Tensor& x : inputs) {
            if (line_.is_signal(x)) {
                const Index axis = line_.timing(x).axis;
                x = delayed(x, motion.lead);
                length = length_of(x, axis);
            }
        }
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (const Tensor& name = node.inputs[i]; line_.is_constant(name)) {
                const Tensor& x = values_[buffer_of(name)];
                const Index axis = line_.timing(name).axis;
                inputs[i] = axis < 0 ? x : broadcast_to(x, with_length(x.shape(), axis, length));
            }
        }
        return inputs;
    }

    Tensor padded_at_first(const Tensor& x, Index axis, Index count, double value) const {
        Ints widths = Ints::filled(2 * x.rank(), 0);
        widths[2 * axis] = count;
        return is_first_ ? padded(x, widths, value) : x;
    }

    /// A convolution or a pool, without padding in time. It reads its history where that lies.
    Tensor slide(const Node& node, Op op, const Motion& motion, Tensors inputs, const Tensor& result) {
        const Timing& in = line_.timing(node.inputs[0]);
        auto* pool = std::get_if<op::Pool>(&op);
        const bool is_transposed = motion.kind == Kind::transposed;
        const bool takes_largest = pool != nullptr && pool->geometry.kind == PoolKind::max;
        const Tensor x = padded_at_first(inputs[0], in.axis, is_transposed ? motion.kept : motion.before,
                                         takes_largest ? -std::numeric_limits<double>::infinity() : 0);
        const Tensor all = with_history(x, in.axis, Layout::channels_last, motion.kept, in.rate);
        const Tensor wanted = first_frames(all, in.axis, length_of(x, in.axis) + (is_first_ ? 0 : motion.kept));
        inputs[0] = is_transposed || is_dense(wanted, Layout::channels_last) ? wanted : all;
        AxisGeometry& axis =
            (pool != nullptr ? pool->geometry.window : std::get<op::Convolve>(op).geometry.window).axes[in.axis - 2];
        axis.input = length_of(is_transposed ? result : inputs[0], in.axis);
        axis.output = length_of(is_transposed ? inputs[0] : result, in.axis);
        axis.before = is_transposed ? motion.kept * motion.stride - (is_first_ ? motion.before : 0) : 0;
        axis.after = 0;
        return perform(node.name, op, inputs, {result})[0];
    }

    Tensor window(const Node& node, const Motion& motion, const Tensors& inputs, const Tensor& result) {
        const Timing& in = line_.timing(node.inputs[0]);
        const Index frames = line_.frames(node.outputs[0], length_, is_first_);
        if (node.as<op::Reshape>()) {
            return reshaped(held_back(inputs[0], in, motion.kept, frames * motion.stride), result.shape());
        }
        if (const auto* slice = node.as<op::Slice>()) {
            const Tensor x =
                last_frames(inputs[0], in.axis, length_of(inputs[0], in.axis) + (is_first_ ? motion.before : 0));
            return sliced_view(with_history(x, in.axis, x.layout(), motion.kept, in.rate), in.axis,
                               slice->first + motion.before, frames, motion.stride);
        }
        Tensor y = slide(node, node.op, motion, inputs, result);
        if (const auto* pool = node.as<op::Pool>();
            pool != nullptr && pool->geometry.kind == PoolKind::mean_without_padding && motion.before > 0) {
            y = y /
                slide(node, node.op, motion, {ones_like(inputs[0])}, result);  // the share of each window that is real
        }
        return y;
    }

    Tensor pad(const Node& node, const Tensors& inputs) const {
        const Index axis = line_.timing(node.outputs[0]).axis;
        if (const auto* given = node.as<op::PadConstant>()) {
            Ints widths = given->widths;
            widths[2 * axis] = is_first_ ? widths[2 * axis] : 0;
            widths[2 * axis + 1] = 0;
            return padded(inputs[0], widths, given->value.value);
        }
        const auto signal =
            std::ranges::find_if(node.inputs, [&](const Tensor& part) { return !line_.is_constant(part); });
        const auto end = inputs.begin() + (signal - node.inputs.begin()) + 1;
        return is_first_ ? cat(Tensors(inputs.begin(), end), axis) : end[-1];
    }

    Tensor repeat(const Node& node, const Motion& motion, const Tensor& x, const Tensor& result) const {
        const Index axis = node.as<op::Gather>()->axis;
        std::vector<Index> frames(length_of(result, axis));
        for (Index i = 0; i < std::ssize(frames); ++i) {
            frames[i] = std::max<Index>(i - (is_first_ ? motion.before : 0), 0) / motion.stride;
        }
        const Tensor index = tensor<Index>(with_length(Ints::filled(x.rank(), 1), axis, std::ssize(frames)), frames);
        return result.shape() == x.shape() ? x : perform(node.name, op::Gather{axis, true}, {x, index}, {result})[0];
    }

    Tensor running_sum(const Node& node, const Tensors& inputs, const Tensor& result) {
        const Index axis = node.as<op::Cumsum>()->axis;
        // In float64, as the op itself sums.
        const Tensor x = is_floating(result.dtype()) ? f64(inputs[0]) : inputs[0];
        const DType wide = is_floating(result.dtype()) ? DType::float64 : result.dtype();
        Tensor y = perform(node.name, node.op, {x}, {outline(result.shape(), wide)})[0];
        const Slot total = state_slot(last_frames(y, axis, 1));
        y = is_first_ ? y : y + state_in(total, with_length(y.shape(), axis, 1));
        leave_state(total, last_frames(y, axis, 1));
        return cast(y, result.dtype());
    }

    /// Does an op that carries `count` states, which are its inputs and its outputs from these places on.
    Tensors with_states(const Node& node, const Op& op, Tensors inputs, Tensors outlines, std::size_t first_input,
                        std::size_t first_output, std::size_t count) {
        std::vector<std::pair<std::size_t, Slot>> slots;
        outlines.resize(std::max(outlines.size(), first_output + count));
        for (std::size_t i = 0; i < count; ++i) {
            if (Tensor& state = inputs[first_input + i]; !state.is_none()) {
                const Slot& slot = slots.emplace_back(first_output + i, state_slot(state)).second;
                outlines[first_output + i] = state;
                state = is_first_ ? state : state_in(slot, state.shape());
            }
        }
        const Tensors outputs = perform(node.name, op, inputs, outlines);
        for (const auto& [output, slot] : slots) {
            leave_state(slot, outputs[output]);
        }
        return outputs;
    }

    Tensors loop(const Node& node, const Tensors& inputs, const Tensors& outlines) {
        op::Loop loop = *node.as<op::Loop>();
        loop.count = length_of(inputs[loop.states], 0);
        loop.first = is_first_ ? loop.first : nullptr;
        return with_states(node, loop, inputs, outlines, 0, 0, loop.states);
    }

    Tensors results_of(const Node& node, const Motion& motion) {
        const Tensors inputs = inputs_of(node, motion);
        const Tensors outlines = transformed(node.outputs, [&](const Tensor& y) { return outline_of(y); });
        switch (motion.kind) {
            case Kind::nothing: break;
            case Kind::window: return {window(node, motion, inputs, outlines[0])};
            case Kind::transposed: return {slide(node, node.op, motion, inputs, outlines[0])};
            case Kind::repeat: return {repeat(node, motion, inputs[0], outlines[0])};
            case Kind::pad: return {pad(node, inputs)};
            case Kind::running_sum: return {running_sum(node, inputs, outlines[0])};
            case Kind::recurrence: return with_states(node, node.op, inputs, outlines, op::Recur::hidden, 1, 2);
            case Kind::loop: return loop(node, inputs, outlines);
        }
        return perform(node.name, node.op, inputs, outlines);
    }

    const Timeline& line_;
    Tensors values_;
    Index length_;
    bool is_first_;
    Freezer& freezer_;
    std::vector<History>& histories_;
};

}  // namespace

BlockPlan plan_block(const Timeline& timeline, Index length, bool is_first, Freezer& freezer,
                     std::vector<History>& histories) {
    std::vector<Index> added;
    FrozenPlan plan = freezer.freeze([&] {
        Emitter emitter(timeline, length, is_first, freezer, histories);
        Tensors outputs = emitter.run();
        added = emitter.added;
        return outputs;
    });
    return {length, std::move(plan), std::move(added)};
}

}  // namespace fluxnn::detail::stream
