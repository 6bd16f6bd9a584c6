// A graph made ready to run: prepared kernels over one arena.
#pragma once

#include <iosfwd>

#include <fluxnn/internal/graph.hpp>
#include <fluxnn/internal/kernel.hpp>

namespace fluxnn::detail {

class Backend;
struct FusedOps;

class Plan {
public:
    /// The graph has been lowered.
    explicit Plan(Graph graph);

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
    void run(std::byte* arena);
    /// The same on the CPU, unseen by a profiler.
    void run_unwatched(std::byte* arena);
    /// The bindings of the kept buffers that the latest run completed, even if it then threw.
    std::vector<std::int32_t> completed() const;

    friend std::ostream& operator<<(std::ostream& out, const Plan& plan);

private:
    struct Step {
        std::unique_ptr<Kernel> kernel;
        std::string name;
        Shape shape;
        Phase phase;
        double flops;
        Index scratch = 0;
        std::vector<std::int32_t> kept{};  ///< the bindings of those that it writes
        bool branches = false;
        bool joins = false;  ///< it waits for the latest branch
        /// Does this step's work and that of some after it, except for a profiler, which times each.
        std::unique_ptr<Kernel> series{};
        std::size_t series_length = 1;
    };

    void find_series(const std::vector<FusedOps>& stages);
    void place_in(std::byte* arena);

    Device device_;
    std::size_t ops_;
    std::vector<Step> steps_;
    std::size_t steps_done_ = 0;
    std::vector<Port> ports_;
    std::vector<std::pair<std::shared_ptr<Storage>, Index>> inner_;  ///< each with its place in the arena
    std::vector<Tensor> constants_;
    Index arena_bytes_ = 0;
    std::byte* arena_ = nullptr;  ///< where the inner storages point now
};

/// The kernel of an op that has been lowered, or null if it is left to `Backend::run`.
std::unique_ptr<Kernel> prepare(Backend& backend, const OpCall& call);

}  // namespace fluxnn::detail
