#include "stream/block_graph.hpp"

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/dynamic_graph.hpp>
#include <fluxnn/internal/loop.hpp>
#include <fluxnn/internal/perform.hpp>
#include <fluxnn/shapes.hpp>

#include "model_calls.hpp"
#include "saving/graph_saver.hpp"

namespace fluxnn::detail::stream {
namespace {

using Kind = Motion::Kind;

Index length_of(const Tensor& x, Index axis) { return x.shape()[axis]; }
Tensor first_frames(const Tensor& x, Index axis, Index count) { return sliced_view(x, axis, 0, count); }
Tensor frames_from(const Tensor& x, Index axis, Index first) {
    return sliced_view(x, axis, first, length_of(x, axis) - first);
}
Tensor last_frames(const Tensor& x, Index axis, Index count) {
    return frames_from(x, axis, length_of(x, axis) - count);
}
Tensor counting(Index count) { return arange(count, {DType::int64, Device::shape_only()}); }

Tensor performed(const Node& node, const Op& op, const Tensors& inputs, const Tensor& like) {
    return perform(node.name, op, inputs, {like}, Device::shape_only())[0];
}

Tensor padded(const Tensor& x, const Ints& widths, Scalar value) {
    Shape shape = x.shape();
    for (Index axis = 0; axis < x.rank(); ++axis) {
        shape[axis] += widths[2 * axis] + widths[2 * axis + 1];
    }
    return shape == x.shape() ? x : emitted("pad", op::PadConstant{widths, {value}}, outline(shape, x.dtype()), x);
}

/// The frames of `x` that an index picks.
Tensor picked(const Tensor& x, Index axis, const Tensor& index) {
    return emitted("gather", op::Gather{axis, true}, outline(with_length(x.shape(), axis, index.size()), x.dtype()),
                   {x, along(index, x, axis)});
}

/// One block of a value. Its frames are counted from the one that is level with the block's start.
struct Frames {
    Tensor x;
    Index axis;
    Index lead;
    Index rate;  ///< for each unit
    Index extra;
};

class Emitter {
public:
    Emitter(const Timeline& timeline, StreamShape& shape, StreamShape::Graphs which, Index length)
        : line_(timeline),
          shape_(shape),
          values_(timeline.constants),
          length_(length),
          is_first_(which == StreamShape::first),
          is_steady_(which == StreamShape::steady) {}

    std::pair<Tensors, Tensors> run() {
        shape_.histories.clear();
        for (const Tensor& input : line_.graph.inputs) {
            inputs_.push_back(values_[buffer_of(input)] = outline_of(input));
        }
        inputs_.push_back(place_);
        for (std::size_t i = 0; i < line_.motions.size(); ++i) {
            const Node& node = line_.graph.nodes[i];
            const Tensors results = results_of(node, line_.motions[i]);
            for (std::size_t output = 0; output < std::min(results.size(), node.outputs.size()); ++output) {
                if (!node.outputs[output].is_none()) {
                    values_[buffer_of(node.outputs[output])] = results[output];
                }
            }
        }
        Tensors outputs;
        for (const Tensor& name : line_.graph.outputs) {
            const Index lead = -shape_.outputs[outputs.size()].latency;
            outputs.push_back(masked(frames_of(name, delayed(name, lead), lead), 0, true, false).x);
        }
        outputs.insert(outputs.end(), new_frames_.begin(), new_frames_.end());
        return {inputs_, outputs};
    }

private:
    Tensor outline_of(const Tensor& x) const {
        if (x.is_none() || line_.timing(x).axis < 0) {
            return x;
        }
        const Timing& timing = line_.timing(x);
        return outline(with_length(x.shape(), timing.axis, timing.outer * line_.frames(x, length_, is_first_)),
                       x.dtype());
    }

    Frames frames_of(const Tensor& name, const Tensor& x, Index lead) const {
        return {x, line_.timing(name).axis, lead, line_.frames_per_unit(name), line_.timing(name).extra};
    }

