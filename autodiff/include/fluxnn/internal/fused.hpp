// A function that is composed of ops, run as if it were one.
#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/tape.hpp>

#include <atomic>

namespace fluxnn::detail {

/// A pure function of its tensors, which may be none. It holds all else that it needs by value, and ignores the mode.
using Composed = std::function<Tensor(std::span<const Tensor>)>;

/// The plans of one composed function. A thread that finds them in use does without, which gives the same bits.
class SharedPlans {
public:
    void run(std::span<const Tensor> inputs, FunctionRef<void()> work);

private:
    static constexpr std::size_t most_plans = 32;  // a model may call one function with many shapes

    std::atomic_flag in_use_;
    Planner planner_{most_plans, Planner::Work::pure_function};
};

struct FunctionPlans {
    SharedPlans forward;
    SharedPlans backward;
};

/// Whether `x` is large enough, and on a device that fuses, for a plan to repay its recording.
bool repays_fusing(const Tensor& x);

Tensor run_fused(FunctionPlans& plans, const char* name, std::span<const Tensor> inputs, Composed composed);

/// Returns `composed(inputs)`. Outside a step, it and its gradient each run as a plan, and the tape saves only the
/// inputs. Inside a step or under nested gradients it is just its ops, so there is no second formula to keep right.
template <class F>
Tensor fused(const char* name, std::initializer_list<Tensor> inputs, const F& composed) {
    const std::span<const Tensor> all(inputs.begin(), inputs.size());
    if (!repays_fusing(all.front())) {
        return composed(all);
    }
    static const Lasting<FunctionPlans> plans;
    return run_fused(*plans, name, all, composed);
}

/// Like `fused`, for a large row-major result of this shape that may never be read. Outside a step it is
/// computed, from copies of the inputs, when it first is.
Tensor when_read(const char* name, const Shape& shape, std::span<const Tensor> inputs, const Composed& composed);

}  // namespace fluxnn::detail
