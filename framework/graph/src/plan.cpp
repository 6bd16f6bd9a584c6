#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/plan.hpp>
#include <fluxnn/internal/text.hpp>

#include <iomanip>

#include "timed.hpp"

namespace fluxnn::detail {
namespace {

std::unique_ptr<Kernel> kernel_for(Backend& backend, const FusedOps& stage) {
    std::unique_ptr<Kernel> head = stage.head ? prepare(backend, stage.head->call()) : nullptr;
    if (stage.head && !head) {
        head = std::make_unique<ClosureKernel>([&backend, node = *stage.head] { backend.run(node.call()); });
    }
    return stage.fused ? backend.prepare_formula(*stage.fused, std::move(head)) : std::move(head);
}

/// As in "conv + add + multiply x3", with each name where it first comes.
std::string joined(const std::vector<const char*>& names) {
    std::string all;
    for (auto name = names.begin(); name != names.end(); ++name) {
        const auto is_same = [&](std::string_view other) { return other == *name; };
        if (std::none_of(names.begin(), name, is_same)) {
            const auto count = std::count_if(name, names.end(), is_same);
            all.append(all.empty() ? "" : " + ").append(*name).append(count > 1 ? " x" + std::to_string(count) : "");
        }
    }
    return all;
}

}  // namespace

Plan::Plan(Graph graph) : device_(graph.device), ops_(graph.nodes.size()) {
    Backend& kernels = backend(device_);
    const std::vector<FusedOps> stages = optimise(graph);
    std::vector<Index> scratch_bytes;
    for (const FusedOps& stage : stages) {
        steps_.push_back({kernel_for(kernels, stage), joined(stage.names), stage.shape, stage.phase,
                          stage.head ? stage.head->call().flops() : 0});
        scratch_bytes.push_back(static_cast<Index>(steps_.back().kernel->scratch_bytes()));
    }
    const ArenaLayout layout = lay_out(graph, stages, scratch_bytes);
    arena_bytes_ = layout.bytes;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
        steps_[i].scratch = layout.scratch[i];
        for_each_operand(stages[i], [&](const Tensor& y, bool written) {
            if (written && graph.buffer(y).role == Role::kept) {
                steps_[i].kept.push_back(graph.buffer(y).binding);
            }
        });
        steps_[i].branches = stages[i].branch_length > 0;
        if (const std::size_t end = i + stages[i].branch_length; i < end && end < steps_.size()) {
            steps_[end].joins = true;
        }
    }
    find_series(stages);
    const std::vector<Graph::Extent> extents = graph.extents();
    for (std::size_t i = 0; i < extents.size(); ++i) {
        const GraphBuffer& buffer = graph.buffers[i];
        if (layout.buffers[i] >= 0) {
            inner_.emplace_back(buffer.storage, layout.buffers[i]);
        } else if (buffer.role == Role::constant) {
            constants_.push_back(buffer.source);
        } else if (const auto& [bytes, dtype, written] = extents[i]; dtype && buffer.role != Role::inner) {
            ports_.push_back({buffer.storage, buffer.binding, buffer.family, buffer.role, *dtype, bytes, written});
        }
    }
}

void Plan::find_series(const std::vector<FusedOps>& stages) {
    for (std::size_t first = 0; first < steps_.size();) {
        std::vector<const FusedFormula*> series;
        for (std::size_t i = first;
             i < steps_.size() && !stages[i].head && !steps_[i].branches && (i == first || !steps_[i].joins); ++i) {
            series.push_back(&*stages[i].fused);
        }
        if (series.size() > 1) {
            steps_[first].series = backend(device_).prepare_series(series);
            steps_[first].series_length = series.size();
        }
        first += std::max<std::size_t>(series.size(), 1);
    }
}

void Plan::place_in(std::byte* arena) {
    if (std::exchange(arena_, arena) != arena) {
        for (const auto& [storage, start] : inner_) {
            storage->block.pointer = arena + start;
        }
    }
}

void Plan::run_unwatched(std::byte* arena) {
    place_in(arena);
    for (const Step& step : steps_) {
        step.kernel->run(arena + step.scratch);
    }
}

void Plan::run(std::byte* arena) {
    place_in(arena);
    for (steps_done_ = 0; steps_done_ < steps_.size();) {
        const Step& step = steps_[steps_done_];
        const Timed timed(device_);
        if (step.joins) {
            join_branch(device_);
        }
        const bool runs_series = step.series && !timed;
        const auto work = [&] { (runs_series ? step.series : step.kernel)->run(arena + step.scratch); };
        step.branches ? run_on_branch(device_, work) : work();
        if (timed) {
            timed.report(step.name, step.shape, step.phase, step.flops);
        }
        steps_done_ += runs_series ? step.series_length : 1;
    }
}

std::vector<std::int32_t> Plan::completed() const {
    std::vector<std::int32_t> bindings;
    for (std::size_t i = 0; i < steps_.size(); ++i) {
        for (const std::int32_t binding : steps_[i].kept) {
            std::erase(bindings, binding);
            if (i < steps_done_) {
                bindings.push_back(binding);
            }
        }
    }
    return bindings;
}

std::ostream& operator<<(std::ostream& out, const Plan& plan) {
    out << text(plan.ops_, plan.ops_ == 1 ? " op as " : " ops as ", plan.steps_.size(),
                plan.steps_.size() == 1 ? " kernel on " : " kernels on ", plan.device_, ", in an arena of ",
                plan.arena_bytes_, " bytes");
    for (const Plan::Step& step : plan.steps_) {
        out << text("\n  ", std::left, std::setw(10), name_of(step.phase), std::setw(21), text(step.shape), ' ',
                    step.name, step.branches ? ", on a branch" : "");
    }
    return out;
}

}  // namespace fluxnn::detail
