// The door: every op passes here on its way to an exporter, a recording or a kernel.
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/fault.hpp>
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/other_threads.hpp>
#include <fluxnn/internal/strided_loop.hpp>

#include "anomaly.hpp"
#include "timed.hpp"

namespace fluxnn::detail {
namespace {

constinit thread_local ShapeListener* listener = nullptr;
constinit thread_local Phase current_phase = Phase::forward;

void concatenate(const OpCall& call, Index axis) {
    Index first = 0;
    for (const Tensor& part : call.inputs) {
        emit(call.name, op::Copy{}, sliced_view(call.result(), axis, first, part.shape()[axis]), part);
        first += part.shape()[axis];
    }
}

void surround(const OpCall& call, const op::PadConstant& how) {
    Tensor middle = call.result();
    emit(call.name, how.value, middle);
    for (Index axis = 0; axis < middle.rank(); ++axis) {
        middle = sliced_view(middle, axis, how.widths[2 * axis], call.inputs[0].shape()[axis]);
    }
    emit(call.name, op::Copy{}, middle, call.inputs);
}

void reverse(const OpCall& call, AxisSet axes) {
    Tensor x = call.inputs[0];
    for (const Index axis : axes.list()) {
        x = sliced_view(x, axis, x.shape()[axis] - 1, x.shape()[axis], -1);
    }
    emit(call.name, op::Copy{}, call.outputs, x);
}

/// Emits simpler ops in place of one that its back end has no kernel for. False for any other.
bool simplify(const OpCall& call) {
    if (const auto* joined = call.as<op::Concatenate>()) {
        concatenate(call, joined->axis);
    } else if (const auto* surrounded = call.as<op::PadConstant>()) {
        if (const Tensor& x = call.inputs[0]; has_data(x) && x.device() != Device::cpu() && backend_of(x).fuses()) {
            return false;  // a GPU does it in one launch
        }
        surround(call, *surrounded);
    } else if (const auto* reversed = call.as<op::Reverse>()) {
        reverse(call, reversed->axes);
    } else if (const auto* place = call.as<op::SliceGradient>()) {
        const auto& [axis, first, step] = place->slice;
        emit(call.name, op::Fill{0}, call.outputs);
        emit(call.name, op::Copy{}, sliced_view(call.result(), axis, first, call.inputs[0].shape()[axis], step),
             call.inputs);
    } else if (call.inputs.size() == 0 || call.inputs[0].is_none() || has_data(call.inputs[0])) {
        return false;
    } else if (!call.as<op::ScatterAdd>()) {  // a sum of nothing
        emit(call.name, op::Fill{0}, call.result());
    }
    return true;
}

void run_once(Kernel& kernel) {
    constexpr std::size_t on_the_stack = 16384;
    if (kernel.scratch_bytes() <= on_the_stack) {
        alignas(64) std::array<std::byte, on_the_stack + CachingAllocator::slack> scratch;
        kernel.run(scratch.data());
    } else {
        const Storage scratch(backend(Device::cpu()).allocator(), kernel.scratch_bytes());
        kernel.run(static_cast<std::byte*>(scratch.block.pointer));
    }
}

void require_values(Operands tensors) {
    for (const Tensor& x : tensors) {
        if (!x.is_none() && has_data(x) && !has_values(*x.data().storage)) {
            throw_no_values();
        }
    }
}

}  // namespace

void emit(const char* name, const Op& op, Operands outputs, Operands inputs) {
    const OpCall call{name, op, outputs, inputs};
    const Tensor& result = call.result();
    if (!has_data(result)) {
        if (listener != nullptr && result.device() == Device::shape_only()) {
            listener->hear(call);
        }
        return;
    }
    OtherThreadsWatch::pass_on(call);
    if (DetectAnomaly::is_enabled()) [[unlikely]] {
        emit_and_inspect(call);
        return;
    }
    Backend& kernels = backend_of(result);
    if (simplify(call) || kernels.lower(call)) {
        return;
    }
    if (Capture* capture = Capture::active(); capture != nullptr && capture->device() == result.device()) {
        capture->add(call);
        return;
    }
    require_values(outputs);
    require_values(inputs);
    const Timed timed(result.device());
    if (const std::unique_ptr<Kernel> kernel = kernels.prepare(call)) {
        run_once(*kernel);
    } else {
        kernels.run_plain(call);
    }
    if (timed) {
        timed.report(name, result.shape(), InPhase::current(), call.flops());
    }
}

const Tensor& Operands::none() {
    static const Lasting<Tensor> nothing;
    return *nothing;
}

double OpCall::flops() const {
    if (as<op::Matmul>()) {
        return 2.0 * static_cast<double>(result().size()) * static_cast<double>(inputs[0].shape()[-1]);
    }
    if (as<op::Recur>() || as<op::RecurGradient>()) {
        return 2.0 * static_cast<double>(inputs[0].shape()[0] * inputs[0].shape()[1]) *
               static_cast<double>(inputs[1].size());
    }
    if (const auto* convolve = as<op::Convolve>()) {
        const Tensor& weight = convolve->pass == op::Convolve::Pass::filter ? result() : inputs[1];
        return 2.0 * static_cast<double>(inputs[0].shape()[0] * convolve->geometry.window.output_cells()) *
               static_cast<double>(weight.size());
    }
    return 0;
}

bool check_indices(const Tensor& index, Index length) {
    if (index.device() != Device::cpu() || (Capture::active() != nullptr && Capture::active()->records_whole())) {
        return false;
    }
    if (has_data(index)) {
        const auto* values = static_cast<const Index*>(memory_to_read(index));
        const StridedLoop<1> loop = element_loop(index);
        for (Index first = 0; first < loop.count; first += loop.lengths[0]) {
            const Index* row = values + loop.offsets(first)[0];
            for (Index i = 0; i < loop.lengths[0]; ++i) {
                if (const Index value = row[i * loop.steps[0][0]]; value < 0 || value >= length) {
                    throw_fault({Fault::bad_index, value, length});
                }
            }
        }
    }
    return true;
}

const std::vector<std::string>& interned(std::vector<std::string> texts) {
    // A list that only grows needs no lock, which a fork could leave held.
    struct Entry {
        std::vector<std::string> texts;
        const Entry* next;
    };
    static constinit std::array<std::atomic<const Entry*>, 256> buckets{};
    std::size_t hash = 0;
    for (const std::string& text : texts) {
        hash = hash * 31 + std::hash<std::string>()(text);
    }
    std::atomic<const Entry*>& bucket = buckets[hash % buckets.size()];
    for (const Entry* entry = bucket; entry != nullptr; entry = entry->next) {
        if (entry->texts == texts) {
            return entry->texts;
        }
    }
    auto* entry = new Entry{std::move(texts), bucket};
    while (!bucket.compare_exchange_weak(entry->next, entry)) {
    }
    return entry->texts;
}

ShapeListener::ShapeListener() : outer_(std::exchange(listener, this)) {}
ShapeListener::~ShapeListener() { listener = outer_; }

const char* name_of(Phase phase) {
    return phase == Phase::forward ? "forward" : phase == Phase::backward ? "backward" : "update";
}

InPhase::InPhase(Phase phase) : outer_(std::exchange(current_phase, phase)) {}
InPhase::~InPhase() { current_phase = outer_; }
Phase InPhase::current() { return current_phase; }

}  // namespace fluxnn::detail
