/// \file
/// The short-time Fourier transform, and the windows and filters that go with it. The options are NNlib's. A complex
/// tensor has a last axis of 2: the real part, then the imaginary one.
#pragma once

#include <fluxnn/tensor.hpp>

#include <optional>

namespace fluxnn {

/// How `stft` cuts a signal into frames, and scales their spectra.
struct StftOptions {
    std::int64_t n_fft = 0;                    ///< the samples in a frame. It is required
    std::optional<std::int64_t> hop_length{};  ///< from one frame to the next; a quarter of a frame, unless given
    Tensor window{};          ///< multiplies each frame; ones, unless given. A shorter one is centred among zeros
    bool center = true;       ///< reflect the signal at its ends, so that frame t has its middle at t * hop_length
    bool normalized = false;  ///< divide by sqrt(n_fft)
};

/// The short-time Fourier transform of real signals (..., samples), as (..., n_fft / 2 + 1, frames, 2).
///
///     stft(audio, {.n_fft = 512, .window = hann_window(512)})
Tensor stft(const Tensor& x, const StftOptions& options);

/// The options with which `stft` made the spectra that `istft` takes, and the length of the result.
struct IstftOptions {
    std::int64_t n_fft = 0;                         ///< the samples in a frame, as `stft` had it. It is required
    std::optional<std::int64_t> hop_length{};       ///< from one frame to the next, as `stft` had it
    Tensor window{};                                ///< what `stft` multiplied each frame by
    bool center = true;                             ///< whether `stft` put frame t's middle at t * hop_length
    bool normalized = false;                        ///< whether `stft` divided by sqrt(n_fft)
    std::optional<std::int64_t> original_length{};  ///< to which the result is cut, or filled with zeros
};

/// The signals (..., samples) whose `stft` is nearest to (..., n_fft / 2 + 1, frames, 2). A window that leaves some
/// sample out of every frame is an ArgumentError.
Tensor istft(const Tensor& spectra, const IstftOptions& options);

/// How `spectrogram` cuts a signal into frames, and scales their magnitudes.
struct SpectrogramOptions {
    std::int64_t pad = 0;                      ///< zeros at each end of the signal
    std::int64_t n_fft = 0;                    ///< the samples in a frame. It is required
    std::optional<std::int64_t> hop_length{};  ///< from one frame to the next; a quarter of a frame, unless given
    Tensor window{};                           ///< multiplies each frame; ones, unless given
    bool center = true;                        ///< frame t has its middle at t * hop_length
    double power = 2;                          ///< of the magnitudes. 0 leaves the complex numbers
    bool normalized = false;                   ///< divide the transform by sqrt(n_fft)
    bool window_normalized = false;            ///< divide the transform by the window's norm
};

/// A power of the magnitudes of the `stft`, as (..., n_fft / 2 + 1, frames). Its gradient at a magnitude of 0 is 0.
///
///     spectrogram(audio, {.n_fft = 400, .hop_length = 160, .window = hann_window(400)})
Tensor spectrogram(const Tensor& x, const SpectrogramOptions& options);

/// The symmetry, type and device of a `hann_window`.
struct HannOptions {
    bool periodic = true;          ///< as `stft` wants it. Otherwise it is symmetric, and ends in 0 too
    DType dtype = DType::float32;  ///< of the result
    Device device{};               ///< of the result
};

/// The Hann window, as a vector of `length` samples: one arch of a squared sine, from 0 through 1.
Tensor hann_window(Integer length, const HannOptions& options = {});

/// The number and the range of the filters of `melscale_filterbanks`.
struct MelOptions {
    std::int64_t n_freqs = 0;      ///< a spectrogram's bins, n_fft / 2 + 1. It is required
    std::int64_t n_mels = 0;       ///< the number of filters. It is required
    std::int64_t sample_rate = 0;  ///< in hertz. It is required
    double fmin = 0;               ///< where the first filter begins, in hertz
    std::optional<double> fmax{};  ///< where the last filter ends, in hertz; half the sample rate, unless given
    DType dtype = DType::float32;  ///< of the result
    Device device{};               ///< of the result
};

/// Triangular filters of height 1, evenly spaced on HTK's mel scale, as the columns of (n_freqs, n_mels).
///
///     matmul(transpose(melscale_filterbanks({.n_freqs = 201, .n_mels = 40, .sample_rate = 16000})), powers)
Tensor melscale_filterbanks(const MelOptions& options);

namespace detail {

/// The real and the imaginary parts of exp(sign 2 pi i j k / n), for each row j and column k.
std::pair<Tensor, Tensor> roots_of_unity(std::int64_t rows, std::int64_t columns, std::int64_t n, int sign,
                                         const Tensor& like);

}  // namespace detail
}  // namespace fluxnn
