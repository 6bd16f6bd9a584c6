// Writes NAME.onnx for many models, and NAME.npz with their weights, and their inputs and outputs at two sizes.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/onnx.hpp>

#include <fstream>
#include <iostream>
#include <sstream>

#include "examples/character_model/model.hpp"
#include "examples/denoising_unet/model.hpp"
#include "examples/fashion_mnist/model.hpp"
#include "examples/generate_clothes/model.hpp"
#include "examples/gpt/model.hpp"
#include "examples/physics_informed/model.hpp"
#include "examples/residual_network/model.hpp"
#include "examples/resnet18/resnet.hpp"
#include "examples/tabular/model.hpp"

using namespace fluxnn;
using std::int64_t;

namespace {

using In = const Tensor&;

std::filesystem::path folder;

/// Integer inputs are in [0, 5).
void write_case(const std::string& name, const Layer& model, const std::vector<OnnxInput>& inputs) {
    TensorMap arrays;
    // Fresh biases and statistics are 0 or 1, which would hide their being left out.
    for (const NamedTensor& weight : named_tensors(model)) {
        copyto(weight.value, weight.value + (rand_like(weight.value) - 0.5) * (weight.value.rank() > 1 ? 0.01 : 0.5));
        arrays["weight/" + weight.path] = weight.value;
    }
    export_onnx(folder / (name + ".onnx"), model, {.inputs = inputs});
    for (const int batch : {1, 5}) {
        Tensors values;
        for (const OnnxInput& input : inputs) {
            Shape shape = input.shape;
            shape[0] = input.batched ? batch : shape[0];
            for (const OnnxAxis& axis : input.dynamic) {
                shape[axis.axis] += (batch == 1 ? -1 : 2 * axis.axis) * axis.multiple;
            }
            values.push_back(input.dtype ? randint(0, 5, shape, {.dtype = input.dtype}) : randn(shape));
            arrays[std::to_string(batch) + "/" + input.name] = values.back();
        }
        values = model.apply(values);
        for (std::size_t i = 0; i < values.size(); ++i) {
            arrays[std::to_string(batch) + "/" + std::to_string(i)] = values[i];
        }
    }
    write_npz(folder / (name + ".npz"), arrays);
    std::ofstream(folder / (name + ".txt")) << model;
}

void write(const std::string& name, const Layer& model, const Shape& input, std::optional<DType> dtype = {}) {
    write_case(name, model, {{.shape = input, .dtype = dtype}});
}

struct Oscillator {
    Tensor operator()(In t) const { return oscillator::solution(network, t); }
    FLUXNN_LAYER(Oscillator, network)

    Chain network = oscillator::make_network();
};

struct Decoder {
    Tensor operator()(In codes, In labels) const { return network.decode(codes, labels); }
    FLUXNN_LAYER(Decoder, network)

