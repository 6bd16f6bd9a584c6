#include "stream/timeline.hpp"

#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/text.hpp>

#include <numeric>

#include "loops.hpp"

namespace fluxnn::detail::stream {
namespace {

using Kind = Motion::Kind;

constexpr const char* reads_the_future =
    "it reads the future. A causal layer pads on the left only, as CausalPad does, and .look_ahead takes other padding";
constexpr const char* reads_all_of_the_future = "it reads the future, up to the signal's end";
constexpr const char* copies_its_padding =
    "it reads the future, and looking ahead takes only padding that is one constant";
constexpr const char* mixes_all_times = "it mixes all times, or mixes them in a way that a stream cannot follow";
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

/// Whether the node moves values along an axis, or combines them. A view or a product may just give time another axis,
/// and its result's shape shows if it does more.
bool works_along(const Node& node, Index axis) {
    return !node.as<op::Permute>() && !node.as<op::Reshape>() && !node.as<op::Matmul>() &&
           node.call().mixed_axes().contains(axis);
}

/// Follows time through a graph, node by node. It throws a Refusal.
class Analysis {
public:
    /// `longer` is the model's graph at a much greater length.
    Analysis(const DynamicGraph& dynamic, const Graph& longer, Index block, bool looks_ahead)
        : looks_ahead_(looks_ahead),
          dynamic_(dynamic),
          graph_(dynamic.graph()),
          longer_(longer),
          uses_(graph_.uses()),
          tells_place_(graph_.buffers.size()),
          line_{graph_, Tensors(graph_.buffers.size()), std::vector<Timing>(graph_.buffers.size()), {}, block} {}

    Timeline run(const Ints& input_axes) {
        const std::vector<bool> is_signal = signals_in(graph_);
        find_constants(is_signal);
        for (Index i = 0; i < input_axes.size(); ++i) {
            line_.timing(graph_.inputs[i]) = {.axis = input_axes[i], .rate = line_.block};
        }
        line_.graph.nodes.clear();
        for (const Node& node : graph_.nodes) {
            node_ = &node;
            if (!is_signal[buffer_of(node.call().result())]) {
                note_places();
                continue;
            }
            line_.motions.push_back(follow_node());
            line_.graph.nodes.push_back(node);
        }
        std::ranges::for_each(graph_.outputs, [&](const Tensor& output) { check_output(output); });
        return std::move(line_);
    }

private:
    void require(bool holds, std::string_view reason) const {
        if (!holds) {
            throw Refusal{node_ != nullptr ? node_->ordinal : -1,
                          std::string(reason)};  // NOLINT(hicpp-exception-baseclass)
        }
    }

    void find_constants(const std::vector<bool>& is_signal) {
        Tensors wanted;
        line_.graph.for_each_operand([&](const Tensor& x) {
            if (!is_signal[buffer_of(x)]) {
                wanted.push_back(x);
            }
        });
        const Tensors values = constant_values(graph_, wanted);
        for (std::size_t i = 0; i < wanted.size(); ++i) {
            line_.constants[buffer_of(wanted[i])] = values[i];
        }
    }

    bool grows(const Tensor& x) const {
        return !x.is_none() && std::ranges::any_of(dynamic_.shape(x), &Length::varies);
    }

    /// The one axis that follows the signal's length, or -1.
    Index growing_axis(const Tensor& x) const {
        const Lengths shape = dynamic_.shape(x);
        require(std::ranges::count_if(shape, &Length::varies) <= 1, mixes_all_times);
        const auto found = std::ranges::find_if(shape, &Length::varies);
        return found != shape.end() ? found - shape.begin() : -1;
    }

