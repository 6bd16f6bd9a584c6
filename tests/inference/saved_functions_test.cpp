// Spectrograms, rotary positions, shared heads and the like, through a file.
#include <fluxnn/fluxnn.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(saved_functions_test)

using namespace fluxnn;
using namespace test;

namespace {

template <class Planned>
Planned through_a_file(const Planned& planned) {
    const TemporaryFolder folder;
    planned.save(folder.path() / "model.fluxnn");
    return Planned::load(folder.path() / "model.fluxnn");
}

/// For (2, T, 8) at each of these lengths.
void check_saved(const Layer& model, std::initializer_list<std::int64_t> lengths) {
    Predictor predict = through_a_file(Predictor(model, {2, std::max(lengths), 8}, {.dynamic = {{.axis = 1}}}));
    for (const std::int64_t length : lengths) {
        const Tensor x = randn({2, length, 8});
        BOOST_TEST(close(predict(x), model(x), 2e-5));
    }
}

struct Decoder {
    RMSNorm first{8};
    MultiHeadAttention attention{8, {.nheads = 4, .kv_heads = 2}};
    PReLU last;

    Tensor operator()(const Tensor& x) const {
        return last(
            attention(rotary_embedding(first(x), {.nheads = 2, .offset = x.shape()[1]}), {.causal = true}).first);
    }
    FLUXNN_LAYER(Decoder, first, attention, last)
};

Tensor mel_powers(const Tensor& x) {
    const Tensor powers = spectrogram(x, {.n_fft = 16, .hop_length = 4, .window = hann_window(16), .center = false});
    return linear(transpose(powers), transpose(melscale_filterbanks({.n_freqs = 9, .n_mels = 3, .sample_rate = 8000})));
}

}  // namespace

BOOST_AUTO_TEST_CASE(each_is_saved_for_any_length) {
    check_saved(Recomputed(Decoder()), {1, 5, 20});
    check_saved([](const Tensor& x) { return cumprod(atan2(x, 1 - x), 1) + lgamma(abs(x) + 1); }, {1, 9});
    check_saved([](const Tensor& x) { return f32(searchsorted(linspace(-1, 1, 9), x) ^ 5) + f32(any(x > 2)); }, {1, 9});
    check_saved([](const Tensor& x) { return einsum("ntd,nsd->nts", x, roll(x, 3, 2)) + eye(x.shape()[1]); },
                {1, 2, 9});
    check_saved([](const Tensor& x) { return istft(stft(transpose(x), {.n_fft = 8}) * 2, {.n_fft = 8}); },
                {12, 17, 40});
}

BOOST_AUTO_TEST_CASE(a_spectrogram_streams) {
    Streamer stream = through_a_file(Streamer(mel_powers, {1, 8}, {.look_ahead = true}));
    const Tensor x = randn({1, 64});
    Tensors parts;
    for (const Tensor& block : chunk(x, 8, 1)) {
        parts.push_back(stream(block));
    }
    const std::int64_t latency = stream.latency();
    parts.push_back(stream.flush());
    BOOST_TEST(close(slice(cat(parts, 1), 1, latency), mel_powers(x), 2e-5));
}

BOOST_AUTO_TEST_SUITE_END()
