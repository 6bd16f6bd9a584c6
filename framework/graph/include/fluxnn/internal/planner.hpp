// Capturing a function's ops, and running them as a plan.
#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/usual_shapes.hpp>

#include <iosfwd>

namespace fluxnn::detail {

struct Graph;

/// The use of a tensor whose op was captured and has not run.
struct NoValuesError : ArgumentError {
    using ArgumentError::ArgumentError;
};

/// Runs functions through plans, which it keeps.
///
/// The function is called every time, with its ops captured and not run. If the graph has been seen before, its
/// plan runs. When graphs change too often to repay their plans, the function runs unplanned, which gives the same
/// bits. But on the CPU a step's plan may reorder sums. So there `UsualShapes` alone says which steps get one, and one
/// that would not be repaid is made unfused, for a single run.
class Planner {
public:
    enum class Work : std::uint8_t {
        step,           ///< runs a user's code. A GPU replays its plans as graphs, which hold their memory between runs
        pure_function,  ///< does nothing but call ops
    };

    /// Keeps at most `capacity` plans. The one used least recently makes room.
    explicit Planner(std::size_t capacity = 8, Work work = Work::step);
    ~Planner();
    Planner(const Planner&) = delete;
    Planner& operator=(const Planner&) = delete;

    /// Plans the ops of `work` that are on `device`. The shapes of `arguments` help to foresee its graph. `usual`
    /// stands in for its own.
    void run(Device device, std::span<const Tensor> arguments, FunctionRef<void()> work, UsualShapes* usual = nullptr);

    /// The latest run's graphs, as they were captured: one, and another for each time that the host needed a value.
    std::vector<Graph> graphs() const;
    /// The latest run's plans: each kernel, what was fused into it, and the arena's size.
    friend std::ostream& operator<<(std::ostream& out, const Planner& planner);

private:
    class State;
    std::unique_ptr<State> state_;
};

/// Whether the calling thread's ops on tensors with data are being written down.
bool is_capturing();
/// Runs the ops that the calling thread has held back so far, if any, so that their errors are thrown here.
void run_captured_ops();
/// The same, and leaves the rest of the function unplanned.
void stop_capturing();
/// Runs the ops of `work` at once, and unheard by any capture. They may use no tensor that a held op makes or writes.
void run_aside(FunctionRef<void()> work);

}  // namespace fluxnn::detail