    /// Marks the results of a node without a signal if they may tell the signal's length, or a place in it. That their
    /// values are alike at the lengths tried proves nothing.
    void note_places() {
        const OpCall call = node_->call();
        const Lengths shape = dynamic_.shape(call.result());
        const bool from_growing = std::ranges::any_of(node_->inputs, [&](const Tensor& x) { return grows(x); });
        bool tells = dynamic_.number(*node_).varies() && !(node_->as<op::Slice>() && from_growing);
        if (!node_->as<op::Fill>() && !node_->as<op::Broadcast>() && !(node_->as<op::Slice>() && from_growing)) {
            tells = tells || from_growing != grows(call.result());
            for (Index axis = 0; axis < std::ssize(shape); ++axis) {
                tells = tells || (shape[axis].varies() && works_along(*node_, axis));
            }
        }
        for_each_present(node_->inputs, [&](const Tensor& x) { tells = tells || tells_place_[buffer_of(x)]; });
        for_each_present(node_->outputs, [&](const Tensor& y) { tells_place_[buffer_of(y)] = tells; });
    }

    /// What all of the node's signals have in common. The axis is that of the first.
    Timing join_inputs() const {
        std::optional<Timing> joined;
        for (const Tensor& input : node_->inputs) {
            if (line_.is_signal(input)) {
                const Timing& own = line_.timing(input);
                joined = joined.value_or(own);
                require(own.outer == joined->outer && own.rate == joined->rate, mixes_all_times);
                joined->lead = std::min(joined->lead, own.lead);
                joined->first_overreach = own.valid < joined->valid ? own.first_overreach : joined->first_overreach;
                joined->valid = std::min(joined->valid, own.valid);
            }
        }
        return joined.value_or(Timing());
    }

    /// A constant may grow with the signal only by repeating itself.
    void check_constants(std::size_t count) {
        for (const Tensor& input : std::span(node_->inputs).first(count)) {
            if (!line_.is_constant(input)) {
                continue;
            }
            require(!tells_place_[buffer_of(input)], depends_on_length);
            if (const Index axis = line_.timing(input).axis = growing_axis(input); axis >= 0) {
                Tensor& x = line_.constants[buffer_of(input)];
                require(x.size() > 0 && have_equal_values(x, broadcast_view(sliced_view(x, axis, 0, 1), x.shape())),
                        depends_on_length);
                x = sliced_view(x, axis, 0, 1);
            }
        }
    }

    /// The axis and the lengths of an output, as they follow the signal's.
    Timing observed(std::size_t index, const Timing& in) const {
        const Tensor& y = node_->outputs[index];
        Timing out = in;
        out.axis = growing_axis(y);
        require(out.axis >= 0, mixes_all_times);
        if (node_->as<op::Reshape>()) {
            const Index sequences = product(node_->inputs[0].shape(), 0, in.axis) * in.outer;
            out.outer = sequences / product(y.shape(), 0, out.axis);
            require(out.outer * product(y.shape(), 0, out.axis) == sequences && y.shape()[out.axis] % out.outer == 0,
                    mixes_all_times);
        }
        const Length signal = dynamic_.axis_length(0);
        const Length own = dynamic_.shape(y)[out.axis];
        out.rate = (own.at(1) - own.at(0)) / out.outer;  // the second sample is one block longer
        out.extra = own.at(0) / out.outer - signal.at(0) / line_.block * out.rate;
        require(out.rate > 0, depends_on_length);
        for (std::size_t i = 0; i < signal.samples().size(); ++i) {
            const Index blocks = (signal.at(i) - signal.at(0)) / line_.block;
            require(blocks < 0 || own.at(i) == own.at(0) + blocks * out.rate * out.outer, depends_on_length);
        }
        return out;
    }

    void require_whole_strides(const Timing& in, Index stride) const {
        require(in.rate % stride == 0,
                text("a block of ", line_.block, " is no multiple of the product of the strides"));
    }

    /// Frame j reads up to frame j * stride + span - 1 of the input, with `before` frames put in front of that.
    Motion window(const Timing& in, Timing& out, Index span, Index stride, Index before) const {
        require_whole_strides(in, stride);
        out = observed(0, in);
        require(out.rate * stride == in.rate, mixes_all_times);
        const auto windows_in = [&](Index frames) { return floor_div(frames + before - span, stride) + 1; };
        const bool pads_the_end = looks_ahead_ && out.extra > windows_in(in.extra);
        const Index lead = lead_for(in, pads_the_end);
        out.lead = windows_in(lead);
        out.valid = windows_in(in.valid);
        require(out.lead >= 0 || looks_ahead_, reads_the_future);
        return {Kind::window, lead, stride, before, lead + before - out.lead * stride, pads_the_end};
    }

