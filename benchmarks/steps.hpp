// A workload as something to time: one whole training step.
#pragma once

#include <fluxnn/fluxnn.hpp>

#include <functional>
#include <map>
#include <string>

namespace bench {

struct Manner {
    fluxnn::Device device{};
    bool plain = false;        ///< withgradient and update, in place of a TrainStep
    std::int64_t batches = 1;  ///< how many times the usual batch it takes
};

struct Step {
    std::function<void()> run;
    std::function<void(std::ostream&)> print;
};

/// With Adam, on a batch that is already on the device.
template <class Model, class Loss, class... Batch>
Step step_of(const Manner& manner, const Model& start, Loss loss, const Batch&... batch) {
    using namespace fluxnn;
    const Model model = to(start, manner.device);
    const OptimiserState state = setup(Adam(1e-3), model);
    const auto step = std::make_shared<TrainStep<Loss, Model>>(loss, model, state);
    const auto run = [=, ... batch = to(cat(Tensors(manner.batches, batch), 0), manner.device)] {
        if (manner.plain) {
            update(state, model, gradient([&](const Model& m) { return loss(m, batch...); }, model));
        } else {
            (*step)(batch...);
        }
    };
    return {run, [step](std::ostream& out) { out << *step << '\n'; }};
}

inline constexpr auto classify = [](const auto& m, const fluxnn::Tensor& x, const fluxnn::Tensor& y) {
    return logitcrossentropy(m(x), y, {.axis = -1});
};
inline constexpr auto regress = [](const auto& m, const fluxnn::Tensor& x, const fluxnn::Tensor& y) {
    return mse(m(x), y);
};

/// A pre-norm transformer block.
struct Block {
    Block(std::int64_t width, std::int64_t heads, bool is_causal)
        : before_attention(width),
          before_mlp(width),
          attention(width, {.nheads = heads, .bias = true}),
          mlp{fluxnn::Dense({width, 4 * width}, fluxnn::gelu), fluxnn::Dense({4 * width, width})},
          causal(is_causal) {}

    fluxnn::Tensor operator()(const fluxnn::Tensor& x) const {
        const fluxnn::Tensor h = x + attention(before_attention(x), {.causal = causal}).first;
        return h + mlp(before_mlp(h));
    }
    FLUXNN_LAYER(Block, before_attention, before_mlp, attention, mlp)

    fluxnn::LayerNorm before_attention;
    fluxnn::LayerNorm before_mlp;
    fluxnn::MultiHeadAttention attention;
    fluxnn::Chain mlp;
    bool causal;
};

using Makers = std::map<std::string, Step (*)(const Manner&)>;

/// peer_everyday.py, peer_further.py and peer_newer.py have the same models.
Makers everyday_workloads();
Makers further_workloads();
Makers newer_workloads();

}  // namespace bench
