// The door: every op passes here on its way to an exporter, a recording or a kernel.
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/fault.hpp>
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/lowering.hpp>
#include <fluxnn/internal/other_threads.hpp>
#include <fluxnn/internal/strided_loop.hpp>

#include "anomaly.hpp"
#include "timed.hpp"

namespace fluxnn::detail {
namespace {

constinit thread_local ShapeListener* listener = nullptr;
constinit thread_local Phase current_phase = Phase::forward;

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
        if (listener != nullptr && result.device() == Device::shape_only() &&
            !(call.as<op::Evaluate>() && expand(call))) {
            listener->hear(call);
        }
        return;
    }
    OtherThreadsWatch::pass_on(call);
    if (DetectAnomaly::is_enabled()) [[unlikely]] {
        emit_and_inspect(call);
        return;
    }
    if (lower(call)) {
        return;
    }
    if (Capture* capture = Capture::active(); capture != nullptr && capture->device() == result.device()) {
        capture->add(call);
        return;
    }
    require_values(outputs);
    require_values(inputs);
    Backend& kernels = backend_of(result);
    const Timed timed(result.device());
    if (const std::unique_ptr<Kernel> kernel = kernels.prepare(call)) {
        run_once(*kernel);
    } else {
        kernels.run(call);
    }
    if (timed) {
        timed.report(name, result.shape(), InPhase::current(), call.flops());
    }
}

const Tensor& Operands::none() {
    static const Lasting<Tensor> nothing;
    return *nothing;
}

void emit_update(const char* name, UpdateRule rule, std::span<const UpdateItem> items) {
    std::vector<Tensor> outputs;
    std::vector<Tensor> inputs;
    outputs.reserve(outputs_per_update_item * items.size());
    inputs.reserve(inputs_per_update_item * items.size());
    for (const UpdateItem& item : items) {
        for (const Tensor* y :
             {&item.parameter, &item.change, &item.first_moment, &item.second_moment, &item.numbers}) {
            outputs.push_back(*y);
        }
        for (const Tensor* x : {&item.gradient, &item.gate, &item.rows}) {
            inputs.push_back(*x);
        }
    }
    emit(name, op::Update{rule}, outputs, inputs);
}

std::vector<UpdateItem> update_items(const OpCall& call) {
    std::vector<UpdateItem> items;
    items.reserve(call.inputs.size() / inputs_per_update_item);
    for (std::size_t i = 0; i < call.inputs.size() / inputs_per_update_item; ++i) {
        const auto y = call.outputs.begin() + static_cast<Index>(i * outputs_per_update_item);
        const auto x = call.inputs.begin() + static_cast<Index>(i * inputs_per_update_item);
        // A recording keeps no empty tensors, which a frozen parameter is.
        items.push_back({y[0].is_none() ? empty({0}, DType::float32, y[4].device()) : y[0], x[0], y[1], y[2], y[3],
                         y[4], x[1], x[2]});
    }
    return items;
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
