#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/parallel.hpp>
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

Plan::Plan(Graph graph, PlanOptions options) : device_(graph.device), ops_(graph.nodes.size()) {
    Backend& kernels = backend(device_);
    const std::vector<FusedOps> stages = optimise(graph, options);
    std::vector<Index> scratch_bytes;
    steps_.reserve(stages.size());
    for (const FusedOps& stage : stages) {
        const WorkerLimit threads(stage.placement.part == Placement::whole ? thread_count() : 1);
        steps_.push_back({kernel_for(kernels, stage), joined(stage.names), stage.shape, stage.phase,
                          stage.head ? stage.head->call().flops() : 0, stage.head ? stage.head->ordinal : -1});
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
    find_regions(stages);
    if (device_ != Device::cpu()) {
        find_series(stages);
    }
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

void Plan::find_regions(const std::vector<FusedOps>& stages) {
    for (std::size_t i = 0; i < stages.size(); ++i) {
        const auto [number, part] = stages[i].placement;
        const std::size_t place = std::max(part, 0);
        if (i == 0 || number != stages[i - 1].placement.region) {
            regions_.push_back({{}, part != Placement::whole, place});
        }
        std::vector<Stretch>& stretches = regions_.back().stretches;
        stretches.resize(place + 1, {i, i});
        stretches[place].end = i + 1;
    }
    const auto flops_of = [&](const Stretch& stretch) {
        double flops = 0;
        for (std::size_t i = stretch.begin; i < stretch.end; ++i) {
            flops += steps_[i].flops;
        }
        return flops;
    };
    for (const Region& region : regions_) {
        const Stretch& shown = region.stretches[region.shown];
        const double own = flops_of(shown);
        double all = 0;
        std::ranges::for_each(region.stretches, [&](const Stretch& stretch) { all += flops_of(stretch); });
        for (std::size_t i = shown.begin; own > 0 && i < shown.end; ++i) {
            steps_[i].flops *= all / own;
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

void Plan::run_regions(std::byte* arena, bool watched) {
    place_in(arena);
    for (regions_begun_ = 0; regions_begun_ < regions_.size();) {
        Region& region = regions_[regions_begun_++];
        region.is_split ? run_parts(region, watched) : run_stretch(region.stretches.front(), watched);
    }
}

void Plan::run_parts(Region& region, bool watched) {
    Profiler* const profiler = watched ? context.profiler : nullptr;
    std::atomic<bool> failed = false;
    run_workers(static_cast<int>(region.stretches.size()), [&](int part) {
        Stretch& stretch = region.stretches[part];
        try {
            if (profiler != nullptr && std::cmp_equal(part, region.shown)) {
                const Scoped on_this_thread(context.profiler, profiler);
                run_stretch(stretch, true);
            } else {
                run_stretch(stretch, false);
            }
        } catch (...) {
            stretch.error = std::current_exception();
            failed = true;
        }
    });
    if (failed) {
        // The whole batch would have met the earliest op's error, and there the earliest sample's.
        const auto progress = [&](const Stretch& stretch) {
            return stretch.error ? steps_[stretch.next].ordinal : std::numeric_limits<std::int32_t>::max();
        };
        region.failed = std::ranges::min_element(region.stretches, {}, progress) - region.stretches.begin();
        const std::exception_ptr error = region.stretches[region.failed].error;
        std::ranges::for_each(region.stretches, [](Stretch& stretch) { stretch.error = nullptr; });
        std::rethrow_exception(error);
    }
}

void Plan::run_stretch(Stretch& stretch, bool watched) {
    if (device_ == Device::cpu() && (!watched || context.profiler == nullptr)) {
        for (stretch.next = stretch.begin; stretch.next < stretch.end; ++stretch.next) {
            steps_[stretch.next].kernel->run(arena_ + steps_[stretch.next].scratch);
        }
        return;
    }
    const Scoped unseen(context.profiler, watched ? context.profiler : nullptr);
    for (stretch.next = stretch.begin; stretch.next < stretch.end;) {
        const Step& step = steps_[stretch.next];
        const Timed timed(device_);
        if (step.joins) {
            join_branch(device_);
        }
        const bool runs_series = step.series && !timed;
        const auto work = [&] { (runs_series ? step.series : step.kernel)->run(arena_ + step.scratch); };
        step.branches ? run_on_branch(device_, work) : work();
        if (timed) {
            timed.report(step.name, step.shape, step.phase, step.flops);
        }
        stretch.next += runs_series ? step.series_length : 1;
    }
}

std::vector<std::int32_t> Plan::completed() const {
    std::vector<std::int32_t> bindings;
    std::vector<std::int32_t> unfinished;
    for (std::size_t region = 0; region < regions_.size(); ++region) {
        for (const Stretch& stretch : regions_[region].stretches) {
            for (std::size_t i = stretch.begin; i < stretch.end; ++i) {
                std::vector<std::int32_t>& list = region < regions_begun_ && i < stretch.next ? bindings : unfinished;
                list.insert(list.end(), steps_[i].kept.begin(), steps_[i].kept.end());
            }
        }
    }
    std::erase_if(bindings, [&](std::int32_t binding) { return std::ranges::count(unfinished, binding) > 0; });
    return bindings;
}

std::int32_t Plan::failed_op() const {
    const Region& region = regions_[regions_begun_ - 1];
    return steps_[region.stretches[region.failed].next].ordinal;
}

std::ostream& operator<<(std::ostream& out, const Plan& plan) {
    std::string lines;
    std::size_t kernels = 0;
    for (const Plan::Region& region : plan.regions_) {
        const auto has_steps = [](const Plan::Stretch& stretch) { return stretch.begin < stretch.end; };
        const std::string each =
            region.is_split ? text(", on each of ", std::ranges::count_if(region.stretches, has_steps), " threads")
                            : "";
        const Plan::Stretch& stretch = region.stretches[region.shown];
        for (std::size_t i = stretch.begin; i < stretch.end; ++i, ++kernels) {
            const Plan::Step& step = plan.steps_[i];
            lines += text("\n  ", std::left, std::setw(10), name_of(step.phase), std::setw(21), text(step.shape), ' ',
                          step.name, step.branches ? ", on a branch" : "", each);
        }
    }
    return out << text(plan.ops_, plan.ops_ == 1 ? " op as " : " ops as ", kernels,
                       kernels == 1 ? " kernel on " : " kernels on ", plan.device_, ", in an arena of ",
                       plan.arena_bytes_, " bytes", lines);
}

}  // namespace fluxnn::detail
