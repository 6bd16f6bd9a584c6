#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/flush_denormals.hpp>
#include <fluxnn/internal/folding.hpp>
#include <fluxnn/internal/frozen.hpp>
#include <fluxnn/internal/parallel.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/plan.hpp>
#include <fluxnn/internal/planner.hpp>

namespace fluxnn::detail {

struct FrozenGraph {
    Graph graph;
    std::shared_ptr<Constants> constants;
    int threads;
    std::vector<std::int32_t> variables{};  ///< buffers
    std::vector<std::int32_t> results{};    ///< buffers, or -1 for an empty one
    std::vector<Tensor> result_shapes{};
};

namespace {

/// Leaves a graph whose only ports are its variables and results.
void fold(FrozenGraph& frozen, Bindings& bindings) {
    Graph& graph = frozen.graph;
    std::erase_if(graph.nodes, [](const Node& node) { return node.as<op::Overwrite>() != nullptr; });
    for (GraphBuffer& buffer : graph.buffers) {
        if (buffer.role != Role::inner && buffer.role != Role::constant) {
            buffer.storage->block.pointer = buffer.role == Role::numbers
                                                ? static_cast<void*>(bindings.numbers.data())
                                                : static_cast<void*>(bindings.addresses[buffer.binding]);
        }
    }
    for (const std::int32_t variable : frozen.variables) {
        graph.buffers[variable].role = Role::outside;
        graph.buffers[variable].is_value = false;
    }
    eliminate_common_subexpressions(graph);
    // A result is written in every run, even if it is the same each time.
    std::vector<std::int32_t> varying = frozen.variables;
    std::ranges::copy_if(frozen.results, std::back_inserter(varying), [](std::int32_t result) { return result >= 0; });
    Folder folder(graph, varying);
    for (GraphBuffer& buffer : graph.buffers) {
        const std::int32_t number = buffer.storage->buffer;
        if (buffer.role == Role::kept && folder.is_constant(number)) {
            bindings.completed.push_back(buffer.binding);  // such as a table that a layer makes on its first call
        } else if (buffer.role == Role::kept && std::ranges::count(frozen.results, number) == 0) {
            buffer.role = Role::inner;
        }
    }
    eliminate_dead_code(graph);
    folder.fold_into_weights();
    folder.keep_constants(*frozen.constants);
    compute_in_place(graph);
}

}  // namespace

FrozenPlan::FrozenPlan(std::shared_ptr<const FrozenGraph> graph) : frozen_(std::move(graph)) {
    Graph own = frozen_->graph.clone();
    for (const std::int32_t buffer : frozen_->variables) {
        variables_.push_back(own.buffers[buffer].storage);
    }
    for (const std::int32_t buffer : frozen_->results) {
        results_.push_back(buffer >= 0 ? own.buffers[buffer].storage : nullptr);
    }
    const WorkerLimit limit(frozen_->threads);
    plan_ = std::make_unique<Plan>(std::move(own));
}

FrozenPlan::FrozenPlan(FrozenPlan&&) noexcept = default;
FrozenPlan::~FrozenPlan() = default;

const Graph& FrozenPlan::graph() const { return frozen_->graph; }
const std::vector<Tensor>& FrozenPlan::results() const { return frozen_->result_shapes; }
std::int64_t FrozenPlan::arena_bytes() const { return plan_->arena_bytes(); }

void FrozenPlan::place_variable(std::size_t index, void* memory) { variables_[index]->block.pointer = memory; }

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

std::ostream& operator<<(std::ostream& out, const FrozenPlan& plan) { return out << *plan.plan_; }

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
        fold(*frozen, bindings);
        return false;
    };
    run_aside([&] { DeferredCapture().capture_whole(run, take); });
    return FrozenPlan(std::move(frozen));
}

}  // namespace fluxnn::detail
