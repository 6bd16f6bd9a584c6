#include "stream/pass.hpp"

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/axes.hpp>

#include "stream/loops.hpp"

namespace fluxnn::detail::stream {
namespace {

using Kind = Motion::Kind;

Tensor outline(const Shape& shape, DType dtype) { return empty(shape, dtype, Device::shape_only()); }
Index length_of(const Tensor& x, Index axis) { return x.shape()[axis]; }
Tensor first_cells(const Tensor& x, Index axis, Index count) { return sliced_view(x, axis, 0, count); }
Tensor last_cells(const Tensor& x, Index axis, Index count) {
    return sliced_view(x, axis, length_of(x, axis) - count, count);
}

Tensor surround(const Tensor& x, const Ints& widths, Scalar value) {
    Shape shape = x.shape();
    for (Index axis = 0; axis < x.rank(); ++axis) {
        shape[axis] += widths[2 * axis] + widths[2 * axis + 1];
    }
    return shape == x.shape() ? x
                              : perform("pad", op::PadConstant{widths, {value}}, {x}, {outline(shape, x.dtype())})[0];
}

/// A history, as one pass sees it.
struct Slot {
    Tensor cells;
    Index axis;
    Index kept;
    std::size_t index;
};

class Emitter {
public:
    Emitter(const Timeline& timeline, Index length, bool is_first, Freezer& freezer, std::vector<History>& histories)
        : line_(timeline),
          values_(timeline.trace.values),
          length_(length),
          is_first_(is_first),
          freezer_(freezer),
          histories_(histories) {}

    Tensors run(std::size_t inputs) {
        for (ValueId input = 0; std::cmp_less(input, inputs); ++input) {
            values_[input] = freezer_.variable(outline_of(input).shape(), values_[input].dtype());
        }
        for (std::size_t i = 0; i < line_.motions.size(); ++i) {
            const Step& step = line_.trace.steps[i];
            assign(step, results_of(step, line_.motions[i]));
        }
        Tensors outputs;
        for (const ValueId output : line_.trace.outputs) {
            outputs.push_back(delayed(output, 0));
        }
        return outputs;
    }

    std::vector<Index> added;

private:
    Tensor outline_of(ValueId value) const {
        if (value == absent) {
            return {};
        }
        const Timing& timing = line_.timings[value];
        const Tensor& x = line_.trace.values[value];
        return outline(with_length(x.shape(), timing.axis, timing.outer * line_.cells(value, length_, is_first_)),
                       x.dtype());
    }

    void assign(const Step& step, const Tensors& results) {
        for (std::size_t i = 0; i < step.outputs.size(); ++i) {
            if (step.outputs[i] != absent) {
                values_[step.outputs[i]] = results[i];
            }
        }
    }

    Slot next_slot(const Tensor& like, Index axis, Layout layout, Index kept, Index most_added) {
        if (is_first_) {
            histories_.emplace_back(outline(with_length(like.shape(), axis, 1), like.dtype()), axis, layout, kept,
                                    most_added);
        }
        // A later pass may have the value in another layout than the first did.
        const History& history = histories_[added.size()];
        const Shape shape = with_length(like.shape(), axis, history.length());
        added.push_back(0);
        return {freezer_.variable(shape, like.dtype(), history.layout()), axis, kept, added.size() - 1};
    }

    void remember(const Slot& slot, const Tensor& x) {
        const Index count = is_first_ ? slot.kept : length_of(x, slot.axis);
        emit("history", op::Copy{}, sliced_view(slot.cells, slot.axis, is_first_ ? 0 : slot.kept, count),
             last_cells(x, slot.axis, count));
        added[slot.index] = is_first_ ? 0 : count;
    }

    /// The `kept` cells before those of `x`, then its own, and then perhaps some that mean nothing.
    Tensor with_history(const Tensor& x, Index axis, Layout layout, Index kept, Index rate) {
        if (kept == 0) {
            return x;
        }
        const Slot slot = next_slot(x, axis, layout, kept, rate);
        remember(slot, x);
        return is_first_ ? x : slot.cells;
    }

