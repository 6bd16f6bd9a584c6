// A graph made ready to run: prepared kernels over one arena.
#pragma once

#include <exception>
#include <iosfwd>

#include <fluxnn/internal/graph.hpp>
#include <fluxnn/internal/kernel.hpp>

namespace fluxnn::detail {

class Backend;
struct FusedOps;

struct PlanOptions {
    bool reorders = true;  ///< it may add in another order than its ops do one by one
    bool fuses = true;     ///< otherwise it is quicker to make, and gives the same bits
};

class Plan {
public:
    /// The graph has been lowered.
    explicit Plan(Graph graph, PlanOptions options = {});

    /// A buffer whose memory comes from the caller, and the bytes around its address that kernels touch.
    struct Port {
        std::shared_ptr<Storage> storage;
        std::int32_t binding;
        std::int32_t family;
        Role role;
        DType dtype{};
        IndexRange bytes{};
        bool written = false;
    };

    /// Those of the numbers, and of kept and outside buffers.
    const std::vector<Port>& ports() const { return ports_; }
    Index arena_bytes() const { return arena_bytes_; }

    /// Runs the kernels on whatever memory the ports' storages have been pointed to.
    void run(std::byte* arena) { run_regions(arena, true); }
    /// The same, unseen by a profiler.
    void run_unwatched(std::byte* arena) { run_regions(arena, false); }
    /// The bindings of the kept buffers that the latest run completed, even if it then threw.
    std::vector<std::int32_t> completed() const;
    /// The place, as it was captured, of the op that threw in the latest run; or -1.
    std::int32_t failed_op() const;

    friend std::ostream& operator<<(std::ostream& out, const Plan& plan);

private:
    struct Step {
        std::unique_ptr<Kernel> kernel;
        std::string name;
        Shape shape;
        Phase phase;
        double flops;
        std::int32_t ordinal;  ///< of its op, if that can fail
        Index scratch = 0;
        std::vector<std::int32_t> kept{};  ///< the bindings of those that it writes
        bool branches = false;
        bool joins = false;  ///< it waits for the latest branch
        /// Does this step's work and that of some after it, except for a profiler, which times each.
        std::unique_ptr<Kernel> series{};
        std::size_t series_length = 1;
    };

    /// The steps that one thread runs in a region.
    struct alignas(64) Stretch {
        std::size_t begin = 0;
        std::size_t end = 0;
        std::size_t next = 0;  ///< the first that the latest run has not done
        std::exception_ptr error{};
    };

    struct Region {
        std::vector<Stretch> stretches;  ///< one for each part, or the only one
        bool is_split;
        /// The part that stands for all in a profile and in print.
        std::size_t shown = 0;
        std::size_t failed = 0;  ///< the part whose error was thrown
    };

    void find_regions(const std::vector<FusedOps>& stages);
    void run_regions(std::byte* arena, bool watched);
    void run_parts(Region& region, bool watched);
    void run_stretch(Stretch& stretch, bool watched);
    void find_series(const std::vector<FusedOps>& stages);
    void place_in(std::byte* arena);

    Device device_;
    std::size_t ops_;
    std::vector<Step> steps_;
    std::vector<Region> regions_;
    std::size_t regions_begun_ = 0;  ///< in the latest run
    std::vector<Port> ports_;
    std::vector<std::pair<std::shared_ptr<Storage>, Index>> inner_;  ///< each with its place in the arena
    std::vector<Tensor> constants_;
    Index arena_bytes_ = 0;
    std::byte* arena_ = nullptr;  ///< where the inner storages point now
};

/// The kernel of an op that has been lowered, or null if it is left to `Backend::run`.
std::unique_ptr<Kernel> prepare(Backend& backend, const OpCall& call);

}  // namespace fluxnn::detail
