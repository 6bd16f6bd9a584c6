#pragma once

#include <fluxnn/fluxnn.hpp>

namespace residual_network {

using namespace fluxnn;

/// Without a bias, because a BatchNorm follows and would cancel it.
inline Conv conv3x3(int in, int out) { return Conv({3, 3}, {in, out}, {.pad = SamePad(), .bias = false}); }

/// A custom layer is a struct with a call operator. The macro names the fields that hold parameters.
struct Residual {
    Chain body;

    explicit Residual(int channels)
        : body{conv3x3(channels, channels), BatchNorm(channels, relu), conv3x3(channels, channels),
               BatchNorm(channels, relu)} {}

    Tensor operator()(const Tensor& x) const { return x + body(x); }
    FLUXNN_LAYER(Residual, body)
};

/// From images (N, 1, 28, 28) to logits (N, 10).
inline Chain make_model() {
    // Pooling before normalising leaves BatchNorm a quarter of the work.
    return Chain{
        conv3x3(1, 32),
        MaxPool({2, 2}),
        BatchNorm(32, relu),
        Residual(32),
        conv3x3(32, 64),
        MaxPool({2, 2}),
        BatchNorm(64, relu),
        Residual(64),
        flatten,
        Dropout(0.2),
        Dense({64 * 7 * 7, 10}, {.init = zeros32}),
    };
}

}  // namespace residual_network
