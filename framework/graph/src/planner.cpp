#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/on_exit.hpp>
#include <fluxnn/internal/passes.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/planning.hpp>

#include <chrono>
#include <list>
#include <ostream>

#include "cuda_replay.hpp"

namespace fluxnn {
namespace {

constinit std::atomic<bool> planning = true;

}  // namespace

void allow_planning(bool allowed) { planning = allowed; }
bool planning_allowed() { return planning; }

namespace detail {
namespace {

using Clock = std::chrono::steady_clock;

/// Keeps the time spent on making plans to a small share of all.
class Allowance {
public:
    /// The first few plans are free.
    explicit Allowance(std::size_t free_plans) : free_plans_(free_plans) {}

    bool is_spent() const { return plans_made_ >= free_plans_ && balance_ < Clock::duration::zero(); }

    void earn(Clock::duration running_time) {
        constexpr Clock::duration most_saved = std::chrono::milliseconds(50);
        balance_ = std::min(balance_ + running_time / 32, most_saved);
    }

    void spend(Clock::duration planning_time) {
        balance_ -= ++plans_made_ >= free_plans_ ? planning_time : Clock::duration::zero();
    }

private:
    std::size_t free_plans_;
    std::size_t plans_made_ = 0;
    Clock::duration balance_{};
};

/// What decides the kernels, besides the graph.
struct Settings {
    const Backend* backend;
    Index backend_setting;
    int threads;
    Reordering reordering;

    static Settings now(Device device) {
        Backend& kernels = detail::backend(device);
        return {&kernels, kernels.setting(), thread_count(), context.overrides.reordering};
    }
    friend bool operator==(const Settings&, const Settings&) = default;
};

struct KnownPlan {
    KnownPlan(const PackedGraph& captured, const Settings& chosen, Device device, bool is_step, bool fuses)
        : packed(captured), settings(chosen), plan(lowered(Graph(captured, device)), {is_step, fuses}) {
        if (device != Device::cpu()) {
            replay.emplace(plan, device, is_step);
        }
    }

    PackedGraph packed;
    Settings settings;
    Plan plan;
    std::optional<CudaReplay> replay;
    std::optional<std::uint64_t> shapes;  ///< of the arguments that foretell it
};

}  // namespace

class Planner::State {
public:
    State(std::size_t capacity, Work work) : capacity_(capacity), is_step_(work == Work::step), allowance_(capacity) {}

    void run(Device device, std::span<const Tensor> arguments, FunctionRef<void()> work, UsualShapes* usual) {
        const Clock::time_point start = Clock::now();
        const OnExit earn([&] { allowance_.earn(Clock::now() - start); });
        latest_.clear();
        const std::uint64_t shapes = hash_of_shapes(arguments);
        const auto foretold = [&](const auto& known) { return known->shapes == shapes; };
        if (!planning_allowed() ||
            (reorders(device) ? !(usual != nullptr ? *usual : own_usual_).admit(shapes)
                              : allowance_.is_spent() && std::ranges::none_of(plans_, foretold))) {
            work();
            return;
        }
        capture_.capture(device, work, !is_step_, [&](const PackedGraph& packed, Bindings& bindings) {
            return run_captured(device, shapes, packed, bindings);
        });
    }

    std::vector<Graph> graphs() const {
        std::vector<Graph> all;
        all.reserve(latest_.size());
        for (const std::shared_ptr<KnownPlan>& known : latest_) {
            all.emplace_back(known->packed, capture_.device());
        }
        return all;
    }

    void print(std::ostream& out) const {
        if (latest_.empty()) {
            out << (planning_allowed() ? "no plan: it has not run yet, or its shapes or ops change too often"
                                       : "no plan: planning is turned off");
        }
        for (const std::shared_ptr<KnownPlan>& known : latest_) {
            out << (&known == latest_.data() ? "" : "\nthen, once the host has seen a value, ") << known->plan;
            if (known->replay) {
                out << "\n  replayed as a CUDA graph " << known->replay->launches() << " times";
            }
        }
    }

private:
    /// Such a plan's bits differ from those of its ops, so the clock may not decide whether there is one.
    bool reorders(Device device) const { return is_step_ && device == Device::cpu(); }

