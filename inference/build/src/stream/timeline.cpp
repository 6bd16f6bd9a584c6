#include "stream/timeline.hpp"

#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/text.hpp>

#include <numeric>

#include "stream/loops.hpp"

namespace fluxnn::detail::stream {
namespace {

using Kind = Motion::Kind;

constexpr const char* reads_the_future = "it reads the future. A causal layer pads on the left only, as CausalPad does";
constexpr const char* mixes_all_times = "it mixes all times, or picks among them";
constexpr const char* depends_on_length = "what it does depends on the signal's length, or on the place in it";

Index floor_div(Index a, Index b) { return a / b - (a % b < 0 ? 1 : 0); }

Index product(const Shape& shape, Index first, Index end) {
    return std::accumulate(shape.begin() + first, shape.begin() + end, Index{1}, std::multiplies<>());
}

const Geometry* window_of(const Op& op) {
    const auto* convolve = std::get_if<op::Convolve>(&op);
    const auto* pool = std::get_if<op::Pool>(&op);
    return convolve != nullptr ? &convolve->geometry.window : pool != nullptr ? &pool->geometry.window : nullptr;
}

Op without_lengths(Op op) {
    if (const Geometry* window = window_of(op)) {
        for (AxisGeometry& axis : const_cast<Geometry*>(window)->axes) {
            axis.input = axis.output = 0;
        }
    }
    return op;
}

/// Whether an op that keeps the length of `axis` moves values along it, or compares them.
bool works_along(const Op& any, Index axis) {
    return std::visit(
        [&]<class Kind>(const Kind& how) {
            if constexpr (requires { how.axes.contains(axis); }) {
                return how.axes.contains(axis);
            } else if constexpr (requires { how.axis; }) {
                return how.axis == axis;
            } else if constexpr (std::same_as<Kind, op::SliceGradient>) {
                return how.slice.axis == axis;
            } else {
                return std::same_as<Kind, op::BatchNorm> || std::same_as<Kind, op::PoolGradient>;
            }
        },
        any);
}

/// Goes through two traces side by side. It throws a Refusal.
class Analysis {
public:
    Analysis(Timeline& timeline, const Trace& longer, Index blocks)
        : line_(timeline), trace_(timeline.trace), longer_(longer), blocks_(blocks) {}

    void run(const Ints& input_axes) {
        line_.timings.resize(trace_.values.size());
        for (Index i = 0; i < input_axes.size(); ++i) {
            line_.timings[i] = {.axis = input_axes[i], .rate = line_.block};
        }
        for (std::size_t i = 0; i < trace_.steps.size(); ++i) {
            step_ = &trace_.steps[i];
            require(i < longer_.steps.size(), depends_on_length);
            twin_ = &longer_.steps[i];
            line_.motions.push_back(follow_step());
        }
        std::ranges::for_each(trace_.outputs, [&](ValueId output) { check_output(output); });
    }

private:
    void require(bool holds, std::string_view reason) const {
        if (!holds) {
            throw Refusal{step_ != nullptr ? step_->ordinal : -1,
                          std::string(reason)};  // NOLINT(hicpp-exception-baseclass)
        }
    }

    /// The one axis on which the two differ, or -1.
    Index growing_axis(const Tensor& x, const Tensor& twin) const {
        require(x.rank() == twin.rank(), depends_on_length);
        Index found = -1;
        for (Index axis = 0; axis < x.rank(); ++axis) {
            if (x.shape()[axis] != twin.shape()[axis]) {
                require(std::exchange(found, axis) < 0, mixes_all_times);
            }
        }
        return found;
    }

    /// What all of the step's signals have in common. The axis is that of the first.
    Timing join_inputs() const {
        std::optional<Timing> joined;
        for (const ValueId input : step_->inputs) {
            if (input != absent && !trace_.is_constant(input)) {
                const Timing& own = line_.timings[input];
                joined = joined.value_or(own);
                require(own.outer == joined->outer && own.rate == joined->rate, mixes_all_times);
                joined->lead = std::min(joined->lead, own.lead);
                joined->spoiler = own.sound < joined->sound ? own.spoiler : joined->spoiler;
                joined->sound = std::min(joined->sound, own.sound);
            }
        }
        require(joined.has_value(), depends_on_length);
        return joined.value_or(Timing());
    }