    /// An op that pads the end has to wait for each frame until that is known to lie before it.
    static Index lead_for(const Timing& in, bool pads_the_end) {
        return pads_the_end ? std::min(in.lead, in.valid) : in.lead;
    }

    /// Each frame of the input decides `stride` more, after `before` others.
    Motion widening(Kind kind, const Timing& in, Timing& out, Index stride, Index before, Index kept = 0) const {
        out = observed(0, in);
        require(out.rate == in.rate * stride, mixes_all_times);
        const bool pads_the_end = looks_ahead_ && out.extra > in.extra * stride + before;
        const Index lead = lead_for(in, pads_the_end);
        out.lead = lead * stride + before;
        out.valid = in.valid * stride + before;
        require(out.lead >= 0 || looks_ahead_, reads_the_future);
        return {kind, lead, stride, before, kept, pads_the_end};
    }

    Motion follow_window(const AxisGeometry& axis, const Timing& in, Timing& out) const {
        require(!axis.adaptive, mixes_all_times);
        const auto is_other_signal = [&](const Tensor& x) {
            return line_.is_signal(x) && !is_same_view(x, node_->inputs[0]);
        };
        require(std::ranges::none_of(node_->inputs, is_other_signal), mixes_all_times);
        const auto* convolve = node_->as<op::Convolve>();
        require(convolve == nullptr || convolve->pass != op::Convolve::Pass::filter, mixes_all_times);
        return convolve != nullptr && convolve->pass == op::Convolve::Pass::data
                   ? widening(Kind::transposed, in, out, axis.stride, -axis.before, (axis.span() - 1) / axis.stride)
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
        require(line_.is_constant(node_->inputs[1]), mixes_all_times);
        for (const Graph* graph : {&graph_, &longer_}) {
            const Node& node = graph->nodes[node_ - graph_.nodes.data()];
            require(node.inputs[1].size() == node.inputs[1].shape()[in.axis], mixes_all_times);
            const std::vector<Index> frames = constant_values(*graph, {node.inputs[1]})[0].to_vector<Index>();
            before = before >= 0 ? before : std::ranges::find(frames, 1) - frames.begin() - stride;
            const Index end = before + stride * node.inputs[0].shape()[in.axis];
            for (Index i = 0; i < std::min<Index>(end, std::ssize(frames)); ++i) {
                require(before >= 0 && frames[i] == std::max<Index>(i - before, 0) / stride,
                        looks_ahead_ ? copies_its_padding : reads_the_future);
            }
        }
        const Motion motion = widening(Kind::repeat, in, out, stride, before);
        require(!motion.pads_the_end && (before == 0 || in.lead >= 0), copies_its_padding);
        return motion;
    }

    Motion follow_concatenation(const Timing& in, Timing& out) const {
        Index before = 0;
        Index signals = 0;
        for (const Tensor& part : node_->inputs) {
            signals += line_.timing(part).axis >= 0 ? 1 : 0;
            before += signals == 0 ? part.shape()[in.axis] : 0;
        }
        require(signals == 1, mixes_all_times);
        Motion motion = widening(Kind::pad, in, out, 1, before);
        for (const Tensor& part :
             motion.pads_the_end || in.lead < 0 ? std::span(node_->inputs) : std::span<const Tensor>()) {
            if (line_.is_signal(part) || part.size() == 0) {
                continue;
            }
            require(line_.timing(part).axis < 0, mixes_all_times);
            const Tensor values = copy_of(line_.constants[buffer_of(part)], DType::float64, Layout::channels_first);
            for (const double value : values.to_vector<double>()) {
                motion.padding = motion.padding.value_or(value);
                require(motion.padding->as<double>() == value, copies_its_padding);
            }
        }
        return motion;
    }

