// A function captured once and for all, with every tensor but its variables taken as a constant.
#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/plan.hpp>

namespace fluxnn::detail {

struct FrozenGraph {
    Graph graph;
    std::shared_ptr<Constants> constants;  ///< those that are not shared by all of the model's plans
    int threads;
    std::vector<std::int32_t> variables{};  ///< these two are buffers, or -1 for an empty tensor
    std::vector<std::int32_t> results{};
    std::vector<Tensor> result_shapes{};
};

/// Prepared kernels on the CPU. A copy has kernels of its own, and shares the constants and the packed weights.
class FrozenPlan {
public:
    explicit FrozenPlan(std::shared_ptr<const FrozenGraph> graph);
    FrozenPlan(const FrozenPlan& other) : FrozenPlan(other.frozen_) {}
    FrozenPlan(FrozenPlan&&) noexcept = default;
    FrozenPlan& operator=(const FrozenPlan&) = delete;
    ~FrozenPlan() = default;

    /// With its constants folded.
    const Graph& graph() const { return frozen_->graph; }
    /// Each is only a shape and a type. Results are row-major.
    const std::vector<Tensor>& results() const { return frozen_->result_shapes; }
    std::int64_t arena_bytes() const { return plan_->arena_bytes(); }

    /// About how much memory it holds that the model's other plans do not share.
    std::size_t own_bytes() const;

    /// Both take memory that has the allocator's slack after it.
    void place_variable(std::size_t index, void* memory) { variables_[index]->block.pointer = memory; }
    void place_result(std::size_t index, void* memory) { results_[index]->block.pointer = memory; }

    /// With one thread and not `profiled`, it allocates nothing, takes no lock and uses no thread-local variable.
    void run(std::byte* arena, bool profiled);
    /// Runs a small plan once, so that no later run is the first to fetch its code or to bind a function.
    void warm_up(std::byte* arena);

    friend std::ostream& operator<<(std::ostream& out, const FrozenPlan& plan) { return out << *plan.plan_; }

private:
    std::shared_ptr<const FrozenGraph> frozen_;
    std::vector<std::shared_ptr<Storage>> variables_;
    std::vector<std::shared_ptr<Storage>> results_;
    std::optional<Plan> plan_;
    bool is_tiny_ = false;  ///< no kernel would think of threads
};

/// Makes frozen plans, which keep equal constants once between them.
class Freezer {
public:
    /// What `shared` has adopted is read where it lies. It must outlive the plans.
    Freezer(int threads, Constants& shared);

    /// Captures `work`, which returns the results. It is an ArgumentError if that reads a value which it has computed,
    /// draws from a generator, or writes to a tensor that is older than the capture.
    FrozenPlan freeze(FunctionRef<std::vector<Tensor>()> work);
    /// For `work` to call: the next of the dense tensors whose values may change from run to run.
    Tensor variable(const Shape& shape, DType dtype, Layout layout = Layout::channels_first);

private:
    int threads_;
    Constants& shared_;
    std::shared_ptr<Constants> constants_;
    std::vector<Tensor> variables_;
};

}  // namespace fluxnn::detail
