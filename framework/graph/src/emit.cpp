// The door: every op passes here on its way to a graph or a kernel.
#include <fluxnn/anomaly.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/fault.hpp>
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/other_threads.hpp>
#include <fluxnn/internal/plan.hpp>
#include <fluxnn/internal/strided_loop.hpp>

#include "timed.hpp"

namespace fluxnn::detail {
namespace {

void run_once(Kernel& kernel, Device device) {
    constexpr std::size_t on_the_stack = 16384;
    if (kernel.scratch_bytes() <= (device == Device::cpu() ? on_the_stack : 0)) {
        alignas(64) std::array<std::byte, on_the_stack + CachingAllocator::slack> scratch;
        kernel.run(scratch.data());
    } else {
        const Tensor scratch = empty({kernel.scratch_bytes()}, DType::uint8, device);
        kernel.run(elements<std::byte>(scratch));
    }
}

void require_values(Operands tensors) {
    for (const Tensor& x : tensors) {
        if (!x.is_none() && has_data(x) && !has_values(*x.data().storage)) {
            throw_no_values();
        }
    }
}

/// Looking at what a captured op writes would end the plan there.
bool can_look_at(const Tensor& x) {
    return x.device() == Device::cpu() && may_peek() &&
           (context.deferred == nullptr || !has_data(x) || !context.deferred->will_write(*x.data().storage));
}

void run_now(const OpCall& call) {
    require_values(call.outputs);
    require_values(call.inputs);
    const Tensor& result = call.result();
    Backend& kernels = backend_of(result);
    const Timed timed(result.device());
    if (const std::unique_ptr<Kernel> kernel = prepare(kernels, call)) {
        run_once(*kernel, result.device());
    } else {
        kernels.run(call);
    }
    if (timed) {
        timed.report(call.name, result.shape(), context.phase, call.flops());
    }
}

}  // namespace

void emit(const char* name, const Op& op, Operands outputs, Operands inputs) {
    const OpCall call{name, op, outputs, inputs};
    const Tensor& result = call.result();
    // A graph with data keeps no empty operands, so what an op makes of one is settled before it is captured.
    if (has_data(result) && !inputs[0].is_none() && !has_data(inputs[0]) && lower(call)) [[unlikely]] {
        return;
    }
    if ((context.listener != nullptr && !context.listener->hear(call)) || !has_data(result)) {
        return;
    }
    const Scoped<Listener*> not_its_parts(context.listener, nullptr);
    if (context.lowering != nullptr) {
        if (!lower(call)) {
            context.lowering->nodes.push_back(
                {name, op, {outputs.begin(), outputs.end()}, {inputs.begin(), inputs.end()}, context.phase});
        }
        return;
    }
    OtherThreadsWatch::pass_on(call);
    if (DetectAnomaly::is_enabled()) [[unlikely]] {
        emit_and_inspect(call);
    } else if (context.deferred != nullptr && context.deferred->device() == result.device()) {
        context.deferred->add(call);
    } else if (!lower(call)) {
        run_now(call);
    }
}

const Tensor& Operands::none() {
    static const Lasting<Tensor> nothing;
    return *nothing;
}

std::optional<std::vector<Index>> peek(const Tensor& integers) {
    if (!can_look_at(integers)) {
        return std::nullopt;
    }
    const auto* first = static_cast<const Index*>(memory_to_read(integers));
    const StridedLoop<2> row_major(integers.shape(), {dense_strides(integers.shape()), integers.strides()});
    std::vector<Index> values(memory_size(integers.size()));
    for (Index i = 0; i < integers.size(); ++i) {
        values[i] = first[row_major.offsets(i)[1]];
    }
    return values;
}

bool check_indices(const Tensor& index, Index length) {
    // Outside a step the kernel's own check throws just as soon, and saves a pass over a long index.
    constexpr Index longest = 1 << 16;
    if (!can_look_at(index) || (index.size() > longest && context.deferred == nullptr && context.listener == nullptr)) {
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

const char* name_of(Phase phase) {
    return phase == Phase::forward ? "forward" : phase == Phase::backward ? "backward" : "update";
}

}  // namespace fluxnn::detail
