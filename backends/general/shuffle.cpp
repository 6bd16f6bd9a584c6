// The Fisher-Yates shuffle without its chain of swaps: each place works out by itself what ends up in it.
#include "general/shuffle.hpp"

#include "general/general_backend.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {
namespace {

void find_targets(const Tensor& targets, const Tensor& uniform) {
    auto* to = elements<Index>(targets);
    const auto* from = elements<double>(uniform);
    launch(targets.device(), targets.size(), 2, [=] FLUXNN_KERNEL(Index i) { to[i] = shuffle_target(from[i], i); });
}

/// `by_target` lists the steps in the order of their targets, and then of time.
void trace_back(const Tensor& out, const Tensor& targets, const Tensor& by_target) {
    auto* to = elements<Index>(out);
    const auto* target = elements<Index>(targets);
    const auto* steps = elements<Index>(by_target);
    const Index count = out.size();
    launch(out.device(), count, 64, [=] FLUXNN_KERNEL(Index item) {
        // Before step `time`, a place holds the last step that aimed at it, or else what its own step moved there.
        for (Index place = item, time = count;; time = place, place = target[place]) {
            Index low = 0;
            for (Index high = count; low < high;) {
                const Index middle = (low + high) / 2;
                const Index step = steps[middle];
                if (target[step] < place || (target[step] == place && step < time)) {
                    low = middle + 1;
                } else {
                    high = middle;
                }
            }
            if (low > 0 && target[steps[low - 1]] == place) {
                to[item] = steps[low - 1];
                return;
            }
        }
    });
}

}  // namespace

void GeneralBackend::run(const op::Shuffle& /*how*/, const OpCall& call) {
    const Tensor& out = call.outputs[0];
    const Tensor targets = empty_like(out);
    const Tensor by_target = empty_like(out);
    find_targets(targets, call.inputs[0]);
    run_general(op::Argsort{0, false}, by_target, targets);
    trace_back(out, targets, by_target);
}

}  // namespace fluxnn::detail::FLUXNN_TARGET
