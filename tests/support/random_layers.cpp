// Choices are made inside braces, which C++ evaluates in order, so that every compiler builds the same models.
#include "support/random_layers.hpp"

#include <fluxnn/fluxnn.hpp>

namespace test {

using namespace fluxnn;

namespace {

using D = const Dice&;
using S = const Shape&;

/// Large, so that a nearly constant group does not magnify rounding.
constexpr double eps = 0.05;

std::int64_t width(D dice) { return dice.pick({1, 2, 3, 4, 8, 16, 18}); }
Ints per_axis(D dice, S input, std::int64_t low, std::int64_t high) { return dice.list(input.size() - 2, low, high); }
Ints step(D dice, S input) { return dice.flip() ? Ints(1) : per_axis(dice, input, 1, 2); }
std::int64_t groups(D dice, S input) { return input[1] % 2 == 0 && dice.flip() ? 2 : 1; }

Activation activation(D dice) {
    if (dice.between(0, 3) > 0) {
        return dice.pick<TensorFunction>({identity, relu, tanh, sigmoid});
    }
    return dice.pick<TensorFunction>({relu6, leakyrelu, elu, celu, selu, softplus, mish, logcosh, logsigmoid,
                                      hardsigmoid, swish, hardswish, hardtanh, tanhshrink, lisht, softsign, softshrink,
                                      gelu, gelu_erf});
}

Padding padding(D dice, S input) {
    return dice.pick<Padding>({0, 1, dice.list(2 * (input.size() - 2), 0, 2), SamePad(), SamePad{.extra = Side::before},
                               SamePad{.input = input.from(2)}, CausalPad()});
}

PadMode pad_mode(D dice, PadMode last) { return static_cast<PadMode>(dice.between(0, static_cast<int>(last))); }

MaxPoolOptions pool_options(D dice, S input) {
    return {.stride = step(dice, input),
            .pad = padding(dice, input),
            .dilation = step(dice, input),
            .ceil_mode = dice.flip()};
}

Layer conv_layer(D dice, S input) {
    return Conv{per_axis(dice, input, 1, 3),
                {input[1], width(dice)},
                activation(dice),
                {.stride = step(dice, input),
                 .pad = padding(dice, input),
                 .dilation = step(dice, input),
                 .groups = groups(dice, input),
                 .pad_mode = dice.flip() ? PadMode::constant : pad_mode(dice, PadMode::wrap),
                 .flip = dice.flip(),
                 .bias = dice.flip()}};
}

Layer conv_transpose_layer(D dice, S input) {
    return ConvTranspose{per_axis(dice, input, 1, 3),
                         {input[1], width(dice)},
                         activation(dice),
                         {.stride = step(dice, input),
                          .pad = padding(dice, input),
                          .outpad = dice.pick({0, 0, 1}),
                          .dilation = step(dice, input),
                          .groups = groups(dice, input),
                          .flip = dice.flip(),
                          .bias = dice.flip()}};
}

Layer mean_pool(D dice, S input) {
    const MaxPoolOptions usual = pool_options(dice, input);
    return MeanPool{per_axis(dice, input, 1, 3),
                    {usual.stride, usual.pad, usual.dilation, usual.ceil_mode, dice.flip()}};
}

Layer attention(D dice, S input) {
    const MultiHeadAttention layer{
        AttentionSize(input[-1], 4, width(dice)),
        {.nheads = dice.pick({1, 2, 4}), .bias = dice.flip(), .dropout_prob = dice.pick({0.0, 0.25})}};
    return Chain{layer, [](const Tensor& y, const Tensor& /*scores*/) { return y; }};
}

/// A layer that keeps the shape.
Layer branch(D dice, S input) {
    if (input.size() > 2 && dice.flip()) {
        return Conv{Ints::filled(input.size() - 2, 3), {input[1], input[1]}, activation(dice), {.pad = 1}};
    }
    return Dense({input[-1], input[-1]}, activation(dice));
}

Layer connection(D dice) { return dice.flip() ? Layer(Add()) : Layer(Cat(dice.pick({1, -1}))); }

Layer tied(D dice, S input) {
    const Layer twice = branch(dice, input);
    return Chain{twice, twice};
}

/// A cell's output and state, added up.
template <class Cell>
Layer one_step(D dice, S input) {
    return Chain{Cell({input[-1], width(dice)}), Add()};
}

template <class Recurrent>
Layer recurrent(D dice, S input) {
    return Recurrent{{input[-1], dice.between(1, 5)}, RecurrentOptions{.bias = dice.flip()}};
}

}  // namespace

const std::vector<LayerMaker>& layer_makers() {
    // clang-format off
    static const std::vector<LayerMaker> makers{
        {"Conv", conv_layer},
        {"ConvTranspose", conv_transpose_layer},
        {"CrossCor", [](D d, S s) -> Layer { return CrossCor{{3, 3}, {s[1], width(d)}, activation(d), {.pad = 1}}; }},
        {"DepthwiseConv", [](D d, S s) -> Layer {
            return DepthwiseConv{per_axis(d, s, 1, 3), {s[1], s[1] * d.between(1, 2)}, activation(d),
                                 {.stride = step(d, s), .pad = padding(d, s)}}; }},
        {"MaxPool", [](D d, S s) -> Layer { return MaxPool{per_axis(d, s, 1, 3), pool_options(d, s)}; }},
        {"plain MaxPool", [](D /*d*/, S s) -> Layer { return MaxPool(Extents(Ints::filled(s.size() - 2, 2))); }},
        {"MeanPool", mean_pool},
        {"LPPool", [](D d, S s) -> Layer { return LPPool{per_axis(d, s, 1, 3), 2, pool_options(d, s)}; }},
        {"AdaptiveMaxPool", [](D d, S s) -> Layer { return AdaptiveMaxPool(Extents(per_axis(d, s, 1, 4))); }},
        {"AdaptiveMeanPool", [](D d, S s) -> Layer { return AdaptiveMeanPool(Extents(per_axis(d, s, 1, 4))); }},
        {"GlobalMaxPool", [](D, S) -> Layer { return GlobalMaxPool(); }},
        {"GlobalMeanPool", [](D, S) -> Layer { return GlobalMeanPool(); }},
        {"Pad", [](D d, S s) -> Layer {
            return Pad{d.list(2 * (s.size() - 2), 0, 2), {.mode = pad_mode(d, PadMode::median), .value = 0.5}}; }},
        {"Upsample", [](D d, S s) -> Layer {
            return Upsample{d.pick({UpsampleMode::nearest, UpsampleMode::linear}),
                            {.size = per_axis(d, s, 1, 8), .align_corners = d.flip()}}; }},
        {"PixelShuffle", [](D, S) -> Layer { return PixelShuffle(2); }},
        {"BatchNorm", [](D d, S s) -> Layer {
            return BatchNorm{s[1], activation(d), {.affine = d.flip(), .track_stats = d.flip(), .eps = eps}}; }},
        {"InstanceNorm", [](D d, S s) -> Layer {
            return InstanceNorm{s[1], activation(d), {.affine = d.flip(), .track_stats = d.flip(), .eps = eps}}; }},
        {"GroupNorm", [](D d, S s) -> Layer {
            return GroupNorm{s[1], groups(d, s), activation(d), {.affine = d.flip(), .eps = eps}}; }},
        {"LayerNorm", [](D d, S s) -> Layer {
            return LayerNorm{s.from(d.between(1, s.size() - 1)), activation(d), {.affine = d.flip(), .eps = eps}}; }},
        {"Dropout", [](D d, S) -> Layer { return Dropout(0.25, {.dims = d.flip() ? Ints{0, 1} : Ints()}); }},
        {"AlphaDropout", [](D, S) -> Layer { return AlphaDropout(0.25); }},
        {"Dense", [](D d, S s) -> Layer { return Dense{{s[-1], width(d)}, activation(d), {.bias = d.flip()}}; }},
        {"Scale", [](D d, S s) -> Layer { return Scale{s.from(d.between(1, s.size() - 1)), activation(d)}; }},
        {"Bilinear", [](D d, S s) -> Layer { return Bilinear{BilinearSize(s[-1], d.between(1, 3)), tanh}; }},
        {"RNN", recurrent<RNN>},
        {"LSTM", recurrent<LSTM>},
        {"GRU", recurrent<GRU>},
        {"RNNCell", one_step<RNNCell>},
        {"LSTMCell", one_step<LSTMCell>},
        {"GRUCell", one_step<GRUCell>},
        {"MultiHeadAttention", attention},
        {"SkipConnection", [](D d, S s) -> Layer { return SkipConnection{branch(d, s), connection(d)}; }},
        {"Parallel", [](D d, S s) -> Layer { return Parallel{connection(d), std::vector{branch(d, s), branch(d, s)}}; }},
        {"Maxout", [](D d, S s) -> Layer { return Maxout([&] { return Layer(Dense({s[-1], 3})); }, d.between(2, 3)); }},
        {"tied weights", tied},
        {"a function", [](D d, S) -> Layer {
             return d.pick<TensorFunction>({flatten, [](const Tensor& x) { return softmax(x, {.axis = 1}); },
                                            [](const Tensor& x) { return logsoftmax(x, {.axis = 1}); }, transpose, relu});
         }},
    };
    // clang-format on
    return makers;
}

}  // namespace test
