#include "stream/trace.hpp"

#include <fluxnn/convert.hpp>
#include <fluxnn/internal/recurrence.hpp>

#include <cstring>
#include <ranges>
#include <unordered_map>

#include "engine.hpp"

namespace fluxnn::detail::stream {
namespace {

[[noreturn]] void refuse(std::string_view subject, const std::string& reason) {
    throw ArgumentError(subject, "it cannot be streamed, because " + reason);
}

class Tracer final : public ShapeListener {
public:
    explicit Tracer(std::optional<Refusal> refusal) : refusal_(std::move(refusal)) {}

    ValueId add(const Tensor& x) {
        trace.values.push_back(x);
        return static_cast<ValueId>(trace.values.size() - 1);
    }
    ValueId add_signal(const Tensor& x) {
        constants_.erase(x.id());
        return signals_[x.id()] = add(x);
    }

    ValueId use(const Tensor& x) {
        const auto found = x.is_none() ? signals_.end() : signals_.find(x.id());
        return found != signals_.end() ? found->second : x.is_none() ? absent : add(constant(x));
    }

    void hear(const OpCall& call) override {
        const Index ordinal = heard_++;
        if (refusal_ && refusal_->ordinal == ordinal) {
            refuse(call.name, refusal_->reason);
        }
        if (call.as<op::Overwrite>() != nullptr || call.as<op::Random>() != nullptr) {
            refuse(call.name, call.as<op::Random>() != nullptr ? "it draws random numbers in test mode"
                                                               : "it writes over a tensor");
        }
        const auto is_signal = [&](const Tensor& x) { return !x.is_none() && signals_.contains(x.id()); };
        if (std::ranges::none_of(call.inputs, is_signal)) {
            compute(call);
        } else if (call.as<op::Copy>() != nullptr && call.result().dtype() == call.inputs[0].dtype() &&
                   call.result().shape() == call.inputs[0].shape()) {
            signals_[call.result().id()] = use(call.inputs[0]);  // layouts are chosen afresh
        } else {
            Step step{call.name, call.op, {}, {}, ordinal};
            for (const Tensor& x : call.inputs) {
                step.inputs.push_back(use(x));
            }
            for (const Tensor& y : call.outputs) {
                step.outputs.push_back(y.is_none() ? absent : add_signal(y));
            }
            trace.steps.push_back(std::move(step));
        }
    }

    Trace trace;

private:
    Tensor constant(const Tensor& x) const {
        if (x.is_none() || x.device() != Device::shape_only()) {
            return x.is_none() ? x : cpu(x);
        }
        const auto found = constants_.find(x.id());
        if (found == constants_.end()) {
            refuse("Streamer", "it uses a tensor that no op has made");
        }
        return found->second;
    }

    void compute(const OpCall& call) {
        Tensors inputs;
        std::ranges::transform(call.inputs, std::back_inserter(inputs), [&](const Tensor& x) { return constant(x); });
        const Tensors results = perform(call.name, call.op, inputs, {call.outputs.begin(), call.outputs.end()});
        for (std::size_t i = 0; i < results.size(); ++i) {
            if (!results[i].is_none()) {
                constants_[call.outputs[i].id()] = results[i];
            }
        }
    }

