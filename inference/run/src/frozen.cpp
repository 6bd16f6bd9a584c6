#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/constants.hpp>
#include <fluxnn/internal/flush_denormals.hpp>
#include <fluxnn/internal/frozen.hpp>
#include <fluxnn/internal/parallel.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/planner.hpp>

namespace fluxnn::detail {

FrozenPlan::FrozenPlan(std::shared_ptr<const FrozenGraph> graph) : frozen_(std::move(graph)) {
    Graph own = frozen_->graph.clone();
    for (const std::int32_t buffer : frozen_->variables) {
        variables_.push_back(own.buffers[buffer].storage);
    }
    for (const std::int32_t buffer : frozen_->results) {
        results_.push_back(buffer >= 0 ? own.buffers[buffer].storage : nullptr);
    }
    const WorkerLimit limit(frozen_->threads);
    plan_.emplace(std::move(own));
}

void FrozenPlan::place_result(std::size_t index, void* memory) {
    if (results_[index]) {
        results_[index]->block.pointer = memory;
    }
}

void FrozenPlan::run(std::byte* arena, bool profiled) {
    const WorkerLimit limit(frozen_->threads);
    const cpu::FlushDenormals flush;
    profiled ? plan_->run(arena) : plan_->run_unwatched(arena);
}

Freezer::Freezer(int threads)
    : threads_(std::min(threads, thread_count())), constants_(std::make_shared<Constants>()) {}

Tensor Freezer::variable(const Shape& shape, DType dtype, Layout layout) {
    // The op makes it a value that the graph has yet to compute, which nobody may read.
    return variables_.emplace_back(emitted("variable", op::Overwrite{}, empty(shape, dtype, Device::cpu(), layout)));
}

FrozenPlan Freezer::freeze(FunctionRef<std::vector<Tensor>()> work) {
    run_captured_ops();
    variables_.clear();
    std::vector<Tensor> results;
    std::shared_ptr<FrozenGraph> frozen;
    const auto run = [&] {
        for (const Tensor& y : work()) {
            results.push_back(copy_of(y, y.dtype(), Layout::channels_first, "result"));
        }
    };
    const auto take = [&](const PackedGraph& packed, Bindings& bindings) {
        frozen = std::make_shared<FrozenGraph>(FrozenGraph{lowered({packed, Device::cpu()}), constants_, threads_});
        std::ranges::transform(variables_, std::back_inserter(frozen->variables), buffer_of);
        for (const Tensor& y : results) {
            frozen->results.push_back(has_data(y) ? buffer_of(y) : -1);
            frozen->result_shapes.push_back(empty(y.shape(), y.dtype(), Device::shape_only()));
        }
        fold_constants(frozen->graph, frozen->variables, frozen->results, bindings, *constants_);
        return false;
    };
    run_aside([&] { DeferredCapture().capture_whole(run, take); });
    return FrozenPlan(std::move(frozen));
}

}  // namespace fluxnn::detail