    /// For a node whose own axis is time.
    std::optional<Motion> follow_along_time(const Timing& in, Timing& out) const {
        const auto* padding = node_->as<op::PadConstant>();
        if (const Geometry* geometry = window_of(node_->op); geometry != nullptr && in.axis >= 2) {
            return follow_window(geometry->axes[in.axis - 2], in, out);
        }
        if (padding != nullptr && padding->widths[2 * in.axis] + padding->widths[2 * in.axis + 1] > 0) {
            Motion motion = widening(Kind::pad, in, out, 1, padding->widths[2 * in.axis]);
            motion.padding = padding->value.value;
            return motion;
        }
        if (const auto* recur = node_->as<op::Recur>(); recur != nullptr && in.axis == 1) {
            require(!recur->reverse, reads_all_of_the_future);
            require(node_->call().inputs[op::Recur::lengths].is_none(), depends_on_length);
            return widening(Kind::recurrence, in, out, 1, 0);
        }
        if (!works_along(*node_, in.axis)) {
            return std::nullopt;
        }
        if (const auto* slice = node_->as<op::Slice>()) {
            observed(0, in);
            return window(in, out, 1, slice->step, -slice->first);
        }
        if (node_->as<op::Concatenate>() || node_->as<op::Gather>()) {
            return node_->as<op::Gather>() ? follow_gather(in, out) : follow_concatenation(in, out);
        }
        require(node_->as<op::Cumsum>() != nullptr,
                node_->as<op::Reverse>() ? reads_all_of_the_future : mixes_all_times);
        return widening(Kind::running_sum, in, out, 1, 0);
    }

    /// Only the sequences may be signals, and nothing in a turn may follow the length.
    Motion follow_loop(const op::Loop& loop, const Timing& in) const {
        for (std::size_t i = 0; i < node_->inputs.size(); ++i) {
            const bool is_sequence = i >= loop.states && i < loop.states + loop.sequences;
            const Tensor& x = node_->inputs[i];
            require(x.is_none() || (line_.timing(x).axis == (is_sequence ? 0 : -1) && in.outer == 1), mixes_all_times);
        }
        for (const Graph* body : {loop.body.get(), loop.first.get()}) {
            for (const Node& node : body != nullptr ? std::span(body->nodes) : std::span<const Node>()) {
                require(!dynamic_.number(node).varies() && !grows(node.call().result()), depends_on_length);
            }
        }
        return {Kind::loop, in.lead};
    }

    Motion follow_node() {
        const auto* loop = node_->as<op::Loop>();
        require(loop != nullptr || !dynamic_.number(*node_).varies(), depends_on_length);
        const Timing in = join_inputs();
        const Tensor& first = node_->inputs[0];
        const auto* gather = node_->as<op::Gather>();
        const bool gathers_times =
            gather != nullptr && line_.timing(first).axis == gather->axis && line_.is_signal(first);
        check_constants(gathers_times ? 1 : node_->inputs.size());
        Timing out;
        std::optional<Motion> motion;
        if (loop != nullptr || node_->as<op::Reshape>()) {
            motion = loop != nullptr ? follow_loop(*loop, in) : follow_reshape(in, out);
        } else if (gather == nullptr || line_.timing(first).axis >= 0) {
            motion = follow_along_time(in, out);
            require(!motion || (in.outer == 1 && (node_->as<op::Concatenate>() || line_.is_signal(first))),
                    mixes_all_times);
        }
        for (std::size_t i = 0; i < node_->outputs.size(); ++i) {
            const Tensor& y = node_->outputs[i];
            const auto is_y = [&](const Tensor& output) { return is_same_view(output, y); };
            // A last state that nobody reads has no time axis, and needs none.
            if (y.is_none() ||
                (!grows(y) && uses_[buffer_of(y)].readers.empty() && std::ranges::none_of(graph_.outputs, is_y))) {
                continue;
            }
            Timing own = motion && i == 0 && loop == nullptr ? out : observed(i, in);
            require((motion && loop == nullptr) || (own.rate == in.rate && own.extra == in.extra), mixes_all_times);
            own.first_overreach = own.valid < std::min<Index>(own.extra, own.lead + 1) && own.first_overreach < 0
                                      ? node_->ordinal
                                      : own.first_overreach;
            own.valid = std::min(own.valid, own.extra);
            line_.timing(y) = own;
            line_.unit = std::lcm(line_.unit, line_.block / std::gcd(line_.block, own.rate));
        }
        return motion.value_or(Motion{.lead = in.lead});
    }

