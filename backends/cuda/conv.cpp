// Convolution through the fastest of cuDNN's engines that gives the right answer.
#include <fluxnn/gpu.hpp>
#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/context.hpp>

#include "cuda/conv_sample.hpp"
#include "cuda/tuned_backend.hpp"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail::cuda {
namespace {

using PlanPointer = std::shared_ptr<const ConvPlan>;

void run_own_kernel(const ConvCall& call) {
    run_general(op::Convolve{call.pass, call.geometry}, call.result(), call.inputs());
}

/// A call's tensors as cuDNN can take them. It wants the weight in the images' layout too.
ConvCall presented_call(const ConvCall& call, Layout layout) {
    return {call.pass, presented(call.x, layout, call.pass == ConvPass::data),
            presented(call.weight, layout, call.pass == ConvPass::filter),
            presented(call.y, layout, call.pass == ConvPass::forward), call.geometry};
}

/// One pass on random data, perhaps with a bias and a relu after it, and the right answer before those.
class ConvCheck {
public:
    ConvCheck(const ConvCall& like, Layout layout, EngineRules rules, bool has_bias_and_relu)
        : reference_(solved_like(like)),
          presented_(presented_call(with_own_result(reference_), layout)),
          layout_(layout),
          rules_(rules) {
        if (has_bias_and_relu) {
            epilogue_ = {noise_like(empty({like.y.shape()[1]}, like.y.dtype(), device()), 5), true};
        }
        wait_for_crashes();
    }

    /// The engine's first plan, if that passes.
    PlanPointer confirm(const ConvEngine& engine) const {
        PlanPointer found;
        ConvPlan::search(presented_, layout_, rules_, engine.graph, engine.number, [&](const PlanPointer& plan) {
            found = score(*plan, false) ? plan : nullptr;
            return true;
        });
        return found;
    }

    /// Null if no engine passes. Timing would make the choice, and so the bits, differ between runs.
    PlanPointer choose() const {
        PlanPointer best;
        float best_time = 0;
        std::exception_ptr shortage;
        const auto consider = [&](const PlanPointer& plan) {
            try {
                if (const auto time = score(*plan, !rules_.deterministic); time && (!best || *time < best_time)) {
                    best = plan;
                    best_time = *time;
                }
            } catch (const OutOfMemory&) {
                if (rules_.deterministic) {
                    throw;
                }
                shortage = std::current_exception();
            }
            return best && rules_.deterministic;
        };
        if (epilogue_.bias.is_none() ||
            !ConvPlan::search(presented_, layout_, rules_, ConvGraph::fused, {}, consider)) {
            ConvPlan::search(presented_, layout_, rules_, ConvGraph::plain, {}, consider);
        }
        // Only a timing tells whether its copies pay.
        if (rules_.rounding == Rounding::bf16 && !rules_.deterministic) {
            ConvPlan::search(presented_, layout_, rules_, ConvGraph::bfloat16, {}, consider);
        }
        if (!best && shortage) {
            std::rethrow_exception(shortage);  // or a passing shortage would leave these shapes slow for good
        }
        return best;
    }

private:
    static ConvCall with_own_result(ConvCall call) {
        Tensor& result = call.pass == ConvPass::forward ? call.y : call.pass == ConvPass::data ? call.x : call.weight;
        result = noise_like(result, 4);
        return call;
    }

    Device device() const { return reference_.x.device(); }

    /// A crash shows only at a later call, which must not be another engine's.
    void wait_for_crashes() const { FLUXNN_CUDA(cudaStreamSynchronize, Stream::of(device()).handle()); }

    /// Nothing if the plan is wrong. Otherwise its milliseconds, or 0 if it is not `timed`.
    std::optional<float> score(const ConvPlan& plan, bool timed) const {
        const Tensor& result = presented_.result();
        const Tensor workspace = plan.make_workspace(device());
        const auto runs = [&](const Tensor& bias) {
            return succeeded(plan.execute(presented_, bias, workspace), "cudnnBackendExecute");
        };
        const auto runs_with_epilogue = [&] {
            const bool ran = runs(epilogue_.bias);
            apply_epilogue(result, plan.engine().fuses() ? Epilogue() : epilogue_, 1);
            return ran;
        };
        const Rounding rounding =
            plan.engine().graph == ConvGraph::bfloat16 ? Rounding::bf16 : std::min(rules_.rounding, Rounding::tf32);
        try {
            poison(result);
            if (!workspace.is_none()) {
                poison(workspace);
            }
            const bool is_right = plan.engine().fuses()
                                      ? fuses_rightly(result, reference_.result(), epilogue_, rounding, runs)
                                      : runs({}) && agrees(result, reference_.result(), rounding);
            if (!is_right) {
                wait_for_crashes();
                return std::nullopt;
            }
            return timed ? milliseconds_of(device(), runs_with_epilogue) : 0;
        } catch (const StickyError& error) {
            const std::string name = plan.engine().name();
            throw StickyError("cuDNN's engine " + name,
                              text(error.what(), " To leave the engine out, set FLUXNN_EXCLUDE_ENGINES=", name, '.'));
        }
    }

