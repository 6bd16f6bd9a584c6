#pragma once

#include <fluxnn/fluxnn.hpp>

namespace character_model {

using namespace fluxnn;

/// How many characters one prediction can depend on: 1 + 2 (1 + 2 + 4 + 8).
inline constexpr std::int64_t receptive_field = 31;

/// From int64 characters (N, T) to logits (N, vocabulary, T) for the character after each. CausalPad keeps position t
/// from reading anything later, so one pass trains every position.
inline Chain make_model(std::int64_t vocabulary) {
    constexpr int width = 64;
    std::vector<Layer> layers{Embedding({vocabulary, width}), [](const Tensor& x) { return transpose(x); }};
    for (const int dilation : {1, 2, 4, 8}) {
        const Conv conv({3}, {width, width}, relu, {.pad = CausalPad(), .dilation = dilation});
        layers.emplace_back(SkipConnection(Chain{conv, Dropout(0.15)}));
    }
    layers.emplace_back(Conv({1}, {width, vocabulary}, {.init = zeros32}));
    return {layers};
}

}  // namespace character_model