    /// A state that one block leaves for the next.
    Slot state_slot(const Tensor& like) {
        return next_slot(outline({1, like.size()}, like.dtype()), 0, Layout::channels_first, 1, 1);
    }
    static Tensor state_in(const Slot& slot, const Shape& shape) {
        return reshaped(first_cells(slot.cells, 0, 1), shape);
    }
    void leave_state(const Slot& slot, const Tensor& state) { remember(slot, reshaped(state, {1, state.size()})); }

    /// The first `count` cells of each sequence of a value, once `kept` earlier ones have been put before them.
    Tensor held_back(const Tensor& x, const Timing& timing, Index kept, Index count) {
        Shape shape = with_length(x.shape(), timing.axis, length_of(x, timing.axis) / timing.outer);
        const Index axis = timing.axis + (timing.outer > 1 ? 1 : 0);
        if (timing.outer > 1) {
            shape.insert(timing.axis, timing.outer);
        }
        const Tensor apart = timing.outer > 1 ? reshaped(x, shape) : x;
        const Tensor cells = first_cells(with_history(apart, axis, apart.layout(), kept, timing.rate), axis, count);
        return timing.outer > 1 ? reshaped(cells, with_length(x.shape(), timing.axis, timing.outer * count)) : cells;
    }

    Tensor delayed(ValueId value, Index lead) {
        const Timing& timing = line_.timings[value];
        const Index count = line_.cells(value, length_, false) + (is_first_ ? lead : 0);
        return timing.lead == lead ? values_[value] : held_back(values_[value], timing, timing.lead - lead, count);
    }

    /// The step's signals at one time, and its constants at their length.
    Tensors inputs_of(const Step& step, const Motion& motion) {
        Tensors inputs;
        Index length = 0;
        for (const ValueId input : step.inputs) {
            const bool is_signal = input != absent && !line_.trace.is_constant(input);
            inputs.push_back(is_signal ? delayed(input, motion.lead) : input != absent ? values_[input] : Tensor());
            length = is_signal ? length_of(inputs.back(), line_.timings[input].axis) : length;
        }
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (const ValueId input = step.inputs[i];
                input != absent && line_.trace.is_constant(input) && line_.timings[input].axis >= 0) {
                inputs[i] = broadcast_to(inputs[i], with_length(inputs[i].shape(), line_.timings[input].axis, length));
            }
        }
        return inputs;
    }

    Tensor padded_at_first(const Tensor& x, Index axis, Index count, double value) const {
        Ints widths = Ints::filled(2 * x.rank(), 0);
        widths[2 * axis] = count;
        return is_first_ ? surround(x, widths, value) : x;
    }

    /// A convolution or a pool, without padding in time. It reads its history where that lies.
    Tensor slide(const Step& step, Op op, const Motion& motion, Tensors inputs, const Tensor& result) {
        const Timing& in = line_.timings[step.inputs[0]];
        auto* pool = std::get_if<op::Pool>(&op);
        const bool spreads = motion.kind == Kind::spread;
        const bool takes_largest = pool != nullptr && pool->geometry.kind == PoolKind::max;
        const Tensor x = padded_at_first(inputs[0], in.axis, spreads ? motion.kept : motion.before,
                                         takes_largest ? -std::numeric_limits<double>::infinity() : 0);
        const Tensor all = with_history(x, in.axis, Layout::channels_last, motion.kept, in.rate);
        const Tensor wanted = first_cells(all, in.axis, length_of(x, in.axis) + (is_first_ ? 0 : motion.kept));
        inputs[0] = spreads || is_dense(wanted, Layout::channels_last) ? wanted : all;
        AxisGeometry& axis =
            (pool != nullptr ? pool->geometry.window : std::get<op::Convolve>(op).geometry.window).axes[in.axis - 2];
        axis.input = length_of(spreads ? result : inputs[0], in.axis);
        axis.output = length_of(spreads ? inputs[0] : result, in.axis);
        axis.before = spreads ? motion.kept * motion.stride - (is_first_ ? motion.before : 0) : 0;
        axis.after = 0;
        return perform(step.name, op, inputs, {result})[0];
    }

