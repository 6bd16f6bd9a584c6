#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/constants.hpp>
#include <fluxnn/internal/flush_denormals.hpp>
#include <fluxnn/internal/frozen.hpp>
#include <fluxnn/internal/graph_text.hpp>
#include <fluxnn/internal/parallel.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/transformed.hpp>

namespace fluxnn::detail {

FrozenPlan::FrozenPlan(std::shared_ptr<const FrozenGraph> graph) : frozen_(std::move(graph)) {
    Graph own = frozen_->graph.clone();
    const auto storage_of = [&](std::int32_t buffer) {
        return buffer >= 0 ? own.buffers[buffer].storage : std::make_shared<Storage>(Storage::Buffer{buffer});
    };
    variables_ = transformed(frozen_->variables, storage_of);
    results_ = transformed(frozen_->results, storage_of);
    // Only the general path's kernels ask for threads as they run, and they want thousands of operations for each.
    constexpr Index few_elements = 128;
    is_tiny_ = std::ranges::all_of(own.nodes, [](const Node& node) {
        return !is_any_of<op::Loop, op::Convolve, op::Pool, op::Matmul, op::Attend>(node.op) &&
               std::ranges::all_of(node.inputs,
                                   [](const Tensor& x) { return x.is_none() || x.size() <= few_elements; }) &&
               node.call().result().size() <= few_elements;
    });
    const WorkerLimit limit(frozen_->threads);
    plan_.emplace(std::move(own));
}

std::size_t FrozenPlan::own_bytes() const {
    constexpr std::size_t for_each_op = 4096;
    return graph().nodes.size() * for_each_op + frozen_->constants->bytes();
}

void FrozenPlan::run(std::byte* arena, bool profiled) {
    std::optional<WorkerLimit> limit;
    if (!is_tiny_) {
        limit.emplace(frozen_->threads);
    }
    const cpu::FlushDenormals flush;
    profiled ? plan_->run(arena) : plan_->run_unwatched(arena);
}

void FrozenPlan::warm_up(std::byte* arena) {
    constexpr double few_operations = 1e8;
    double operations = 0;
    std::ranges::for_each(graph().nodes, [&](const Node& node) { operations += operations_of(node); });
    try {
        operations < few_operations ? run(arena, false) : void();
    } catch (const ArgumentError&) {  // NOLINT(bugprone-empty-catch): a model may refuse an input of zeros
    }
}

Freezer::Freezer(int threads, Constants& shared)
    : threads_(std::min(threads, thread_count())), shared_(shared), constants_(std::make_shared<Constants>()) {}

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
            if (y.device() != Device::cpu()) {
                throw ArgumentError("Predictor", "the model returned a tensor that is not on the CPU");
            }
            results.push_back(copy_of(y, y.dtype(), Layout::channels_first, "result"));
        }
    };
    const auto take = [&](const PackedGraph& packed, Bindings& bindings) {
        frozen = std::make_shared<FrozenGraph>(FrozenGraph{lowered({packed, Device::cpu()}), constants_, threads_});
        const auto buffer_or_none = [](const Tensor& x) { return has_data(x) ? buffer_of(x) : -1; };
        frozen->variables = transformed(variables_, buffer_or_none);
        frozen->results = transformed(results, buffer_or_none);
        for (const Tensor& y : results) {
            frozen->result_shapes.push_back(empty(y.shape(), y.dtype(), Device::shape_only()));
        }
        fold_constants(frozen->graph, frozen->variables, frozen->results, bindings, *constants_, shared_);
        return false;
    };
    run_aside([&] { DeferredCapture().capture_whole(run, take); });
    return FrozenPlan(std::move(frozen));
}

}  // namespace fluxnn::detail
