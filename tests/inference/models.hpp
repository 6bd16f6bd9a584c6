// Models and helpers that the suites of Predictor and Streamer share.
#pragma once

#include <fluxnn/fluxnn.hpp>

#include "support/dice.hpp"
#include "support/targets.hpp"

namespace test {
namespace models {

using namespace fluxnn;
using Index = std::int64_t;

/// Fresh biases are 0 and fresh statistics do nothing, which would hide a fault in folding them.
template <class M>
M trained(M model) {
    for (const NamedTensor& named : named_tensors(model)) {
        if (is_floating(named.value.dtype()) && named.value.rank() == 1) {
            copyto(named.value, 0.5 + rand_like(named.value));
        }
    }
    return model;
}

inline Chain random_image_model(const Dice& dice, std::int64_t rank, std::int64_t channels) {
    std::vector<Layer> layers;
    const auto all = [&](std::int64_t value) { return Ints::filled(rank, value); };
    for (std::int64_t left = dice.between(1, 4); left > 0; --left) {
        const auto next = dice.pick<std::int64_t>({1, 3, 12, 17, 40});
        const Ints kernel = dice.flip() ? all(3) : dice.list(rank, 1, 4);
        const std::int64_t kind = dice.between(0, 5);
        if (kind <= 1) {
            layers.emplace_back(
                Conv(kernel, {channels, next}, {.stride = dice.between(1, 2), .pad = SamePad(), .bias = dice.flip()}));
        } else if (kind == 2) {
            layers.emplace_back(ConvTranspose(kernel, {channels, next}, {.stride = dice.between(1, 2)}));
        } else if (kind == 3) {
            layers.emplace_back(DepthwiseConv(kernel, {channels, channels}, {.pad = SamePad()}));
        } else if (kind == 4) {
            layers.emplace_back(
                SkipConnection(Chain{Conv(all(3), {channels, channels}, {.pad = 1}), BatchNorm(channels)}, Add()));
        } else {
            layers.emplace_back(MaxPool(all(2), {.pad = SamePad()}));
        }
        channels = kind <= 2 ? next : channels;
        layers.push_back(dice.pick<Layer>({BatchNorm(channels, relu), BatchNorm(channels, swish),
                                           GroupNorm(channels, 1), Dropout(0.5), Layer(relu)}));
    }
    layers.insert(layers.end(), {GlobalMeanPool(), Layer(flatten), Dense({channels, 70}), BatchNorm(70, tanh),
                                 Dense({70, dice.between(1, 130)})});
    return trained(Chain(layers));
}

struct Transformer {
    Embedding embed{{50, 16}};
    LayerNorm norm{16};
    MultiHeadAttention attention{16, {.nheads = 2}};
    Dense head{{16, 5}, gelu};

    Tensor operator()(const Tensor& ids) const {
        const Tensor x = embed(ids) + embed(arange(ids.shape()[1], {.device = ids.device()}));
        return head(x + attention(norm(x), {.causal = true}).first);
    }
    FLUXNN_LAYER(Transformer, embed, norm, attention, head)
};

/// A user's own loop over time, on (N, T, C).
struct OwnLoop {
    explicit OwnLoop(Index width) : cell({width, width}), mix({width, width}) {}

    Tensor operator()(const Tensor& x) const {
        LSTMCell::State state;
        Tensor smooth;
        Tensors outputs;
        for (const Tensor& now : unstack(x, 1)) {
            state = cell(now, state).second;
            smooth = smooth.is_none() ? state.first : 0.5 * smooth + mix(state.first);
            outputs.push_back(smooth + now);
        }
        return stack(outputs, 1);
    }

    LSTMCell cell;
    Dense mix;
    FLUXNN_LAYER(OwnLoop, cell, mix)
};

inline Tensor swapped(const Tensor& x) { return permutedims(x, {0, 2, 1}); }
inline Layer on_features(const Layer& layer) { return Chain{swapped, layer, swapped}; }

inline Tensor in_blocks(Streamer& stream, const Tensor& x, Index axis, Index out_axis, Index longest,
                        const Dice& dice) {
    const Index unit = stream.block_multiple();
    Tensors blocks;
    for (Index at = 0; at < x.shape()[axis];) {
        const Index end =
            std::min(at + (dice.flip() ? longest : unit * dice.between(0, longest / unit)), x.shape()[axis]);
        blocks.push_back(stream(slice(x, axis, std::exchange(at, end), end)));
    }
    return cat(blocks, out_axis);
}

/// Has most kinds of op, and weights that every release can make again. tests/data/files has it in each format.
inline Chain kept_model() {
    Chain model{
        Transformer(),
        on_features(Chain{Conv({3}, {5, 32}, {.stride = 2, .pad = SamePad{.per_call = true}}), BatchNorm(32, relu),
                          MaxPool({2}, {.ceil_mode = true}), ConvTranspose({3}, {32, 4}, {.stride = 2})}),
        GRU({4, 4}), OwnLoop(4), Layer([](const Tensor& x) { return cumsum(softmax(x, {.axis = -1}), 1); })};
    for (const NamedTensor& named : named_tensors(model)) {
        if (const Tensor& x = named.value; is_floating(x.dtype())) {
            copyto(x, reshape(f32(sin(square(arange(x.size(), {DType::float64})))), x.shape()) / 3 +
                          (x.rank() == 1 ? 0.5 : 0));
        }
    }
    return model;
}

/// The largest difference, as a share of the largest value.
inline double gap(const Tensor& actual, const Tensor& expected) {
    return (max(abs(actual - expected)) / max(abs(expected))).item<double>();
}

/// The same model after a trip through a file.
template <class Planned>
Planned reloaded(const Planned& original) {
    const TemporaryFolder folder;
    original.save(folder.path() / "model.fluxnn");
    return Planned::load(folder.path() / "model.fluxnn");
}

}  // namespace models

using models::gap;
using models::in_blocks;
using models::on_features;
using models::OwnLoop;
using models::random_image_model;
using models::reloaded;
using models::swapped;
using models::trained;
using models::Transformer;

}  // namespace test