    ConvCall reference_;
    ConvCall presented_;
    Layout layout_;
    EngineRules rules_;
    Epilogue epilogue_;
};

/// The key of all the calls that differ only in their batch and lengths, and have about as many pixels.
CheckKey family_key(const ConvCall& call, Layout layout, std::initializer_list<Index> others) {
    Geometry window = call.geometry.window;
    for (AxisGeometry& axis : window.axes) {
        axis.input = axis.output = 0;
    }
    const auto factors_of_four = static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(call.x.size())) / 2);
    return check_key(call.x.dtype(), {factors_of_four, call.x.shape()[1]}, layout, window, others);
}

void note_own_kernel(const ConvCall& call, const char* cause) {
    constexpr std::array passes{"conv", "conv's input gradient", "conv's weight gradient"};
    note_fallback(text(passes.at(static_cast<std::size_t>(call.pass)), " of ", call.x.dtype(), ' ', call.x.shape(),
                       " by ", call.weight.shape()),
                  cause);
}

}  // namespace

PlanPointer TunedBackend::plan_for(const ConvCall& call, Layout layout, bool has_bias_and_relu) {
    const EngineRules rules{allowed_rounding(call.x.dtype()), determinism_required()};
    const std::initializer_list<Index> others{static_cast<Index>(call.pass), call.y.shape()[1],
                                              call.geometry.groups,          static_cast<Index>(rules.rounding),
                                              rules.deterministic,           has_bias_and_relu};
    return plans_.outcome(
        stream(), check_key(call.x.dtype(), call.x.shape(), layout, call.geometry.window, others), [&] {
            const ConvCheck engine_check(call, layout, rules, has_bias_and_relu);
            // A repeatable choice cannot depend on what came before.
            const CheckKey family = family_key(call, layout, others);
            const std::optional<ConvEngine> known = rules.deterministic ? std::nullopt : best_engines_.find(family);
            PlanPointer plan = known ? engine_check.confirm(*known) : nullptr;
            if (!plan) {
                plan = engine_check.choose();
            }
            if (plan) {
                best_engines_.keep(family, plan->engine());
            }
            return plan;
        });
}

void TunedBackend::run(const op::Convolve& how, const OpCall& given) {
    if (has_depthwise_kernel(how, given)) {
        return convolve_depthwise(how, given);
    }
    const ConvCall call = ConvCall::of(how, given);
    const Epilogue epilogue{given.inputs[op::Convolve::bias], how.relu};
    bool has_fused = false;
    const auto run_even = [&](const ConvCall& even) {
        const Layout layout = even.layout();
        const PlanPointer plan = plan_for(even, layout, cudnn_can_fuse(how, given));
        if (!plan) {
            note_own_kernel(call, "cuDNN has no engine that gives the right result");
            run_own_kernel(even);
            return;
        }
        if (StreamCapture* capture = stream().capture()) {
            capture->plans.push_back(plan);
        }
        has_fused = plan->engine().fuses();
        const ConvCall shown = presented_call(even, layout);
        const Tensor bias = has_fused ? presented(epilogue.bias, Layout::channels_first) : Tensor();
        check(plan->execute(shown, bias, plan->make_workspace(even.x.device())), "cudnnBackendExecute");
        deliver(even.result(), shown.result());
        ++context.cudnn_calls;
    };
    if (within_reach(call.geometry.window)) {
        with_even_padding(call, run_even);
    } else {
        note_own_kernel(call, "a padded channel has more elements than cuDNN can count");
        run_own_kernel(call);
    }
    apply_epilogue(call.result(), has_fused ? Epilogue() : epilogue, 1);
}

}  // namespace fluxnn::detail::cuda