    Tensor window(const Step& step, const Motion& motion, const Tensors& inputs, const Tensor& result) {
        const Timing& in = line_.timings[step.inputs[0]];
        const Index cells = line_.cells(step.outputs[0], length_, is_first_);
        if (step.as<op::Reshape>()) {
            return reshaped(held_back(inputs[0], in, motion.kept, cells * motion.stride), result.shape());
        }
        if (const auto* slice = step.as<op::Slice>()) {
            const Tensor x =
                last_cells(inputs[0], in.axis, length_of(inputs[0], in.axis) + (is_first_ ? motion.before : 0));
            return sliced_view(with_history(x, in.axis, x.layout(), motion.kept, in.rate), in.axis,
                               slice->first + motion.before, cells, motion.stride);
        }
        Tensor y = slide(step, step.op, motion, inputs, result);
        if (const auto* pool = step.as<op::Pool>();
            pool != nullptr && pool->geometry.kind == PoolKind::mean_without_padding && motion.before > 0) {
            y = y /
                slide(step, step.op, motion, {ones_like(inputs[0])}, result);  // the share of each window that is real
        }
        return y;
    }

    Tensor pad(const Step& step, const Tensors& inputs) const {
        const Index axis = line_.timings[step.outputs[0]].axis;
        if (const auto* given = step.as<op::PadConstant>()) {
            Ints widths = given->widths;
            widths[2 * axis] = is_first_ ? widths[2 * axis] : 0;
            widths[2 * axis + 1] = 0;
            return surround(inputs[0], widths, given->value.value);
        }
        const auto signal =
            std::ranges::find_if(step.inputs, [&](ValueId part) { return !line_.trace.is_constant(part); });
        const auto end = inputs.begin() + (signal - step.inputs.begin()) + 1;
        return is_first_ ? cat(Tensors(inputs.begin(), end), axis) : end[-1];
    }

    Tensor repeat(const Step& step, const Motion& motion, const Tensor& x, const Tensor& result) const {
        const Index axis = step.as<op::Gather>()->axis;
        std::vector<Index> cells(length_of(result, axis));
        for (Index i = 0; i < std::ssize(cells); ++i) {
            cells[i] = std::max<Index>(i - (is_first_ ? motion.before : 0), 0) / motion.stride;
        }
        const Tensor index = tensor<Index>(with_length(Ints::filled(x.rank(), 1), axis, std::ssize(cells)), cells);
        return result.shape() == x.shape() ? x : perform(step.name, op::Gather{axis, true}, {x, index}, {result})[0];
    }

    Tensor running_sum(const Step& step, const Tensors& inputs, const Tensor& result) {
        const Index axis = step.as<op::Cumsum>()->axis;
        // In float64, as the op itself sums.
        const Tensor x = is_floating(result.dtype()) ? f64(inputs[0]) : inputs[0];
        const DType wide = is_floating(result.dtype()) ? DType::float64 : result.dtype();
        Tensor y = perform(step.name, step.op, {x}, {outline(result.shape(), wide)})[0];
        const Slot total = state_slot(last_cells(y, axis, 1));
        y = is_first_ ? y : y + state_in(total, with_length(y.shape(), axis, 1));
        leave_state(total, last_cells(y, axis, 1));
        return cast(y, result.dtype());
    }