    /// The number of a block's first frame. The first block also has those of a positive lead.
    Index start_of(Index lead) const { return is_first_ ? std::min<Index>(lead, 0) : lead; }
    Tensor numbers_of(const Frames& own) const { return counting(length_of(own.x, own.axis)) + start_of(own.lead); }
    /// Each frame's place in the whole value.
    Tensor places_of(const Frames& own) const { return numbers_of(own) + first_frames(place_, 0, 1) * own.rate; }
    bool may_be_early(const Frames& own) const { return !is_steady_ && own.lead < 0; }

    /// With `padding` in place of the frames before the value's start, or past its end, or both.
    Frames masked(Frames own, Scalar padding, bool before, bool after) const {
        const auto keep = [&](const Tensor& is_real) {
            own.x = where(along(is_real, own.x, own.axis), own.x, full({}, padding, options_of(own.x)));
        };
        if (before && may_be_early(own)) {
            keep(places_of(own) >= 0);
        }
        if (after && !is_steady_) {
            keep(numbers_of(own) < last_frames(place_, 0, 1) * own.rate + own.extra);
        }
        return own;
    }

    /// Returns its place among the histories.
    std::size_t add_history(const Shape& shape, DType dtype, Index axis, Index rate) {
        shape_.histories.push_back({dtype, shape, axis, rate});
        inputs_.push_back(outline(shape, dtype));
        new_frames_.emplace_back();
        return new_frames_.size() - 1;
    }

    /// The frames from `kept` before the block's own. In the first block they start at number `first`, and those that
    /// are missing are `padding`.
    Tensor reach(const Frames& own, Index kept, Index first, Scalar padding) {
        const auto& [x, axis, lead, rate, extra] = own;
        Tensor all = x;
        Index skipped = std::max<Index>(-kept, 0);
        if (is_first_) {
            Ints widths = Ints::filled(2 * x.rank(), 0);
            widths[2 * axis] = std::max({start_of(lead) - first, kept - length_of(x, axis), Index{0}});
            all = padded(x, widths, padding);
            skipped = first - start_of(lead) + widths[2 * axis];
        }
        if (kept > 0 && x.size() > 0) {
            const std::size_t history = add_history(with_length(x.shape(), axis, kept), x.dtype(), axis, rate);
            new_frames_[history] = is_first_ ? last_frames(all, axis, kept) : x;
            all = is_first_ ? all : cat({inputs_.back(), x}, axis);
        }
        return skipped > 0 ? frames_from(all, axis, skipped) : all;
    }

    /// Reads a state that one block leaves for the next, which in the first is `start`.
    std::pair<std::size_t, Tensor> carried(const Tensor& start) {
        const std::size_t history = add_history({1, start.size()}, start.dtype(), 0, 0);
        return {history, is_first_ ? start : reshaped(inputs_.back(), start.shape())};
    }
    void leave(std::size_t history, const Tensor& state) { new_frames_[history] = reshaped(state, {1, state.size()}); }

    /// As `reach`, but `count` frames of each of the sequences that a reshape has put one after another.
    Tensor held_back(const Tensor& name, const Tensor& x, Index lead, Index kept, Index first, Index count) {
        const Timing& timing = line_.timing(name);
        Frames own = frames_of(name, x, lead);
        if (timing.outer > 1) {
            const Shape each = with_length(x.shape(), own.axis, length_of(x, own.axis) / timing.outer);
            own.x = reshaped(x, with_axis(each, own.axis++, timing.outer));
        }
        return reshaped(first_frames(reach(own, kept, first, 0), own.axis, count),
                        with_length(x.shape(), timing.axis, timing.outer * count));
    }

    Tensor delayed(const Tensor& name, Index lead) {
        const Index own = line_.timing(name).lead;
        const Tensor& x = values_[buffer_of(name)];
        const Index count = line_.frames(name, length_, false) + lead - start_of(lead);
        return own == lead ? x : held_back(name, x, own, own - lead, start_of(lead), count);
    }