    generate_clothes::Autoencoder network;
};

void write_examples() {
    write_case("example-generate_clothes", Decoder(),
               {{.name = "codes", .shape = {1, 16}}, {.name = "labels", .shape = {1}, .dtype = DType::int64}});
    write_case("example-gpt", gpt::Gpt(5),
               {{.shape = {1, 9}, .dtype = DType::int64, .dynamic = {{.axis = 1, .name = "time", .longest = 64}}}});
    write("example-character_model", character_model::make_model(5), {1, 40}, DType::int64);
    write("example-denoising_unet", denoising_unet::UNet(), {1, 1, 28, 28});
    write("example-fashion_mnist", convnet::make_model(), {1, 1, 28, 28});
    write("example-physics_informed", Oscillator(), {1, 1});
    write("example-residual_network", residual_network::make_model(), {1, 1, 28, 28});
    write("example-resnet18", resnet::resnet18(), {1, 3, 224, 224});
    write("example-tabular", tabular::make_model(7, 3), {1, 7});
}

int64_t draw(int64_t low, int64_t high) { return randint(low, high + 1, {}).item<int64_t>(); }
bool toss() { return draw(0, 1) == 1; }
Ints draws(int64_t count, int64_t low, int64_t high) { return randint(low, high + 1, {count}).to_vector<int64_t>(); }

Layer random_window_layer(int kind, const Ints& lengths) {
    const int64_t rank = lengths.size();
    const Ints kernel = draws(rank, 1, 4);
    const Ints stride = draws(rank, 1, 3);
    const Ints dilation = toss() ? Ints(1) : draws(rank, 1, 3);
    const Side side = toss() ? Side::before : Side::after;
    const std::vector<Padding> paddings{draws(rank, 0, 1), draws(2 * rank, 0, 3),  draws(2 * rank, 0, 1),
                                        SamePad{side},     SamePad{side, lengths}, CausalPad()};
    const Padding& pad = paddings[draw(0, 5)];
    const int64_t groups = draw(1, 2);
    switch (kind) {
        case 0:
            return Conv(kernel, {2, 4}, tanh,
                        {stride, pad, dilation, groups, toss() ? PadMode::constant : static_cast<PadMode>(draw(1, 4)),
                         toss(), toss()});
        case 1:
            return ConvTranspose(
                kernel, {2, 4},
                {stride, pad, pad.is_rule() ? Ints(0) : draws(rank, 0, 2), dilation, groups, toss(), toss()});
        case 2: return MaxPool(kernel, {stride, pad, dilation, toss()});
        case 3: return MeanPool(kernel, {stride, pad, dilation, toss(), toss()});
        default: return toss() ? Layer(AdaptiveMaxPool(kernel)) : Layer(AdaptiveMeanPool(kernel));
    }
}

void write_geometries() {
    for (int count = 0; count < 500;) {
        Shape shape = draws(draw(1, 3), 1, 9);
        std::optional<Layer> layer;
        try {
            layer = random_window_layer(count % 5, shape);
            shape.insert(0, 2);
            shape.insert(0, 3);
            outputsize(*layer, shape);
        } catch (const Error&) {
            continue;  // not a valid geometry
        }
        write("geometry-" + std::to_string(count++), *layer, shape);
    }
}

void write_layers() {
    const Shape image{2, 4, 5, 6};
    const Shape sequence{2, 5, 4};
    std::vector<Layer> pads{Pad({2, 1, 0, 3}, {.value = {1, 2, 3, 4}}), Pad({-1, 2, 1, -2}, {.value = 0.5})};
    for (int mode = 0; mode <= static_cast<int>(PadMode::median); ++mode) {
        pads.emplace_back(Pad({7, 1, 2, 9}, {.mode = static_cast<PadMode>(mode), .stat_length = {0, 2, 3, 0}}));
    }
    const auto all = [](const Tensors& parts) { return parts; };
    write("pads", Parallel(all, pads), image);
    // Runtimes fold a Pad into the next layer, which must not change the values.
    write("pad-then-window",
          Parallel(all, Chain{Pad(1), MaxPool({2, 2})}, Chain{Pad(1), MeanPool({3, 3}, {.count_include_pad = false})},
                   Chain{Pad(1), MeanPool({3, 3}, {.pad = 1, .count_include_pad = false})},
                   Chain{Pad({0, 1, 1, 0}), [](In x) { return 1 * x; }, MaxPool({3, 3}, {.pad = 1})},
                   LPPool({2, 4}, 2, {.ceil_mode = true}), Chain{Pad(3), MeanPool({2, 2})},
                   Chain{Pad(1), Conv({3, 3}, {4, 2}, {.pad = 1})}),
          image);
    write("resizing",
          Parallel(all, Upsample({.scale = 2}), Upsample({.size = {7, 4}}),
                   Upsample(UpsampleMode::linear, {.scale = 1.5}),
                   Upsample(UpsampleMode::linear, {.scale = 2, .align_corners = false}), PixelShuffle(2),
                   GlobalMaxPool(), GlobalMeanPool(), Chain{abs, LPPool({2, 3}, 3)}),
          image);
    write(
        "norms",
        Parallel(all, BatchNorm(4, relu), BatchNorm(4, swish, {.affine = false}), BatchNorm(4, {.track_stats = false}),
                 InstanceNorm(4), GroupNorm(4, 2, tanh), LayerNorm({5, 6}), Dropout(0.5), AlphaDropout(0.5)),
        image);
    std::vector<Layer> activations;
    for (const TensorFunction function : std::initializer_list<TensorFunction>{
             relu,     tanh,       sigmoid, softmax,  logsoftmax, relu6,    leakyrelu,   rrelu,     trelu,
             elu,      celu,       selu,    mish,     logcosh,    softplus, hardsigmoid, swish,     hardswish,
             hardtanh, tanhshrink, lisht,   softsign, gelu,       gelu_erf, softshrink,  logsigmoid}) {
        activations.emplace_back(function);
    }
    write("activations", Chain{[](In x) { return 3 * x; }, Parallel(all, activations)}, image);
    write("recurrent", Parallel(all, RNN({4, 3}), LSTM({4, 3}), GRU({4, 3}), GRUv3({4, 3})), sequence);
    write("attention", MultiHeadAttention(4, {.nheads = 2, .bias = true}), sequence);
    const Dense tied({4, 4}, sigmoid);
    write("containers", Chain{tied, SkipConnection(tied), Maxout(Dense({4, 3}), Dense({4, 3})), Scale({3})}, sequence);
    write("embedding", Embedding({5, 3}), {2, 7}, DType::int64);
    write_case("two-inputs", Bilinear({{3, 4}, 2}), {{.name = "a", .shape = {2, 3}}, {.name = "b", .shape = {2, 4}}});
    write_case("unbatched-input", Add(),
               {{.name = "a", .shape = {3}, .batched = false}, {.name = "b", .shape = {1, 3}}});
}

struct MaskedAttention {
    /// The first query may see no key.
    auto operator()(In x) const {
        return attention(x, {.mask = unsqueeze(arange(x.shape()[1], {.device = x.device()}) > 0, 1), .causal = true});
    }
    FLUXNN_LAYER(MaskedAttention, attention)