    Tensor recurrence(const Step& step, Tensors inputs, const Tensor& result) {
        constexpr std::size_t hidden = 3;  // and then an LSTM's memory
        Tensors outlines{result};
        std::vector<Slot> slots;
        for (std::size_t i = hidden; i < hidden + 2 && !inputs[i].is_none(); ++i) {
            slots.push_back(state_slot(inputs[i]));
            outlines.push_back(inputs[i]);
            inputs[i] = is_first_ ? inputs[i] : state_in(slots.back(), inputs[i].shape());
        }
        outlines.resize(5);
        const Tensors outputs = perform(step.name, step.op, inputs, outlines);
        for (std::size_t i = 0; i < slots.size(); ++i) {
            leave_state(slots[i], outputs[i + 1]);
        }
        return outputs[0];
    }

    Tensor take_turn(const Step& owner, const Loop::Body& body, const Tensors& sources, Index turn) {
        for (const Step& step : body.steps) {
            if (const auto source = std::ranges::find(owner.inputs, step.inputs[0]); source != owner.inputs.end()) {
                assign(step,
                       {sliced_view(sources[source - owner.inputs.begin()], step.as<op::Slice>()->axis, turn, 1)});
                continue;
            }
            Tensors inputs;
            Tensors outlines;
            for (const auto& [ids, from, to] : {std::tuple{&step.inputs, &std::as_const(values_), &inputs},
                                                {&step.outputs, &line_.trace.values, &outlines}}) {
                for (const ValueId id : *ids) {
                    to->push_back(id != absent ? (*from)[id] : Tensor());
                }
            }
            assign(step, perform(step.name, step.op, inputs, outlines));
        }
        return values_[body.result];
    }

    Tensor loop(const Step& step, const Tensors& sources) {
        const Loop& loop = *step.loop;
        std::vector<Slot> slots;
        for (const Loop::Carried& carried : loop.carried) {
            const Tensor& like = line_.trace.values[carried.state];
            slots.push_back(state_slot(like));
            values_[carried.state] = state_in(slots.back(), like.shape());
        }
        Tensors results;
        for (Index turn = 0; turn < length_of(sources[0], loop.axes[0]); ++turn) {
            const bool starts = is_first_ && turn == 0;
            results.push_back(take_turn(step, starts ? loop.first : loop.later, sources, turn));
            for (const Loop::Carried& carried : loop.carried) {
                values_[carried.state] = values_[starts ? carried.first : carried.next];
            }
        }
        for (std::size_t i = 0; i < slots.size(); ++i) {
            leave_state(slots[i], values_[loop.carried[i].state]);
        }
        return cat(results, step.as<op::Concatenate>()->axis);
    }

    Tensors results_of(const Step& step, const Motion& motion) {
        const Tensors inputs = inputs_of(step, motion);
        Tensors outlines;
        std::ranges::transform(step.outputs, std::back_inserter(outlines), [&](ValueId y) { return outline_of(y); });
        switch (motion.kind) {
            case Kind::nothing: break;
            case Kind::window: return {window(step, motion, inputs, outlines[0])};
            case Kind::spread: return {slide(step, step.op, motion, inputs, outlines[0])};
            case Kind::repeat: return {repeat(step, motion, inputs[0], outlines[0])};
            case Kind::pad: return {pad(step, inputs)};
            case Kind::running_sum: return {running_sum(step, inputs, outlines[0])};
            case Kind::recurrence: return {recurrence(step, inputs, outlines[0])};
            case Kind::loop: return {loop(step, inputs)};
        }
        return perform(step.name, step.op, inputs, outlines);
    }

    const Timeline& line_;
    Tensors values_;
    Index length_;
    bool is_first_;
    Freezer& freezer_;
    std::vector<History>& histories_;
};

}  // namespace

Pass plan_pass(const Timeline& timeline, std::size_t inputs, Index length, bool is_first, Freezer& freezer,
               std::vector<History>& histories) {
    std::vector<Index> added;
    FrozenPlan plan = freezer.freeze([&] {
        Emitter emitter(timeline, length, is_first, freezer, histories);
        Tensors outputs = emitter.run(inputs);
        added = emitter.added;
        return outputs;
    });
    return {length, std::move(plan), std::move(added)};
}

}  // namespace fluxnn::detail::stream