    /// A constant may grow with the signal only by repeating itself.
    void check_constants(std::size_t count) {
        for (std::size_t i = 0; i < count; ++i) {
            const ValueId input = step_->inputs[i];
            const ValueId twin = twin_->inputs[i];
            require((input == absent) == (twin == absent), depends_on_length);
            if (input == absent || !trace_.is_constant(input)) {
                continue;
            }
            require(longer_.is_constant(twin), depends_on_length);
            Tensor& x = trace_.values[input];
            const Index axis = line_.timings[input].axis = growing_axis(x, longer_.values[twin]);
            const Tensor cell = axis >= 0 && x.size() > 0 ? sliced_view(x, axis, 0, 1) : x;
            for (const Tensor& whole : {x, longer_.values[twin]}) {
                require(cell.size() > 0 || axis < 0, depends_on_length);
                require(have_equal_values(whole, axis < 0 ? cell : broadcast_to(cell, whole.shape())),
                        depends_on_length);
            }
            x = cell;
        }
    }

    /// The axis and the lengths of an output, which the traces show.
    Timing observed(std::size_t index, const Timing& in) const {
        const Tensor& y = trace_.values[step_->outputs[index]];
        const Tensor& twin = longer_.values[twin_->outputs[index]];
        Timing out = in;
        out.axis = growing_axis(y, twin);
        require(out.axis >= 0, mixes_all_times);
        if (step_->as<op::Reshape>()) {
            const Index sequences = product(trace_.values[step_->inputs[0]].shape(), 0, in.axis) * in.outer;
            out.outer = sequences / product(y.shape(), 0, out.axis);
            require(out.outer * product(y.shape(), 0, out.axis) == sequences && y.shape()[out.axis] % out.outer == 0,
                    mixes_all_times);
        }
        out.rate = (twin.shape()[out.axis] - y.shape()[out.axis]) / out.outer;
        out.extra = y.shape()[out.axis] / out.outer - blocks_ * out.rate;
        require(out.rate > 0, depends_on_length);
        return out;
    }

    void require_whole_strides(const Timing& in, Index stride) const {
        require(in.rate % stride == 0,
                text("a block of ", line_.block, " is no multiple of the product of the strides"));
    }

    /// Cell j reads up to cell j * stride + span - 1 of the input, with `before` cells put in front of that.
    Motion window(const Timing& in, Timing& out, Index span, Index stride, Index before) const {
        require_whole_strides(in, stride);
        out = observed(0, in);
        require(out.rate * stride == in.rate, mixes_all_times);
        const auto windows_in = [&](Index cells) { return floor_div(cells + before - span, stride) + 1; };
        out.lead = std::min(windows_in(in.lead), (in.lead + before) / stride);
        out.sound = windows_in(in.sound);
        require(out.lead >= 0, reads_the_future);
        return {Kind::window, in.lead, stride, before, in.lead + before - out.lead * stride};
    }

    /// Each cell of the input decides `stride` more, after `before` others.
    Motion widening(Kind kind, const Timing& in, Timing& out, Index stride, Index before, Index kept = 0) const {
        out = observed(0, in);
        require(out.rate == in.rate * stride, mixes_all_times);
        out.lead = in.lead * stride + before;
        out.sound = in.sound * stride + before;
        require(out.lead >= 0, reads_the_future);
        return {kind, in.lead, stride, before, kept};
    }

    Motion follow_window(const AxisGeometry& axis, const Timing& in, Timing& out) const {
        require(!axis.adaptive, mixes_all_times);
        require(std::ranges::all_of(
                    step_->inputs,
                    [&](ValueId x) { return x == step_->inputs[0] || x == absent || trace_.is_constant(x); }),
                mixes_all_times);
        const auto* convolve = step_->as<op::Convolve>();
        require(convolve == nullptr || convolve->pass != op::Convolve::Pass::filter, mixes_all_times);
        return convolve != nullptr && convolve->pass == op::Convolve::Pass::data
                   ? widening(Kind::spread, in, out, axis.stride, -axis.before, (axis.span() - 1) / axis.stride)
                   : window(in, out, axis.span(), axis.stride, axis.before);
    }

