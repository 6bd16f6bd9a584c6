#include <fluxnn/internal/frozen.hpp>
#include <fluxnn/internal/planner.hpp>

#include "cpu/flush_denormals.hpp"
#include "cpu/parallel.hpp"
#include "plan/folding.hpp"
#include "plan/plan.hpp"
#include "plan/rewrites.hpp"

namespace fluxnn::detail {

struct FrozenProgram {
    Program program;
    std::shared_ptr<Constants> constants;
    int threads;
    std::vector<std::int32_t> variables{};  ///< buffers
    std::vector<std::int32_t> results{};    ///< buffers, or -1 for an empty one
    std::vector<Tensor> result_shapes{};
};

namespace {

/// Leaves a program whose only ports are its variables and results.
void fold(FrozenProgram& frozen, Bindings& bindings) {
    Program& program = frozen.program;
    std::erase_if(program.nodes, [](const Node& node) { return node.as<op::Overwrite>() != nullptr; });
    for (ProgramBuffer& buffer : program.buffers) {
        if (buffer.role != Role::inner) {
            buffer.storage->block.pointer = buffer.role == Role::numbers
                                                ? static_cast<void*>(bindings.numbers.data())
                                                : static_cast<void*>(bindings.addresses[buffer.binding]);
        }
    }
    for (const std::int32_t variable : frozen.variables) {
        program.buffers[variable].role = Role::outside;
        program.buffers[variable].is_value = false;
    }
    share_work(program);
    // A result is written in every run, even if it is the same each time.
    std::vector<std::int32_t> varying = frozen.variables;
    std::ranges::copy_if(frozen.results, std::back_inserter(varying), [](std::int32_t result) { return result >= 0; });
    Folder folder(program, varying);
    for (ProgramBuffer& buffer : program.buffers) {
        const std::int32_t number = buffer.storage->buffer;
        if (buffer.role == Role::kept && folder.is_constant(number)) {
            bindings.completed.push_back(buffer.binding);  // such as a table that a layer makes on its first call
        } else if (buffer.role == Role::kept && std::ranges::count(frozen.results, number) == 0) {
            buffer.role = Role::inner;
        }
    }
    drop_unused(program);
    folder.fold_into_weights();
    folder.keep_constants(*frozen.constants);
    compute_in_place(program);
}

/// The same program, in which all but the constants have storages of their own.
Program independent_copy(const Program& original) {
    Program program = original;
    for (ProgramBuffer& buffer : program.buffers) {
        if (buffer.storage->constants == nullptr) {
            buffer.storage =
                std::make_shared<Storage>(Storage::Buffer{.number = buffer.storage->buffer, .in_program = true});
        }
    }
    const auto move = [&](Tensor& x) { x = moved_to(x, program.buffer(x)); };
    for (Node& node : program.nodes) {
        for_each_present(node.inputs, move);
        for_each_present(node.outputs, move);
    }
    return program;
}

}  // namespace

FrozenPlan::FrozenPlan(std::shared_ptr<const FrozenProgram> program) : program_(std::move(program)) {
    Program own = independent_copy(program_->program);
    for (const std::int32_t buffer : program_->variables) {
        variables_.push_back(own.buffers[buffer].storage);
    }
    for (const std::int32_t buffer : program_->results) {
        results_.push_back(buffer >= 0 ? own.buffers[buffer].storage : nullptr);
    }
    const WorkerLimit limit(program_->threads);
    plan_ = std::make_unique<Plan>(std::move(own));
}

FrozenPlan::FrozenPlan(FrozenPlan&&) noexcept = default;
FrozenPlan::~FrozenPlan() = default;

const std::vector<Tensor>& FrozenPlan::results() const { return program_->result_shapes; }
std::int64_t FrozenPlan::arena_bytes() const { return plan_->arena_bytes(); }

void FrozenPlan::place_variable(std::size_t index, void* memory) { variables_[index]->block.pointer = memory; }

void FrozenPlan::place_result(std::size_t index, void* memory) {
    if (results_[index]) {
        results_[index]->block.pointer = memory;
    }
}

void FrozenPlan::run(std::byte* arena, bool profiled) {
    const WorkerLimit limit(program_->threads);
    const cpu::FlushDenormals flush;
    profiled ? plan_->run(arena) : plan_->run_unwatched(arena);
}

std::ostream& operator<<(std::ostream& out, const FrozenPlan& plan) { return out << *plan.plan_; }

Freezer::Freezer(int threads)
    : threads_(std::min(threads, thread_count())), constants_(std::make_shared<Constants>()) {}

Tensor Freezer::variable(const Shape& shape, DType dtype, Layout layout) {
    // The op makes it a value that the recording has yet to compute, which nobody may read.
    return variables_.emplace_back(emitted("variable", op::Overwrite{}, empty(shape, dtype, Device::cpu(), layout)));
}

FrozenPlan Freezer::freeze(FunctionRef<std::vector<Tensor>()> work) {
    run_recorded_ops();
    variables_.clear();
    std::vector<Tensor> results;
    std::shared_ptr<FrozenProgram> frozen;
    const auto record = [&] {
        for (const Tensor& y : work()) {
            results.push_back(copy_of(y, y.dtype(), Layout::channels_first, "result"));
        }
    };
    const auto take = [&](const Recording& recording, Bindings& bindings) {
        frozen = std::make_shared<FrozenProgram>(FrozenProgram{{recording, Device::cpu()}, constants_, threads_});
        std::ranges::transform(variables_, std::back_inserter(frozen->variables), buffer_of);
        for (const Tensor& y : results) {
            frozen->results.push_back(has_data(y) ? buffer_of(y) : -1);
            frozen->result_shapes.push_back(empty(y.shape(), y.dtype(), Device::shape_only()));
        }
        fold(*frozen, bindings);
        return false;
    };
    Recorder::aside([&] { Recorder().record_whole(record, take); });
    return FrozenPlan(std::move(frozen));
}

}  // namespace fluxnn::detail