    void check_output(const Tensor& output) {
        const std::vector<std::int32_t>& makers = uses_[buffer_of(output)].writers;
        node_ = makers.empty() ? nullptr : &graph_.nodes[makers.front()];
        const Timing& timing = line_.timing(output);
        require(line_.is_signal(output) && timing.outer == 1, "an output has no axis for time alone");
        if (looks_ahead_) {
            return;
        }
        require(timing.extra == 0,
                text("its output has ", std::abs(timing.extra), timing.extra > 0 ? " more" : " fewer",
                     " frames than the signal gives it, which takes .look_ahead"));
        if (timing.valid < 0) {
            throw Refusal{timing.first_overreach, reads_the_future};  // NOLINT(hicpp-exception-baseclass)
        }
    }

    bool looks_ahead_;
    const DynamicGraph& dynamic_;
    const Graph& graph_;
    const Graph& longer_;
    std::vector<Graph::Uses> uses_;
    std::vector<bool> tells_place_;  ///< for each buffer
    Timeline line_;
    const Node* node_ = nullptr;
};

/// The shortest signal of at least four blocks that the model takes. A window without padding may need a long one.
Index length_to_follow(SignalCapture& capture, Index block) {
    constexpr Index most = 1 << 17;
    std::string complaint;
    for (Index length = std::max(4 * block, round_up(64, block)); length <= std::max(most, 4 * block); length *= 2) {
        try {
            capture.find_fixed_loops(length, length + block);
            return length;
        } catch (const ShapeError& error) {
            complaint = complaint.empty() ? error.what() : complaint;
        }
    }
    capture.at(block);  // if a block does not fit either, that is the error
    throw ArgumentError("Streamer", "the model cannot be streamed, because it takes only some lengths. " + complaint);
}

Timeline follow(const SignalCapture& capture, Index length, Index block, const Ints& axes, bool looks_ahead) {
    constexpr std::size_t samples = 4;
    constexpr Index long_signal = 1 << 20;
    DynamicGraph dynamic({{length, block}}, samples, [&](const Integers& lengths) { return capture.at(lengths[0]); });
    const DynamicGraph::Range range = dynamic.ranges()[0];
    const Graph longer = capture.at(std::min(range.longest, round_up(std::max(long_signal, length), block)));
    Timeline timeline = [&] {
        try {
            return Analysis(dynamic, longer, block, false).run(axes);  // a causal model may pad its end in any way
        } catch (const Refusal&) {
            if (!looks_ahead) {
                throw;
            }
            return Analysis(dynamic, longer, block, true).run(axes);
        }
    }();
    // Where the model itself fails, there is nothing for a stream to equal.
    if (range.beyond && range.beyond->kind != Disagreement::Kind::fails) {
        throw Refusal{range.beyond->ordinal, depends_on_length};  // NOLINT(hicpp-exception-baseclass)
    }
    for (const Index shorter : ladder_of_lengths(1, range.shortest - timeline.unit, timeline.unit)) {
        if (const auto found = dynamic.check({shorter}); found && found->kind != Disagreement::Kind::fails) {
            timeline.doubtful_lengths.push_back(shorter);
        }
    }
    return timeline;
}

}  // namespace

Timeline find_timeline(const Layer& model, const Tensors& blocks, const Ints& axes, bool looks_ahead) {
    const Index block = blocks[0].shape()[axes[0]];
    SignalCapture capture(model, blocks, axes);
    const Index length = length_to_follow(capture, block);
    Refusal refusal;
    try {
        return follow(capture, length, block, axes, looks_ahead);
    } catch (const Refusal& found) {
        refusal = found;
    } catch (const Disagreement& found) {
        refusal = {found.ordinal, found.kind == Disagreement::Kind::fails
                                      ? "it takes only some lengths. " + found.subject
                                      : depends_on_length};
    }
    capture.at(length, refusal);
    throw ArgumentError("Streamer", "the model cannot be streamed, because " + refusal.reason);
}

}  // namespace fluxnn::detail::stream
