// A plug-in whose models have every kind of kernel that inference uses.
#include <fluxnn/fluxnn.hpp>

#include <cmath>

using namespace fluxnn;

namespace {

Tensor swapped(const Tensor& x) { return permutedims(x, {0, 2, 1}); }

struct Detector {
    Chain body{Conv({3, 3}, {3, 16}, {.pad = 1}),
               BatchNorm(16, relu),
               Conv({3, 3}, {16, 16}, swish, {.pad = 1}),
               MaxPool({2, 2}),
               DepthwiseConv({3, 3}, {16, 16}, {.pad = 1, .pad_mode = PadMode::reflect}),
               GroupNorm(16, 4),
               Upsample(UpsampleMode::bilinear, {.scale = 2}),
               ConvTranspose({3, 3}, {16, 2}, {.stride = 2}),
               AdaptiveMeanPool({8, 8})};
    MultiHeadAttention attention{16, {.nheads = 2}};
    Embedding embed{{16, 16}};
    LayerNorm norm{16};

    Tensor operator()(const Tensor& image) const {
        const Tensor tokens = norm(reshape(body(image), {1, 8, 16}));
        const Tensor mixed = softmax(attention(tokens).first, {.axis = -1}) + embed(onecold(tokens, {.axis = -1}));
        const auto [best, places] = topk(matmul(mixed, swapped(mixed)), 3);
        const Tensor counts = f32(sum(places + 1, {2})) + f32(sum(best > 0, {2})) + f32(sum(image > 0));
        return cat({cumsum(flatten(best), 1), counts, flatten(gather(mixed, 2, places)),
                    flatten(scatter_add(best, 2, places, 8))},
                   1);
    }
    FLUXNN_LAYER(Detector, body, attention, embed, norm)
};

Chain effect() {
    return {Conv({3}, {1, 8}, tanh, {.pad = CausalPad(), .dilation = 20}),
            Conv({2}, {8, 8}, {.pad = CausalPad()}),
            swapped,
            LSTM({8, 8}),
            GRU({8, 8}),
            Dense({8, 1})};
}

Chain smoother() {
    return {Conv({5}, {1, 32}, tanh, {.pad = SamePad()}), Conv({3}, {32, 32}, {.pad = SamePad()}), swapped,
            GRU({32, 32}), Dense({32, 1})};
}

Predictor resized(const Layer& model, const Shape& shape) {
    Predictor predict(model, {1, 1, 200}, {.dynamic = {{.axis = 2}}, .precision = Precision::bfloat16});
    predict.resize(shape);
    return predict;
}

struct Instance {
    Predictor detect;
    Streamer stream;
    Predictor smooth_at_once;
    Streamer smooth;
    std::vector<float> scores{};
    std::vector<float> audio{};
    std::vector<float> smoothed = std::vector<float>(103);
};

struct Plugin {
    Detector detector;
    Chain filter = effect();
    Chain smoothing = smoother();
    Tensor image = randn({1, 3, 16, 16});
    Tensor signal = randn({1, 1, 100});
    std::vector<float> pixels = image.to_vector<float>();
    std::vector<float> samples = signal.to_vector<float>();
    std::vector<float> scores = detector(image).to_vector<float>();
    std::vector<float> audio = filter(signal).to_vector<float>();
    std::vector<float> smoothed = smoothing(signal).to_vector<float>();
    std::vector<Instance> instances{2,
                                    {{detector, image.shape()},
                                     {filter, {1, 1, 16}},
                                     resized(smoothing, signal.shape()),
                                     {smoothing, {1, 1, 100}, {.look_ahead = true, .precision = Precision::int8}},
                                     std::vector<float>(scores.size()),
                                     std::vector<float>(audio.size())}};
};

Plugin* plugin = nullptr;

bool agree(std::span<const float> a, std::span<const float> b, float tolerance = 1e-3F) {
    return std::ranges::equal(a, b, [=](float x, float y) { return std::abs(x - y) <= tolerance * (1 + std::abs(y)); });
}

}  // namespace

#define EXPORTED extern "C" __attribute__((visibility("default")))

EXPORTED void plugin_open() {
    seed(1);
    plugin = new Plugin;
}

EXPORTED void plugin_close() { delete plugin; }

EXPORTED bool plugin_process(int instance) {
    Instance& own = plugin->instances[instance];
    own.detect(plugin->pixels, own.scores);
    for (int signal = 0; signal < 2; ++signal) {
        for (std::size_t at = 0, length = 0; at < own.audio.size(); at += length) {
            length = std::min(16 - at % 7, own.audio.size() - at);
            own.stream(std::span(plugin->samples).subspan(at, length), std::span(own.audio).subspan(at, length));
        }
        own.stream.reset();
    }
    const std::span smoothed(own.smoothed);
    own.smooth_at_once(plugin->samples, smoothed.first(100));
    const bool is_smooth = agree(smoothed.first(100), plugin->smoothed, 0.02F);
    own.smooth(plugin->samples, smoothed.first(100));
    own.smooth.flush(smoothed.last(3));
    return is_smooth && agree(smoothed.last(100), plugin->smoothed, 0.05F) && agree(own.scores, plugin->scores) &&
           agree(own.audio, plugin->audio);
}

EXPORTED bool plugin_plain_call(int /*instance*/) {
    return agree(plugin->filter(plugin->signal).to_vector<float>(), plugin->audio);
}
