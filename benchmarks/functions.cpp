// Times functions on small and on large float32 inputs, and prints a JSON object of microseconds. functions.py compares
// it with PyTorch.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/linalg.hpp>

#include <iostream>

#include "timing.hpp"

using namespace fluxnn;

namespace {

using Work = std::function<Tensor()>;

/// `n` is a matrix's side, and sets the other sizes.
void time_functions(std::int64_t n, const std::function<void(const std::string&, const Work&)>& time) {
    const auto with_gradient = [&](const std::string& name, const Tensor& input, const auto& f) {
        time(name, [&] { return f(input); });
        time(name + " gradient",
             [&] { return gradient([&](const Tensor& v) { return sum(square(f(v))); }, input)[input]; });
    };
    const Tensor x = randn({n, n});
    const Tensor positive = rand({n, n}) * 10 + 0.1;
    const Tensor whole = randint(0, n, {n, n});
    const Tensor other = randint(0, 8, {n, n});
    const Tensor mask = x > 0;
    const Tensor sorted = sort(randn({n}));
    const Tensor weight = ones({n});
    const PReLU slopes(n);
    with_gradient("rsqrt", positive, [](const Tensor& v) { return rsqrt(v); });
    with_gradient("lgamma", positive, [](const Tensor& v) { return lgamma(v); });
    with_gradient("atan2", x, [&](const Tensor& v) { return atan2(v, positive); });
    with_gradient("cumprod", x / 100 + 1, [](const Tensor& v) { return cumprod(v, 1); });
    with_gradient("norm", x, [](const Tensor& v) { return norm(v, {1}); });
    with_gradient("roll", x, [](const Tensor& v) { return roll(v, {3}, {1}); });
    with_gradient("rms_norm", x, [&](const Tensor& v) { return rms_norm(v, weight); });
    with_gradient("PReLU", x, slopes);
    with_gradient("masked_select", x, [&](const Tensor& v) { return masked_select(v, mask); });
    time("xor", [&] { return whole ^ other; });
    time("shift", [&] { return whole << other; });
    time("any", [&] { return any(mask, {1}); });
    time("all", [&] { return all(mask); });
    time("nonzero", [&] { return nonzero(mask); });
    time("searchsorted", [&] { return searchsorted(sorted, x); });
    time("bincount", [&] { return bincount(reshape(whole, {-1})); });
    time("linspace", [&] { return linspace(0, 1, n * n); });
    time("eye", [&] { return eye(n); });
    time("split", [&] { return split(x, {8, 8, n - 16}, 1)[0]; });

    const Tensor tokens = randn({n / 128 + 1, n / 4, 256});
    const Tensor keys = randn({n / 128 + 1, n / 4, 64});
    with_gradient("einsum", tokens, [&](const Tensor& v) { return einsum("bti,btj->bij", v, keys); });
    with_gradient("rotary", tokens, [](const Tensor& v) { return rotary_embedding(v, {.nheads = 8}); });
    with_gradient("kv_heads", tokens, [&](const Tensor& v) {
        return dot_product_attention(v, keys, keys, {.nheads = 8, .kv_heads = 2}, {.causal = true}).first;
    });

    const std::int64_t frame = n > 100 ? 1024 : 400;
    const Tensor audio = randn({n / 64 + 1, n > 100 ? 16000 : 4000});
    const Tensor window = hann_window(frame);
    const StftOptions framing{.n_fft = frame, .window = window};
    with_gradient("stft", audio, [&](const Tensor& v) { return stft(v, framing); });
    with_gradient("spectrogram", audio,
                  [&](const Tensor& v) { return spectrogram(v, {.n_fft = frame, .window = window}); });
    with_gradient("istft", stft(audio, framing),
                  [&](const Tensor& v) { return istft(v, {.n_fft = frame, .window = window}); });
    time("hann_window", [&] { return hann_window(frame); });
    time("melscale_filterbanks", [&] { return melscale_filterbanks({frame / 2 + 1, 40, 16000}); });

    const Chain model{Dense({n / 4, n}), Dense({n, n}), Dense({n, n / 4})};
    const MovingAverage average(model, 0.999);
    time("MovingAverage", [&] { return average.update(model), x; });
    const Tensor matrix = randn({n / 4, n});
    const OptimiserState muon = setup(Muon(), matrix);
    const Gradients grads = gradient([](const Tensor& m) { return sum(sin(m)); }, matrix);
    time("Muon", [&] { return update(muon, matrix, grads), x; });

    // Last, since LAPACK's own threads spin for a while after each call.
    const Tensor root = randn({8, n / 4, n / 4});
    const Tensor a = matmul(root, transpose(root)) / n + eye(n / 4);
    with_gradient("solve", a, [&](const Tensor& v) { return solve(v, root); });
    with_gradient("inv", a, inv);
    with_gradient("cholesky", a, cholesky);
    with_gradient("logabsdet", a, [](const Tensor& v) { return logabsdet(v).first; });
    with_gradient("qr", root, [](const Tensor& v) { return qr(v).second; });
    with_gradient("svd", root, [](const Tensor& v) { return std::get<1>(svd(v)); });
    with_gradient("eigh", a, [](const Tensor& v) { return eigh(v).first; });
}

}  // namespace

int main() {
    const char* separator = "{";
    for (const std::int64_t n : {32, 1000}) {
        time_functions(n, [&](const std::string& name, const Work& work) {
            std::cout << std::exchange(separator, ", ") << '"' << name << ' ' << n
                      << "\": " << 1e3 * bench::median_ms(work, 0.02, Device::cpu());
        });
    }
    std::cout << "}\n";
}
