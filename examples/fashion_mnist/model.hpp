#pragma once

#include <fluxnn/fluxnn.hpp>

namespace convnet {

using namespace fluxnn;

/// From images (N, 1, 28, 28) to logits (N, 10).
inline Chain make_model() {
    return Chain{
        Conv({3, 3}, {1, 32}, relu, {.pad = SamePad()}),
        MaxPool({2, 2}),
        Conv({3, 3}, {32, 64}, relu, {.pad = SamePad()}),
        MaxPool({2, 2}),
        flatten,
        Dense({3136, 128}, relu),
        Dense({128, 10}),
    };
}

}  // namespace convnet