    Motion follow_reshape(const Timing& in, Timing& out) const {
        const Timing seen = observed(0, in);
        if (seen.rate >= in.rate) {
            return widening(Kind::nothing, in, out, seen.rate / in.rate, 0);
        }
        return window(in, out, in.rate / seen.rate, in.rate / seen.rate, 0);
    }

    /// Edge padding and nearest upsampling.
    Motion follow_gather(const Timing& in, Timing& out) const {
        const Index stride = std::max<Index>(observed(0, in).rate / in.rate, 1);
        Index before = -1;
        for (const auto& [trace, step] : {std::pair<const Trace*, const Step*>{&trace_, step_}, {&longer_, twin_}}) {
            const Tensor& index = trace->values[step->inputs[1]];
            require(trace->is_constant(step->inputs[1]) && index.size() == index.shape()[in.axis], mixes_all_times);
            const std::vector<Index> cells = index.to_vector<Index>();
            before = before >= 0 ? before : std::ranges::find(cells, 1) - cells.begin() - stride;
            const Index end = before + stride * trace->values[step->inputs[0]].shape()[in.axis];
            for (Index i = 0; i < std::min(end, std::ssize(cells)); ++i) {
                require(before >= 0 && cells[i] == std::max<Index>(i - before, 0) / stride, reads_the_future);
            }
        }
        return widening(Kind::repeat, in, out, stride, before);
    }

    Motion follow_concatenation(const Timing& in, Timing& out) const {
        Index before = 0;
        Index signals = 0;
        for (const ValueId part : step_->inputs) {
            signals += line_.timings[part].axis >= 0 ? 1 : 0;
            before += signals == 0 ? trace_.values[part].shape()[in.axis] : 0;
        }
        require(signals == 1, mixes_all_times);
        return widening(Kind::pad, in, out, 1, before);
    }

    /// For a step whose own axis is time.
    std::optional<Motion> follow_along_time(const Timing& in, Timing& out) const {
        const auto* surround = step_->as<op::PadConstant>();
        if (const Geometry* geometry = window_of(step_->op); geometry != nullptr && in.axis >= 2) {
            return follow_window(geometry->axes[in.axis - 2], in, out);
        }
        if (surround != nullptr && surround->widths[2 * in.axis] + surround->widths[2 * in.axis + 1] > 0) {
            return widening(Kind::pad, in, out, 1, surround->widths[2 * in.axis]);
        }
        if (const auto* recur = step_->as<op::Recur>(); recur != nullptr && in.axis == 1) {
            require(!recur->reverse, reads_the_future);
            require(step_->inputs[5] == absent, depends_on_length);
            return widening(Kind::recurrence, in, out, 1, 0);
        }
        if (!works_along(step_->op, in.axis)) {
            return std::nullopt;
        }
        if (const auto* slice = step_->as<op::Slice>()) {
            const Index dropped = std::min(slice->first, in.lead);
            observed(0, in);
            return window(in, out, slice->first - dropped + 1, slice->step, -dropped);
        }
        if (step_->as<op::Concatenate>() || step_->as<op::Gather>()) {
            return step_->as<op::Gather>() ? follow_gather(in, out) : follow_concatenation(in, out);
        }
        require(step_->as<op::Cumsum>() != nullptr, step_->as<op::Reverse>() ? reads_the_future : mixes_all_times);
        return widening(Kind::running_sum, in, out, 1, 0);
    }

    Motion follow_loop(const Timing& in, Timing& out) const {
        require(twin_->loop && do_the_same(trace_, *step_->loop, longer_, *twin_->loop), depends_on_length);
        for (std::size_t i = 0; i < step_->inputs.size(); ++i) {
            require(line_.timings[step_->inputs[i]].axis == step_->loop->axes[i] && in.outer == 1, mixes_all_times);
        }
        return widening(Kind::loop, in, out, 1, 0);
    }

