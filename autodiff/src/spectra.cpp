#include <fluxnn/convolution.hpp>
#include <fluxnn/grids.hpp>
#include <fluxnn/internal/moments.hpp>
#include <fluxnn/pad.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/spectra.hpp>

#include <cmath>
#include <numbers>

#include "composed.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// `x` with zeros before and after it on its last axis.
Tensor among_zeros(const Tensor& x, Index before, Index after) {
    return before + after == 0 ? x : surround(x, followed_by(Ints::filled(2 * x.rank() - 2, 0), {before, after}), 0);
}

Tensor by_fft(const op::Fourier& how, const Tensor& x, const Tensor& window, const Shape& shape) {
    const Tensor y = emitted("stft", how, empty(shape, x.dtype(), x.device()), {dense(x), window});
    return record_unary("stft", y, x, [how, window = Saved(window), shape = x.shape()](In dy) {
        return by_fft({how.hop, !how.adjoint}, dy, *window, shape);
    });
}

/// Cuts signals (N, samples) into frames, and gives each frame's real parts and then its imaginary parts.
struct Framing {
    template <class Options>
    Framing(const char* op, const Tensor& x, const Options& options)
        : n(options.n_fft), hop(options.hop_length.value_or(std::max<Index>(n / 4, 1))), bins(n / 2 + 1) {
        check_floating(op, x);
        per_axis(op, "n_fft", n, 1, 1);
        per_axis(op, "hop_length", hop, 1, 1);
        window = options.window.is_none() ? ones({n}, options_of(x)) : options.window;
        check_alike(op, x, window);
        if (window.rank() != 1 || window.size() == 0 || window.size() > n) {
            throw ShapeError(op, text("expected a window of 1 to n_fft = ", n, " samples, got shape ", window.shape()));
        }
        const Index spare = n - window.size();
        window = among_zeros(window, spare / 2, spare - spare / 2);
    }

    /// Otherwise the transform is a strided convolution, which also streams, is saved and is exported.
    bool has_fft(const Tensor& x) const {
        return x.device() == Device::cpu() && has_data(x) && has_data(window) && !context.drops_values && n % 2 == 0 &&
               backend_of(x).fuses() && !is_tracked({&window, 1});
    }

    Tensor filters() const {
        const auto [cosines, sines] = roots_of_unity(bins, n, n, -1, window);
        return unsqueeze(cat({cosines, sines}, 0) * window, 1);
    }

    /// To (N, frames, 2 bins).
    Tensor analyse(const Tensor& signals) const {
        const Shape shape{signals.shape()[0], (signals.shape()[1] - n) / hop + 1, 2 * bins};
        return has_fft(signals) ? by_fft({hop, false}, signals, dense(window), shape)
                                : transpose(conv(unsqueeze(signals, 1), filters(), {.stride = hop}));
    }

    Tensor adjoint(const Tensor& spectra) const {
        if (has_fft(spectra)) {
            const Shape shape{spectra.shape()[0], (spectra.shape()[1] - 1) * hop + n};
            return by_fft({hop, true}, spectra, dense(window), shape);
        }
        return squeeze(conv_transpose(transpose(spectra), filters(), {}, identity, Window("istft", n, hop, 0, 1), 0, 1),
                       1);
    }

    /// For each sample, the sum of the squared windows that cover it.
    Tensor envelope(Index frames) const {
        const Index hops = ceil_div(n, hop);
        const Tensor pieces = reshape(among_zeros(square(window), 0, hops * hop - n), {hops, hop});
        const TensorOptions there{.device = window.device()};
        const Tensor frame = unsqueeze(arange(frames + hops - 1, there), 1) - arange(hops, there);
        return reshape(matmul(cast((frame >= 0) & (frame < frames), window.dtype()), pieces), {-1});
    }

    Index n;
    Index hop;
    Index bins;
    Tensor window;
};

Tensor spectra_of(const char* op, const Tensor& x, const SpectrogramOptions& options) {
    Framing framing(op, x, options);
    check_not_negative(op, "power", options.power);
    per_axis(op, "pad", options.pad, 1, 0);
    const Index reflected = options.center ? framing.n / 2 : 0;
    if (x.rank() == 0 || x.shape()[-1] == 0 || x.shape()[-1] + 2 * (options.pad + reflected) < framing.n) {
        throw ShapeError(op, text("the last axis of shape ", x.shape(), " is too short for a frame of ", framing.n));
    }
    if (options.window_normalized) {
        framing.window = framing.window / norm(framing.window);
    }
    if (options.normalized) {
        framing.window = framing.window / std::sqrt(framing.n);
    }
    const Shape batch = leading(x, 1);
    Tensor signals = among_zeros(reshape(x, {element_count(batch), x.shape()[-1]}), options.pad, options.pad);
    if (reflected > 0) {
        signals = pad(signals, {0, 0, reflected, reflected}, {.mode = PadMode::reflect});
    }
    const Tensor both = framing.analyse(signals);
    const Index frames = both.shape()[1];
    if (options.power == 0) {
        const Tensor complex = permutedims(reshape(both, {both.shape()[0], frames, 2, framing.bins}), {0, 3, 1, 2});
        return reshape(complex, followed_by(batch, {framing.bins, frames, 2}));
    }
    const Tensor powers = one_pass(op, both, [power = options.power, bins = framing.bins](In parts) {
        Tensor squares = square(slice(parts, 2, 0, bins)) + square(slice(parts, 2, bins));
        if (power == 1 || power == 2) {
            return power == 1 ? norm_from_squares(squares) : squares;
        }
        const Tensor is_zero = squares == 0;
        return where(is_zero, 0, pow(where(is_zero, 1, squares), power / 2));
    });
    return reshape(transpose(powers), followed_by(batch, {framing.bins, frames}));
}

