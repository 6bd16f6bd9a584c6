#include "stream/signal_graph.hpp"

#include <fluxnn/convert.hpp>
#include <fluxnn/internal/axes.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/perform.hpp>

#include "loops.hpp"
#include "model_calls.hpp"

namespace fluxnn::detail::stream {
namespace {

[[noreturn]] void refuse(std::string_view subject, const std::string& reason) {
    throw ArgumentError(subject, "it cannot be streamed, because " + reason);
}

}  // namespace

Graph SignalCapture::as_written(Index length, const std::optional<Refusal>& refusal) const {
    Tensors inputs;
    for (const Tensor& x : blocks_) {
        inputs.push_back(empty(with_length(x.shape(), axes_[std::ssize(inputs)], length), x.dtype(), x.device()));
    }
    Listener listener(Device::shape_only(), false, [&](const OpCall& call) {
        const auto* loop = call.as<op::Loop>();
        if (loop != nullptr && fixed_counts_.contains(loop->count)) {
            const Tensors results = unrolled(*loop, {call.inputs.begin(), call.inputs.end()}, Device::shape_only());
            for (std::size_t i = 0; i < results.size(); ++i) {
                if (!results[i].is_none()) {
                    emit(call.name, op::Copy{}, call.outputs[i], results[i]);
                }
            }
            return true;
        }
        const bool is_alias = call.as<op::Copy>() && call.outputs[0].dtype() == call.inputs[0].dtype();
        if (refusal && std::cmp_equal(listener.op_count(), refusal->ordinal) && !is_alias) {
            refuse(call.name, refusal->reason);
        }
        if (call.as<op::Overwrite>() || call.as<op::Random>()) {
            refuse(call.name,
                   call.as<op::Random>() ? "it draws random numbers in test mode" : "it writes over a tensor");
        }
        return false;
    });
    Graph graph = listener.finish(inputs, outputs_of("Streamer", model_, inputs));
    for_each_present(graph.inputs, [&](const Tensor& x) { graph.buffer(x).source = {}; });
    eliminate_dead_code(graph);
    return graph;
}

void SignalCapture::find_fixed_loops(Index length, Index longer) {
    fixed_counts_.clear();
    fixed_counts_ = fixed_loop_counts(std::array{as_written(length), as_written(longer)});
}

Graph SignalCapture::at(Index length, const std::optional<Refusal>& refusal) const {
    Graph graph = as_written(length, refusal);
    roll_up_loops(graph, fixed_counts_);
    return simplified(std::move(graph));
}

Tensors constant_values(Graph graph, const Tensors& wanted) {
    graph.inputs.clear();
    graph.outputs = wanted;
    graph = simplified(std::move(graph));
    for (GraphBuffer& buffer : graph.buffers) {
        if (!buffer.source.is_none() && buffer.source.device() == Device::shape_only()) {
            refuse("Streamer", "it uses a tensor that no op has made");
        }
        buffer.source = buffer.source.is_none() ? buffer.source : cpu(buffer.source);
    }
    return perform(graph, {}, Device::cpu());
}

}  // namespace fluxnn::detail::stream
