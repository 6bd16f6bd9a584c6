#include <fluxnn/anomaly.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/text.hpp>

#include <cmath>
#include <utility>

namespace fluxnn {

DetectAnomaly::DetectAnomaly(bool enabled) : was_enabled_(std::exchange(enabled_, enabled)) {}
DetectAnomaly::~DetectAnomaly() { enabled_ = was_enabled_; }

namespace detail {
namespace {

/// FP_NAN or FP_INFINITE.
bool holds(const Tensor& x, int kind) {
    if (x.is_none() || !has_data(x) || !is_floating(x.dtype())) {
        return false;
    }
    Tensor host = dense(x, x.layout());
    if (x.device() != Device::cpu()) {
        // Not copy_to_device, which a TrainStep's loss may not call.
        const Tensor source = std::exchange(host, empty(x.shape(), x.dtype(), Device::cpu(), x.layout()));
        backend_of(source).download(memory_of(host), source);
    }
    const auto search = [&](const auto* values) {
        return std::any_of(values, values + host.size(), [&](auto value) { return std::fpclassify(value) == kind; });
    };
    return x.dtype() == DType::float64 ? search(elements<double>(host)) : search(elements<float>(host));
}

/// How many of the first outputs to look at.
std::size_t computed_outputs(const OpCall& call) {
    using namespace op;
    // Data with gaps can be loaded, printed and masked. An update has checks of its own, and may leave outputs
    // unwritten.
    if (is_any_of<Fill, Copy, Select, Gather, Concatenate, PadConstant, Reverse, SliceGradient, Overwrite, Update>(
            call.op)) {
        return 0;
    }
    return call.as<Recur>() ? 1 : call.outputs.size();  // the rest, past a sequence's end, may be unwritten too
}

std::string origin(const OpCall& call, const Tensor& result) {
    const auto find_input = [&](int kind) {
        return std::ranges::find_if(call.inputs, [&](const Tensor& x) {
            return !x.is_none() && has_data(x) && !may_overlap(x, result) && holds(x, kind);
        });
    };
    if (const auto given = find_input(FP_NAN); given != call.inputs.end()) {
        return text("was given a NaN, in a tensor of shape ", given->shape(),
                    ". No op made it here, so look at the data and the parameters.");
    }
    return text("made a NaN, in a result of shape ", result.shape(),
                find_input(FP_INFINITE) != call.inputs.end() ? ", from an input that holds an infinity" : "");
}

}  // namespace

void emit_and_inspect(const OpCall& call) {
    const DetectAnomaly not_its_parts(false);
    stop_capturing();
    emit(call.name, call.op, call.outputs, call.inputs);
    for (std::size_t i = 0; i < computed_outputs(call); ++i) {
        if (holds(call.outputs[i], FP_NAN)) {
            throw ArgumentError("DetectAnomaly", text(call.name, ' ', origin(call, call.outputs[i])));
        }
    }
}

}  // namespace detail
}  // namespace fluxnn