void check_floating_type(std::string_view caller, DType dtype) {
    if (!is_floating(dtype)) {
        throw ArgumentError(caller, text("expected float32 or float64, got ", dtype));
    }
}

}  // namespace

std::pair<Tensor, Tensor> detail::roots_of_unity(Index rows, Index columns, Index n, int sign, const Tensor& like) {
    const TensorOptions there{.device = like.device()};
    const Tensor angles = f64(arange(n, there)) * (sign * 2 * std::numbers::pi / static_cast<double>(n));
    const Tensor places = fmod(unsqueeze(arange(rows, there), 1) * arange(columns, there), n);
    const auto table = [&](In values) {
        return index_select(cast(values, like.dtype()), 0, places, IndexCheck::never);
    };
    return {table(sin(angles + std::numbers::pi / 2)), table(sin(angles))};  // some runtimes have no Cos of float64
}

Tensor stft(const Tensor& x, const StftOptions& options) {
    return spectra_of("stft", x,
                      {0, options.n_fft, options.hop_length, options.window, options.center, 0, options.normalized});
}

Tensor spectrogram(const Tensor& x, const SpectrogramOptions& options) { return spectra_of("spectrogram", x, options); }

Tensor istft(const Tensor& spectra, const IstftOptions& options) {
    const Framing framing("istft", spectra, options);
    const auto& [n, hop, bins, window] = framing;
    if (spectra.rank() < 3 || spectra.shape()[-3] != bins || spectra.shape()[-2] == 0 || spectra.shape()[-1] != 2) {
        throw ShapeError("istft", text("expected (..., ", bins, ", frames, 2), got shape ", spectra.shape()));
    }
    const Index frames = spectra.shape()[-2];
    const Index first = options.center ? n / 2 : 0;
    const Index covered = (frames - 1) * hop + n - first;
    const Index length = options.original_length.value_or(covered - first);
    check_at_least("istft", "original_length", length, 0);
    const Index end = first + std::min(length, covered);

    // Each bin between the ends stands for its mirror image too.
    const Tensor twice = arange(bins, options_of(spectra)) * 2;
    const double unit = 1 / (options.normalized ? std::sqrt(n) : static_cast<double>(n));
    const Tensor weights = (cast((twice > 0) & (twice < n), spectra.dtype()) + 1) * unit;
    const Shape batch = leading(spectra, 3);
    const Index count = element_count(batch);
    const Tensor parts = permutedims(reshape(spectra, {count, bins, frames, 2}), {0, 2, 3, 1}) * weights;
    const Tensor summed = framing.adjoint(reshape(parts, {count, frames, 2 * bins}));

    const Tensor envelope = slice(framing.envelope(frames), 0, first, end);
    if (constexpr double least = 1e-11; envelope.size() > 0) {
        emit("check", op::Require{Requirement::windows_overlap}, {}, min(ignore_derivatives(envelope)) > least);
    }
    const Tensor signals = among_zeros(slice(summed, 1, first, end) / envelope, 0, first + length - end);
    return reshape(signals, followed_by(batch, {length}));
}

Tensor hann_window(Integer length, const HannOptions& options) {
    check_at_least("hann_window", "the length", length.value, 1);
    check_floating_type("hann_window", options.dtype);
    if (length.value == 1) {
        return ones({1}, {options.dtype, options.device});
    }
    const auto period = static_cast<double>(length.value - (options.periodic ? 0 : 1));
    const Tensor places = arange(length.value, {DType::float64, options.device});
    return cast(square(sin(places * (std::numbers::pi / period))), options.dtype);
}

Tensor melscale_filterbanks(const MelOptions& options) {
    constexpr std::string_view op = "melscale_filterbanks";
    per_axis(op, "n_freqs", options.n_freqs, 1, 2);
    per_axis(op, "n_mels", options.n_mels, 1, 1);
    check_at_least(op, "sample_rate", options.sample_rate, 2);
    check_floating_type(op, options.dtype);
    const Index highest = options.sample_rate / 2;
    const double fmax = options.fmax.value_or(highest);
    check_not_negative(op, "fmin", options.fmin);
    check_positive(op, "fmax - fmin", fmax - options.fmin);

    constexpr double knee = 700;  // mels are a multiple of log(1 + hertz / knee)
    const TensorOptions there{DType::float64, options.device};
    const Tensor corners =
        expm1(linspace(std::log1p(options.fmin / knee), std::log1p(fmax / knee), options.n_mels + 2, there)) * knee;
    const Tensor hertz = unsqueeze(linspace(0, static_cast<double>(highest), options.n_freqs, there), 1);
    const Tensor begin = slice(corners, 0, 0, -2);
    const Tensor peak = slice(corners, 0, 1, -1);
    const Tensor end = slice(corners, 0, 2);
    return cast(relu(minimum((hertz - begin) / (peak - begin), (end - hertz) / (end - peak))), options.dtype);
}

}  // namespace fluxnn