    /// The node's signals at one time, and its constants at their length.
    Tensors inputs_of(const Node& node, const Motion& motion) {
        Tensors inputs = node.inputs;
        Index length = 0;
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (const Tensor& name = node.inputs[i]; line_.is_signal(name)) {
                inputs[i] = i > 0 && is_same_view(name, node.inputs[0]) ? inputs[0] : delayed(name, motion.lead);
                length = length_of(inputs[i], line_.timing(name).axis);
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

    Index first_output(const Node& node) const { return start_of(line_.timing(node.outputs[0]).lead); }

    /// What a window or a pad reads, with its padding in place.
    Tensor under_windows(const Node& node, const Motion& motion, const Frames& own, Scalar padding) {
        return reach(masked(own, padding, motion.before > 0, motion.pads_the_end), motion.kept,
                     first_output(node) * motion.stride - motion.before, padding);
    }

    Tensor convolve(const Node& node, const Motion& motion, const Frames& own, Tensors inputs, const Tensor& result) {
        op::Convolve how = *node.as<op::Convolve>();
        AxisGeometry& time = how.geometry.window.axes[own.axis - 2];
        time.before = time.after = 0;
        if (motion.kind == Kind::transposed) {
            const Index uncropped = first_output(node) - motion.before;
            const Index first = (uncropped - floor_mod(uncropped, motion.stride)) / motion.stride - motion.kept;
            inputs[0] = reach(masked(own, 0, true, motion.pads_the_end), motion.kept, first, 0);
            time.input = length_of(result, own.axis);
            time.output = length_of(inputs[0], own.axis);
            time.before = uncropped - first * motion.stride;
            time.after = std::max<Index>(overhang(time), 0);
        } else {
            inputs[0] = under_windows(node, motion, own, 0);
        }
        return performed(node, how, inputs, result);
    }

    Tensor pool(const Node& node, const Motion& motion, const Frames& own, const Tensor& result) {
        op::Pool how = *node.as<op::Pool>();
        AxisGeometry& time = how.geometry.window.axes[own.axis - 2];
        const AxisGeometry given = time;
        time.before = time.after = 0;
        if (how.geometry.kind == PoolKind::max) {
            const Tensor x = under_windows(node, motion, own, -std::numeric_limits<double>::infinity());
            return performed(node, how, {x, x}, result);
        }
        Tensor mean = performed(node, how, {under_windows(node, motion, own, 0)}, result);
        const bool counts_padding = how.geometry.kind == PoolKind::mean_with_padding;
        if (counts_padding ? !motion.pads_the_end || overhang(given) <= 0
                           : !motion.pads_the_end && motion.before == 0) {
            return mean;
        }
        // The mean of ones is the share of each window that counts.
        Frames ones = own;
        ones.x = ones_like(own.x);
        ones.extra += counts_padding ? given.after : 0;
        how.geometry.kind = PoolKind::mean_without_padding;
        const Tensor counted = reach(masked(ones, 0, !counts_padding, motion.pads_the_end), motion.kept,
                                     first_output(node) * motion.stride - motion.before, counts_padding ? 1 : 0);
        return mean / performed(node, how, {counted}, result);
    }

    Tensor window(const Node& node, const Motion& motion, const Frames& own, const Tensors& inputs,
                  const Tensor& result) {
        const Index count = line_.frames(node.outputs[0], length_, is_first_);
        if (node.as<op::Reshape>()) {
            return reshaped(held_back(node.inputs[0], own.x, own.lead, motion.kept, first_output(node) * motion.stride,
                                      count * motion.stride),
                            result.shape());
        }
        if (node.as<op::Slice>()) {
            return sliced_view(under_windows(node, motion, own, 0), own.axis, 0, count, motion.stride);
        }
        return node.as<op::Pool>() ? pool(node, motion, own, result) : convolve(node, motion, own, inputs, result);
    }

    Tensor pad(const Node& node, const Motion& motion, Frames own, const Tensors& before) {
        if (const auto* given = node.as<op::PadConstant>()) {
            Ints widths = given->widths;
            widths[2 * own.axis] = widths[2 * own.axis + 1] = 0;
            own.x = padded(own.x, widths, given->value.value);
        }
        return motion.padding ? under_windows(node, motion, own, *motion.padding)
               : is_first_    ? cat(before, own.axis)
                              : own.x;
    }

    Tensor repeat(const Motion& motion, const Frames& own) const {
        const Index count = length_of(own.x, own.axis);
        const Index before = is_first_ ? motion.before : 0;
        const Tensor each = reshaped(broadcast_view(reshaped(counting(count), {count, 1}), {count, motion.stride}),
                                     {count * motion.stride});
        return motion.stride == 1 && before == 0 ? own.x : picked(own.x, own.axis, padded(each, {before, 0}, 0));
    }

    Tensor running_sum(const Node& node, const Frames& own, const Tensor& result) {
        // In float64, as the op itself sums.
        const DType wide = is_floating(result.dtype()) ? DType::float64 : result.dtype();
        const auto [history, total] =
            carried(zeros(with_length(result.shape(), own.axis, 1), {wide, Device::shape_only()}));
        const Tensor y =
            performed(node, node.op, {cast(masked(own, 0, true, false).x, wide)}, outline(result.shape(), wide)) +
            total;
        leave(history, last_frames(y, own.axis, 1));
        return cast(y, result.dtype());
    }

    /// Does an op that carries `count` states, which are its inputs and its outputs from these places on.
    Tensors with_states(Tensors inputs, Tensors outlines, std::size_t first_input, std::size_t first_output,
                        std::size_t count, FunctionRef<Tensors(Tensors, const Tensors&)> op) {
        std::vector<std::pair<std::size_t, std::size_t>> histories;
        outlines.resize(std::max(outlines.size(), first_output + count));
        for (std::size_t i = 0; i < count; ++i) {
            if (Tensor& state = inputs[first_input + i]; !state.is_none()) {
                outlines[first_output + i] = state;
                std::tie(histories.emplace_back(0, first_output + i).first, state) = carried(state);
            }
        }
        Tensors outputs = op(std::move(inputs), outlines);
        for (const auto& [history, output] : histories) {
            leave(history, outputs[output]);
        }
        return outputs;
    }

    /// Frames before the start must leave the state alone. So the real ones move to the front, and the op stops after
    /// them.
    Tensors recur(const Node& node, const Frames& own, Tensors inputs, const Tensors& outlines) const {
        if (!may_be_early(own)) {
            return perform(node.name, node.op, inputs, outlines, Device::shape_only());
        }
        const Index count = length_of(own.x, 1);
        const Tensor early = minimum(maximum(-first_frames(places_of(own), 0, 1), 0), count);
        inputs[0] = picked(own.x, 1, minimum(counting(count) + early, count - 1));
        inputs[op::Recur::lengths] = broadcast_view(count - early, {length_of(own.x, 0)});
        Tensors outputs = perform(node.name, node.op, inputs, outlines, Device::shape_only());
        outputs[0] = picked(outputs[0], 1, maximum(counting(count) - early, 0));
        return outputs;
    }

    Tensors loop(const Node& node, const Frames& own, Tensors inputs, const Tensors& outlines) const {
        op::Loop how = *node.as<op::Loop>();
        how.count = length_of(own.x, 0);
        if (!may_be_early(own)) {
            how.first = is_first_ ? how.first : nullptr;
            return perform(node.name, how, inputs, outlines, Device::shape_only());
        }
        // Each turn also reads its place. Before the start it keeps the states, and at the start it is the first.
        const auto moving = static_cast<Index>(how.states + how.sequences);
        Tensors operands(inputs.begin(), inputs.begin() + moving);
        operands.push_back(places_of(own));
        Tensors given;
        for (const Tensor& x : operands) {
            given.push_back(x.is_none() ? x : outline(x.shape().from(given.size() < how.states ? 0 : 1), x.dtype()));
        }
        std::copy_n(given.begin(), moving, inputs.begin());
        Listener turn(Device::shape_only(), true);
        Tensors results = perform(*how.body, inputs, Device::shape_only());
        const Tensors at_first = how.first ? perform(*how.first, inputs, Device::shape_only()) : Tensors();
        for (std::size_t i = 0; i < results.size(); ++i) {
            if (results[i].is_none()) {
                continue;
            }
            results[i] = how.first ? where(given.back() == 0, at_first[i], results[i]) : results[i];
            results[i] = i < how.states ? where(given.back() >= 0, results[i], given[i]) : results[i];
        }
        how = make_loop(turn.finish(given, results), std::nullopt, how.count, how.states, operands);
        return perform(node.name, how, operands, outlines, Device::shape_only());
    }

    Tensors results_of(const Node& node, const Motion& motion) {
        const Tensors inputs = inputs_of(node, motion);
        const Tensors outlines = transformed(node.outputs, [&](const Tensor& y) { return outline_of(y); });
        const auto signal = std::ranges::find_if(node.inputs, [&](const Tensor& x) { return line_.is_signal(x); }) -
                            node.inputs.begin();
        const Frames own = frames_of(node.inputs[signal], inputs[signal], motion.lead);
        switch (motion.kind) {
            case Kind::nothing: break;
            case Kind::window: return {window(node, motion, own, inputs, outlines[0])};
            case Kind::transposed: return {convolve(node, motion, own, inputs, outlines[0])};
            case Kind::repeat: return {repeat(motion, own)};
            case Kind::pad: return {pad(node, motion, own, {inputs.begin(), inputs.begin() + signal + 1})};
            case Kind::running_sum: return {running_sum(node, own, outlines[0])};
            case Kind::recurrence:
                return with_states(inputs, outlines, op::Recur::hidden, 1, 2, [&](Tensors given, const Tensors& like) {
                    return recur(node, own, std::move(given), like);
                });
            case Kind::loop:
                return with_states(
                    inputs, outlines, 0, 0, node.as<op::Loop>()->states,
                    [&](Tensors given, const Tensors& like) { return loop(node, own, std::move(given), like); });
        }
        return perform(node.name, node.op, inputs, outlines, Device::shape_only());
    }

    const Timeline& line_;
    StreamShape& shape_;
    Tensors values_;
    Index length_;
    bool is_first_;
    bool is_steady_;
    Tensor place_ = outline({2}, DType::int64);
    Tensors inputs_;
    Tensors new_frames_;  ///< for each history
};

}  // namespace

StreamShape shape_of_stream(const Timeline& timeline) {
    StreamShape shape;
    const auto wait_for = [&](const Tensor& x, Index lead) {
        shape.warm_up = std::max(shape.warm_up, lead < 0 ? -lead / timeline.frames_per_unit(x) + 1 : 0);
    };
    for (std::size_t i = 0; i < timeline.motions.size(); ++i) {
        for (const Tensor& x : timeline.graph.nodes[i].inputs) {
            timeline.is_signal(x) ? wait_for(x, timeline.motions[i].lead) : void();
        }
    }
    for (const Tensor& y : timeline.graph.outputs) {
        Index latency = 0;
        for (const Tensor& other : timeline.graph.outputs) {
            const Timing& own = timeline.timing(other);
            latency = own.rate == timeline.timing(y).rate ? std::max({latency, -own.lead, -own.valid}) : latency;
        }
        shape.outputs.push_back({timeline.timing(y).axis, latency, latency + timeline.timing(y).extra});
        wait_for(y, -latency);
    }
    return shape;
}

Graph block_graph(const Timeline& timeline, StreamShape& shape, StreamShape::Graphs which, Index length) {
    return capture_for_saving([&] { return Emitter(timeline, shape, which, length).run(); });
}

}  // namespace fluxnn::detail::stream
