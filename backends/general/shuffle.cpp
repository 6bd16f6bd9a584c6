// The Fisher-Yates shuffle without its chain of swaps: each place works out by itself what ends up in it.
#include "general/arithmetic.hpp"
#include "general/kernels.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {

void run_plain(const op::Shuffle& /*how*/, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    const Index count = out.size();
    const Tensor targets = empty_like(out);
    const Tensor by_target = empty_like(out);  // the steps in the order of their targets, and then of time
    const auto* uniform = elements<double>(call.inputs[0]);
    auto* target = elements<Index>(targets);
    launch(out.device(), count, 2, [=] FLUXNN_KERNEL(Index i) { target[i] = shuffle_target(uniform[i], i); });
    run_general(op::Argsort{0, false}, by_target, targets);
    const auto* steps = elements<Index>(by_target);
    auto* to = elements<Index>(out);
    launch(out.device(), count, 64, [=] FLUXNN_KERNEL(Index item) {
        // Before step `time`, a place holds the last step that aimed at it, or else what its own step moved there.
        for (Index place = item, time = count;; time = place, place = target[place]) {
            const Index low = first_not(0, count, [&](Index i) {
                return target[steps[i]] < place || (target[steps[i]] == place && steps[i] < time);
            });
            if (low > 0 && target[steps[low - 1]] == place) {
                to[item] = steps[low - 1];
                return;
            }
        }
    });
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
