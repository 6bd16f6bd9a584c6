// op_reference_test has PyTorch's values. These are the other lengths of frame, and the ways to run them.
#include <fluxnn/fluxnn.hpp>

#include <complex>
#include <numbers>

#include "support/gradients.hpp"
#include "support/plans.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(spectra_test)

using namespace fluxnn;
using namespace test;

namespace {

/// The definition, for one signal without padding or a window.
std::vector<double> plain_sums(const std::vector<double>& signal, std::size_t n, std::size_t hop) {
    std::vector<double> parts;
    for (std::size_t k = 0; k <= n / 2; ++k) {
        for (std::size_t start = 0; start + n <= signal.size(); start += hop) {
            std::complex<double> total;
            for (std::size_t j = 0; j < n; ++j) {
                const double turns = static_cast<double>(j * k % n) / static_cast<double>(n);
                total += signal[start + j] * std::polar(1.0, -2 * std::numbers::pi * turns);
            }
            parts.insert(parts.end(), {total.real(), total.imag()});
        }
    }
    return parts;
}

void check_length(std::int64_t n, std::int64_t hop, DType dtype) {
    const double tolerance = dtype == DType::float32 ? 2e-5 : 1e-12;
    const Tensor x = randn({n + 18 * hop + 1}, on_device(dtype));
    const auto transform = [&](const Tensor& v) { return stft(v, {.n_fft = n, .hop_length = hop, .center = false}); };
    const Tensor y = transform(x);
    BOOST_TEST(holds(y, plain_sums(x.to_vector<double>(), n, hop), tolerance));
    // The gradient is the adjoint: its product with any signal is that of the weights with the signal's transform.
    const Tensor weights = randn_like(y);
    const Tensor dx = gradient([&](const Tensor& v) { return sum(transform(v) * weights); }, x)[x];
    const Tensor size = norm(y) * norm(weights);
    BOOST_TEST(close(sum(dx * x) / size, sum(y * weights) / size, tolerance / 100));
}

}  // namespace

BOOST_AUTO_TEST_CASE(every_kind_of_length_follows_the_definition) {
    on_every_target([](DType dtype) {
        for (const std::int64_t n : {1, 2, 4, 6, 9, 16, 22, 32, 60, 98}) {
            BOOST_TEST_CONTEXT(n) { check_length(n, n % 3 == 0 ? n + 2 : n / 3 + 1, dtype); }
        }
    });
}

BOOST_AUTO_TEST_CASE(the_inverse_gives_the_signal_back_on_any_number_of_threads) {
    const std::int64_t n = device() == Device::cpu() ? 400 : 40;
    const Tensor x = randn({2, 1, 40 * n + 7}, on_device());
    const Tensor window = hann_window(n, {.device = device()});
    for (const int count : {1, 3}) {
        const Threads threads(count);
        const Tensor y = stft(x, {.n_fft = n, .window = window});
        BOOST_TEST(close(istft(y, {.n_fft = n, .window = window, .original_length = x.shape()[2]}), x, 1e-5));
    }
}

BOOST_AUTO_TEST_CASE(windows_and_filters_are_as_on_paper) {
    BOOST_TEST(holds(hann_window(4, {.device = device()}), {0, 0.5, 1, 0.5}));
    BOOST_TEST(holds(hann_window(3, {.periodic = false}), {0, 1, 0}));
    // The corners are 700 (2^i - 1) hertz, and the bins are 700 apart.
    BOOST_TEST(holds(melscale_filterbanks({.n_freqs = 8, .n_mels = 2, .sample_rate = 9800, .device = device()}),
                     {0, 0, 1, 0, 0.5, 0.5, 0, 1, 0, 0.75, 0, 0.5, 0, 0.25, 0, 0}));
}

BOOST_AUTO_TEST_CASE(silence_has_a_gradient_of_zero) {
    const Tensor x = zeros({12}, on_device());
    for (const double power : {1.0, 0.5}) {
        const auto loudness = [&](const Tensor& v) { return sum(spectrogram(v, {.n_fft = 4, .power = power})); };
        BOOST_TEST(close(gradient(loudness, x)[x], x, 0));
    }
}

BOOST_AUTO_TEST_CASE(bad_options_are_named) {
    const Tensor x = zeros({12}, on_device());
    const Tensor window = hann_window(4, {.device = device()});
    BOOST_TEST(throws<ArgumentError>([&] { stft(x, {}); }, "n_fft"));
    BOOST_TEST(throws<ArgumentError>([&] { stft(x, {.n_fft = 4, .hop_length = 0}); }, "hop_length"));
    BOOST_TEST(throws<ShapeError>([&] { stft(x, {.n_fft = 2, .window = window}); }, "window"));
    BOOST_TEST(throws<ShapeError>([&] { stft(x, {.n_fft = 16, .center = false}); }, "too short"));
    BOOST_TEST(throws<ArgumentError>([&] { spectrogram(x, {.n_fft = 4, .power = -1}); }, "power"));
    const Tensor y = stft(x, {.n_fft = 4, .hop_length = 4, .window = window});
    BOOST_TEST(throws<ArgumentError>([&] { istft(y, {.n_fft = 4, .hop_length = 4, .window = window}); }, "is lost"));
    BOOST_TEST(throws<ShapeError>([&] { istft(y, {.n_fft = 8}); }, "(..., 5, frames, 2)"));
    BOOST_TEST(throws<ArgumentError>([] { melscale_filterbanks({9, 4, 8000, 5000}); }, "fmin"));
}

BOOST_AUTO_TEST_SUITE_END()