    Motion follow_step() {
        require(
            without_lengths(step_->op) == without_lengths(twin_->op) && step_->inputs.size() == twin_->inputs.size(),
            depends_on_length);
        const Timing in = join_inputs();
        const auto* gather = step_->as<op::Gather>();
        const bool gathers_times = gather != nullptr && line_.timings[step_->inputs[0]].axis == gather->axis;
        check_constants(gathers_times ? 1 : step_->inputs.size());
        Timing out;
        std::optional<Motion> motion;
        if (step_->loop || step_->as<op::Reshape>()) {
            motion = step_->loop ? follow_loop(in, out) : follow_reshape(in, out);
        } else if (gather == nullptr || gathers_times || !trace_.is_constant(step_->inputs[0]) ||
                   line_.timings[step_->inputs[0]].axis >= 0) {
            motion = follow_along_time(in, out);
            require(
                !motion || (in.outer == 1 && (step_->as<op::Concatenate>() || !trace_.is_constant(step_->inputs[0]))),
                mixes_all_times);
        }
        for (std::size_t i = 0; i < step_->outputs.size(); ++i) {
            if (step_->outputs[i] != absent) {
                Timing own = motion && i == 0 ? out : observed(i, in);
                require(motion || (own.rate == in.rate && own.extra == in.extra), mixes_all_times);
                own.spoiler = own.sound < std::min<Index>(own.extra, own.lead + 1) && own.spoiler < 0 ? step_->ordinal
                                                                                                      : own.spoiler;
                own.sound = std::min(own.sound, own.extra);
                line_.timings[step_->outputs[i]] = own;
                line_.unit = std::lcm(line_.unit, line_.block / std::gcd(line_.block, own.rate));
            }
        }
        return motion.value_or(Motion{.lead = in.lead});
    }

    void check_output(ValueId output) {
        const auto maker = std::ranges::find_if(
            trace_.steps, [&](const Step& step) { return std::ranges::count(step.outputs, output) > 0; });
        step_ = maker != trace_.steps.end() ? &*maker : nullptr;
        const Timing& timing = line_.timings[output];
        require(!trace_.is_constant(output) && timing.outer == 1, "an output has no axis for time alone");
        require(timing.extra == 0, text("its output has ", std::abs(timing.extra),
                                        timing.extra > 0 ? " more" : " fewer", " cells than the signal gives it"));
        if (timing.sound < 0) {
            throw Refusal{timing.spoiler, reads_the_future};  // NOLINT(hicpp-exception-baseclass)
        }
    }

    Timeline& line_;
    Trace& trace_;
    const Trace& longer_;
    Index blocks_;  ///< in the shorter signal
    const Step* step_ = nullptr;
    const Step* twin_ = nullptr;
};

Tensors lengthened(const Tensors& blocks, const Ints& axes, Index count) {
    Tensors signals;
    for (const Tensor& x : blocks) {
        const Index axis = axes[std::ssize(signals)];
        signals.push_back(empty(with_length(x.shape(), axis, x.shape()[axis] * count), x.dtype(), x.device()));
    }
    return signals;
}

}  // namespace

Timeline find_timeline(const Layer& model, const Tensors& blocks, const Ints& axes) {
    const Index block = blocks[0].shape()[axes[0]];
    std::string complaint;
    // A window without padding may fit only the longer signal.
    for (const Index length : {64, 1 << 16}) {
        const Index count = std::max<Index>(4, ceil_div(length, block));
        try {
            Timeline timeline{trace_model(model, lengthened(blocks, axes, count)), {}, {}, block};
            Trace longer = trace_model(model, lengthened(blocks, axes, count + 1));
            roll_up_loops(timeline.trace, longer);
            Analysis(timeline, longer, count).run(axes);
            return timeline;
        } catch (const ShapeError& error) {
            complaint = complaint.empty() ? error.what() : complaint;
        } catch (const Refusal& refusal) {
            trace_model(model, lengthened(blocks, axes, count), refusal);
            throw ArgumentError("Streamer", "the model cannot be streamed, because " + refusal.reason);
        }
    }
    trace_model(model, blocks);  // if a block does not fit either, that is the error
    throw ArgumentError("Streamer", "the model cannot be streamed, because it takes only some lengths. " + complaint);
}

}  // namespace fluxnn::detail::stream