    MultiHeadAttention attention = MultiHeadAttention(4, {.nheads = 2});
};

/// With lengths and a first state, both of which vary over the batch.
struct Stateful {
    Tensors operator()(In x, In lengths) const {
        const Tensor first = selectdim(x, 1, 0);
        const auto [y, state] = lstm.with_state(x, {first, -first}, {.lengths = lengths});
        const auto [z, last] = gru.with_state(x, {.lengths = lengths});
        return {y, state.first, state.second, z, last, rnn(x)};
    }
    FLUXNN_LAYER(Stateful, lstm, gru, rnn)

    LSTM lstm{{4, 4}};
    GRU gru{{4, 3}, {.layers = 2, .bidirectional = true}};
    RNN rnn{{4, 3}, relu, {.bias = false}};
};

Tensors by_lengths(In x) {
    const int64_t batch = x.shape()[0];
    const int64_t time = x.shape()[1];
    return {x / batch,
            mean(x, {0, 1}),
            var(x, {1}),
            x + unsqueeze(arange(time, options_of(x)), 1),
            slice(x, 1, 1, to_end, 2),
            slice(x, 1, -3, -1),
            reshape(x, {batch * time, 2, 2}),
            reshape(matmul(x, transpose(x)), {batch, time * time}),
            reshape(cat({x, x}, 1), {batch, 2, time, 4}),
            sort(x, 1)};
}

/// Loops in both directions, with a state of two parts, and one whose steps take no input.
struct Scanning {
    Tensors operator()(In x) const {
        const auto gated = [&](In now, const std::pair<Tensor, Tensor>& state) {
            const Tensor next = state.first * sigmoid(gate(now)) + now;
            return std::pair{tanh(next), std::pair{next, state.second + next}};
        };
        const Tensor start = selectdim(x, 1, 0);
        const auto [ys, last] = scan(gated, x, std::pair{start, start});
        const auto euler = [&](In point) { return std::pair{point, point + 0.1 * tanh(gate(point))}; };
        return {ys, last.second, scan(gated, x, last, {.reverse = true}).first, scan(euler, 20, start).first, gru(x)};
    }
    FLUXNN_LAYER(Scanning, gate, gru)