    /// False if planning no longer pays.
    bool run_captured(Device device, std::uint64_t shapes, const PackedGraph& packed, Bindings& bindings) {
        const Settings settings = Settings::now(device);
        const auto found = std::ranges::find_if(
            plans_, [&](const auto& known) { return known->settings == settings && known->packed == packed; });
        const bool pays = found != plans_.end() || !allowance_.is_spent();
        if (!pays && reorders(device)) {
            run_on_cpu(latest_.emplace_back(std::make_shared<KnownPlan>(packed, settings, device, true, false))->plan,
                       bindings);
            return true;
        }
        if (found != plans_.end()) {
            plans_.splice(plans_.begin(), plans_, found);
        } else {
            add_plan(packed, settings, device);
        }
        KnownPlan& known = *latest_.emplace_back(plans_.front());
        known.shapes = shapes;
        for (const std::shared_ptr<KnownPlan>& other : plans_) {
            other->shapes = pays || other->shapes != shapes ? other->shapes : std::nullopt;
        }
        try {
            known.replay ? run_on_gpu(known, bindings, device) : run_on_cpu(known.plan, bindings);
        } catch (const OutOfMemory&) {
            plans_.clear();  // it is for the caller to try again, with this memory back
            latest_.clear();
            gpu_arena_ = {};
            throw;
        }
        return pays;
    }

    void add_plan(const PackedGraph& packed, const Settings& settings, Device device) {
        const Clock::time_point start = Clock::now();
        plans_.push_front(std::make_shared<KnownPlan>(packed, settings, device, is_step_, true));
        // A plan takes a few kilobytes for each op, so the plans of long unrolled loops are not kept side by side.
        constexpr std::size_t most_ops = 32768;
        std::size_t ops = 0;
        const auto has_no_room = [&](const auto& known) { return (ops += known->packed.calls.size()) > most_ops; };
        plans_.erase(std::find_if(std::next(plans_.begin()), plans_.end(), has_no_room), plans_.end());
        plans_.resize(std::min(plans_.size(), capacity_));
        // One size for all, so that they take turns in the same block.
        arena_bytes_ = 1;
        for (const std::shared_ptr<KnownPlan>& known : plans_) {
            arena_bytes_ = std::max(arena_bytes_, known->plan.arena_bytes());
        }
        allowance_.spend(Clock::now() - start);
    }

    /// Between runs the arena is back in the allocator's cache, which can let go of it when others need the memory.
    void run_on_cpu(Plan& plan, Bindings& bindings) const {
        const Storage arena(backend(Device::cpu()).allocator(), std::max(arena_bytes_, plan.arena_bytes()));
        for (const Plan::Port& port : plan.ports()) {
            port.storage->block.pointer = bindings.address(port.role, port.binding);
        }
        try {
            plan.run(static_cast<std::byte*>(arena.block.pointer));
        } catch (...) {
            bindings.completed = plan.completed();
            bindings.failed_op = plan.failed_op();
            throw;
        }
    }

    /// Graphs need the arena to stay where it is.
    void run_on_gpu(KnownPlan& known, const Bindings& bindings, Device device) {
        if (gpu_arena_.is_none() || gpu_arena_.size() < known.plan.arena_bytes() || gpu_arena_.device() != device) {
            gpu_arena_ = {};
            gpu_arena_ = empty({arena_bytes_}, DType::uint8, device);
        }
        const Tensor arena = is_step_ ? gpu_arena_ : std::exchange(gpu_arena_, {});
        known.replay->run(bindings, elements<std::byte>(arena));
    }

    std::size_t capacity_;
    bool is_step_;
    DeferredCapture capture_;
    Allowance allowance_;
    UsualShapes own_usual_;
    std::list<std::shared_ptr<KnownPlan>> plans_;  ///< the one used most recently first
    std::vector<std::shared_ptr<KnownPlan>> latest_;
    Index arena_bytes_ = 0;
    Tensor gpu_arena_;
};

Planner::Planner(std::size_t capacity, Work work) : state_(std::make_unique<State>(capacity, work)) {}
Planner::~Planner() = default;

void Planner::run(Device device, std::span<const Tensor> arguments, FunctionRef<void()> work, UsualShapes* usual) {
    if (is_capturing() || device == Device::shape_only()) {
        work();  // an outer function's plan takes these ops in
        run_captured_ops();
        return;
    }
    state_->run(device, arguments, work, usual);
}

std::vector<Graph> Planner::graphs() const { return state_->graphs(); }

std::ostream& operator<<(std::ostream& out, const Planner& planner) {
    planner.state_->print(out);
    return out;
}

}  // namespace detail
}  // namespace fluxnn