    std::optional<Refusal> refusal_;
    Index heard_ = 0;
    std::unordered_map<std::uint64_t, ValueId> signals_;   ///< by the tensor's id
    std::unordered_map<std::uint64_t, Tensor> constants_;  ///< the values of tensors that are only shapes
};

template <class... Kinds>
bool is_one_of(const Op& op) {
    return (std::holds_alternative<Kinds>(op) || ...);
}

/// None for an op that is no view.
Tensor as_view(const Op& op, const Tensor& x, const Shape& shape) {
    if (const auto* slice = std::get_if<op::Slice>(&op)) {
        return sliced_view(x, slice->axis, slice->first, shape[slice->axis], slice->step);
    }
    if (const auto* permute = std::get_if<op::Permute>(&op)) {
        return permuted_view(x, permute->order);
    }
    return is_one_of<op::Reshape>(op)     ? reshaped(x, shape)
           : is_one_of<op::Broadcast>(op) ? strided_view(x, shape, broadcast_strides(x, shape))
                                          : Tensor();
}

/// Gives the inputs what the op asks of them, and returns its result's layout.
Layout arrange(const Op& op, Tensors& inputs, Index rank) {
    const auto make_dense_from = [&](std::size_t first) {
        for (Tensor& x : inputs | std::views::drop(first)) {
            x = x.is_none() ? x : dense(x);
        }
    };
    if (is_one_of<op::Matmul, op::Recur>(op)) {
        make_dense_from(is_one_of<op::Matmul>(op) ? 2 : 0);
        return Layout::channels_first;
    }
    if (is_one_of<op::Convolve, op::Pool, op::BatchNorm>(op)) {
        const Layout layout = is_one_of<op::Convolve, op::Pool>(op) ? Layout::channels_last : inputs[0].layout();
        inputs[0] = dense(inputs[0], layout);
        if (!is_one_of<op::Pool>(op)) {
            make_dense_from(1);
        } else if (inputs.size() > 1 && !inputs[1].is_none()) {
            inputs[1] = inputs[0];
        }
        return layout;
    }
    const bool follows = std::ranges::any_of(inputs, [&](const Tensor& x) {
        return !x.is_none() && x.rank() == rank && x.layout() == Layout::channels_last;
    });
    return follows ? Layout::channels_last : Layout::channels_first;
}

}  // namespace

void Trace::drop_unused_steps() {
    std::vector<bool> used(values.size());
    const auto mark = [&](ValueId value) {
        if (value != absent) {
            used[value] = true;
        }
    };
    std::ranges::for_each(outputs, mark);
    std::vector<Step> kept;
    for (Step& step : std::views::reverse(steps)) {
        std::ranges::replace_if(
            step.outputs,
            [&](ValueId value) {
                return step.as<op::Recur>() && value != step.outputs[0] && value != absent && !used[value];
            },
            absent);
        if (std::ranges::any_of(step.outputs, [&](ValueId value) { return value != absent && used[value]; })) {
            std::ranges::for_each(step.inputs, mark);
            kept.push_back(std::move(step));
        }
    }
    std::ranges::reverse(kept);
    steps = std::move(kept);
}

Trace trace_model(const Layer& model, const Tensors& outlines, const std::optional<Refusal>& refusal) {
    const RecurrenceAsOneOp whole_sequences;
    Tracer tracer(refusal);
    for (const Tensor& x : outlines) {
        tracer.add_signal(x);
    }
    for (const Tensor& y : outputs_of("Streamer", model, outlines)) {
        tracer.trace.outputs.push_back(tracer.use(y));
    }
    tracer.trace.drop_unused_steps();
    return std::move(tracer.trace);
}

Tensors perform(const char* name, const Op& op, Tensors inputs, const Tensors& outlines) {
    if (outlines.empty()) {
        return {};
    }
    if (Tensor view = inputs.empty() || inputs[0].is_none() ? Tensor() : as_view(op, inputs[0], outlines[0].shape());
        !view.is_none()) {
        return {view};
    }
    const Layout layout = arrange(op, inputs, outlines[0].rank());
    Tensors outputs;
    for (const Tensor& like : outlines) {
        outputs.push_back(like.is_none() ? like : empty(like.shape(), like.dtype(), Device::cpu(), layout));
    }
    if (is_one_of<op::ScatterAdd>(op)) {
        inputs[2] = emitted(name, op::Copy{}, outputs[0], inputs[2]);
    }
    emit(name, op, outputs, inputs);
    return outputs;
}

bool have_equal_values(const Tensor& a, const Tensor& b) {
    return a.id() == b.id() ||
           (a.dtype() == b.dtype() && a.shape() == b.shape() &&
            (a.size() == 0 || std::memcmp(memory_to_read(dense(a)), memory_to_read(dense(b)), byte_count(a)) == 0));
}

}  // namespace fluxnn::detail::stream