    Dense gate{{4, 4}};
    GRUv3 gru{{4, 3}};
};

Tensor last_four_steps(In x) { return slice(x, 1, -4); }

void write_dynamic_axes() {
    const auto all = [](const Tensors& parts) { return parts; };
    const OnnxInput sequence{.shape = {2, 6, 4}, .dynamic = {{1, "time"}}};
    write_case("dynamic-lengths", by_lengths, {sequence});
    write_case("dynamic-scan", Scanning(), {sequence});
    write_case("dynamic-ending", last_four_steps, {sequence});
    write_case("dynamic-attention", MaskedAttention(), {sequence});
    write_case("dynamic-recurrent", Stateful(), {sequence, {.name = "lengths", .shape = {2}, .dtype = DType::int64}});

    std::vector<Layer> layers{
        Chain{Conv({3, 2}, {4, 4}, {.stride = 2, .pad = 1}), MaxPool({2, 2}), GroupNorm(4, 2), GlobalMeanPool()},
        ConvTranspose({3, 3}, {4, 2}, {.stride = 2, .pad = SamePad()}),
        MeanPool({3, 3}, {.stride = 2, .pad = 1}),
        Upsample({.scale = 2}),
        Upsample(UpsampleMode::linear, {.scale = 3}),
        PixelShuffle(2),
        InstanceNorm(4)};
    for (const PadMode mode : {PadMode::constant, PadMode::edge, PadMode::reflect, PadMode::symmetric, PadMode::wrap}) {
        layers.emplace_back(Pad({2, 1, 0, 19}, {.mode = mode}));
    }
    write_case("dynamic-image", Parallel(all, layers), {{.shape = {2, 4, 9, 8}, .dynamic = {{2, "h"}, {3, "w"}}}});
    write_case("dynamic-multiple",
               Chain{Conv({3}, {2, 2}, {.stride = 2, .pad = SamePad{.per_call = true}}),
                     MaxPool({3}, {.stride = 2, .ceil_mode = true})},
               {{.shape = {2, 2, 12}, .dynamic = {{2, "time", 4}}}});
}

Tensors maths(In x) {
    const Tensor positive = abs(x) + 0.5;
    const Tensor halves = round(2 * x) / 2;
    return {-x,
            sign(x),
            sqrt(positive),
            exp(x),
            expm1(x),
            log(positive),
            log1p(positive),
            sin(x),
            cos(x),
            tan(tanh(x)),
            atan(x),
            erf(x),
            floor(x),
            ceil(x),
            round(halves),
            pow(positive, x),
            x / positive,
            maximum(x, 0.3),
            minimum(x, halves),
            clamp(x, -1, 0.5),
            isnan(sqrt(x)),
            isfinite(log(relu(x))),
            (x > 0) & (x <= 1),
            (halves == 0) | !(halves != 1),
            cast<std::uint8_t>(x * 300),
            cast<std::uint8_t>(cast<int64_t>(x * 300)),
            cast<std::uint8_t>(cast<int64_t>(round(x)) * 3'000'000'000),
            f32(cast<std::uint8_t>(f64(x) * 300)),
            cast<std::uint8_t>(log(x)),
            cast<int64_t>(sqrt(x) * 3),
            cast<int64_t>(x * 3),
            f32(f64(x) * 2),
            where(x > 0, x > 1, x < -1)};
}

/// Functions whose plain formulas cancel, from tiny arguments to far out on either side.
Tensors tails(In x) {
    const Tensor sizes = tensor({12}, {1e-20, 1e-9, 1e-7, 1e-5, 1e-3, 0.1, 0.7, 3.0, 9.0, 18.0, 30.0, 70.0});
    const Tensor z = cat({sizes, -sizes}, 0) * (1 + x / 64);
    Tensors all{expm1(z), log1p(abs(z)), log1p(-sigmoid(-abs(z))),
                Dense(ones({1, 1}), Tensor(), sigmoid)(unsqueeze(z, -1))};
    for (const TensorFunction function :
         std::initializer_list<TensorFunction>{tanh, sigmoid, erf, softplus, logsigmoid, elu, celu, selu, mish, swish,
                                               lisht, softsign, gelu, logcosh, tanhshrink}) {
        all.push_back(function(z));
    }
    return all;
}

Tensors reductions(In x) {
    const Tensor tied = round(x);
    return {sum(x),
            sum(x, Ints{}),
            sum(x > 0, {1}),
            mean(x, {1, 2}),
            var(x, {-1}, {.keepdims = true}),
            max(x, {0}),
            min(x, {1}),
            max(x > 1, {2}),
            logsumexp(x, {2}),
            cumsum(x, 1),
            cumsum(x > 0, -1),
            median(x, 1),
            median(x, 2),
            argmax(tied, 1),
            argmin(tied, -1, {.keepdims = true}),
            argmax(x),
            sort(x, 0),
            argsort(tied, 1),
            argsort(tied, 2, {.descending = true}),
            remainder(argmax(x, 2) + (std::int64_t{1} << 60), -7),
            onehotbatch(argmax(x, 2), 4, {.axis = 1})};
}

Tensors shapes(In x) {
    const int64_t batch = x.shape()[0];
    return {x,
            x,
            channels_last(x),
            ignore_derivatives(x),
            tensor({2}, {1, 2}),
            zeros_like(x),
            flatten(x),
            reshape(x, {-1, 2}),
            transpose(x),
            permutedims(x, {2, 0, 1}),
            slice(x, 1, 1, 5, 2),
            slice(x, 0, -1),
            slice(x, 0, 1),
            selectdim(x, 2, -1),
            reverse(x, {0, 2}),
            cat({x, x}, 0),
            stack({x, -x}, 2),
            broadcast_to(ones({4}, options_of(x)), x.shape()),
            pad(x, {1, 0, 0, 0, 0, 2}),
            matmul(x, transpose(x)),
            matmul(x, ones({4})),
            reshape(matmul(flatten(x), transpose(flatten(x))), {batch, 1, batch}),
            gather(x, 1, argmax(x, 1, {.keepdims = true})),
            gather(x, 2, tensor<int64_t>({1, 5, 1}, {0, 3, 1, 2, 0})),
            custom_gradient(x * 2, {x}, [](In dy) { return Tensors{dy}; })};
}

Tensors scatters(In x) {
    const Tensor index = tensor<int64_t>({5}, {0, 2, 2, 0, 0});
    Tensors all{slice_scatter(x, 1, 1, 1, 3), max(x, {1}), fmod(x, 0.3), scatter(ScatterOp::max, x > 1, 1, index, 4)};
    for (const ScatterOp op :
         {ScatterOp::add, ScatterOp::mean, ScatterOp::multiply, ScatterOp::max, ScatterOp::min, ScatterOp::replace}) {
        all.push_back(scatter_into(op, -x, x, 1, index));
    }
    return all;
}

Tensors wide_integers(In x) {
    const Tensor n = cast<int64_t>(round(3 * x)) * 1'500'000'000;
    return {maximum(n, 5), minimum(n, -n), clamp(n, -7, 7), relu(n),      sign(n), abs(n),
            max(n, {2}),   min(n, {1, 2}), max(n),          argmax(n, 2), sort(n)};
}

Tensors functions(In x) {
    const Tensor n = cast<int64_t>(round(30 * x));
    const Tensor steps = round(x);  // with zeros of both signs
    const Tensor spectra = stft(flatten(x), {.n_fft = 8, .window = hann_window(8)});
    const Tensor keys = slice(x, 2, 0, 2);
    return {n & 6,
            n | -n,
            n ^ 21,
            n << n,
            n >> (abs(n) & 3),
            n >> n,
            atan2(x, reverse(x, {2})),
            atan2(steps, reverse(steps, {2})),
            rsqrt(abs(x) + 1),
            norm(x, {1}),
            any(x > 1, {2}),
            all(x > -1, {1}),
            roll(x, 2, 1),
            einsum("nij,nkj->nik", x, x),
            matmul(x, eye(4, 3, options_of(x))),
            x * linspace(0, 1, 4, options_of(x)),
            rms_norm(x),
            rotary_embedding(x, {.offset = 3}),
            dot_product_attention(x, keys, keys, {.nheads = 2, .kv_heads = 1}).first,
            spectra,
            istft(spectra, {.n_fft = 8, .window = hann_window(8)}),
            spectrogram(flatten(x), {.n_fft = 6, .power = 1})};
}

Tensors bytes(In x) {
    return {x + 254, x * x, relu(x), x == 2, max(x, {1}), argmax(x, 1), pad(x, 1, {.value = 7}), f32(x) / 255};
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2) {
        std::cerr << "usage: fluxnn_onnx_cases FOLDER\n";
        return 2;
    }
    try {
        folder = argv[1];
        seed(1);
        write_examples();
        write_geometries();
        write_layers();
        write_dynamic_axes();
        write("masked-attention", MaskedAttention(), {2, 5, 4});
        write("maths", maths, {2, 5, 4});
        write("tails", tails, {2, 24});
        write("reductions", reductions, {2, 5, 4});
        write("shapes", shapes, {1, 5, 4});
        write("scatters", scatters, {2, 5, 4});
        write("functions", functions, {2, 5, 4});
        write("wide-integers", wide_integers, {2, 5, 40});
        write("bytes", bytes, {2, 5, 4}, DType::uint8);
    } catch (const std::exception& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
