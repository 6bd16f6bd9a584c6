// A U-Net learns to take Gaussian noise out of Fashion-MNIST, and draws what it does to test images.
#include <CLI/CLI.hpp>
#include <cmath>
#include <iomanip>
#include <iostream>

#include "model.hpp"

using namespace fluxnn;
using denoising_unet::UNet;

namespace {

constexpr int batchsize = 32;

struct Settings {
    int steps = 800;
    double noise = 0.3;
    std::string output = "denoised.png";
    std::string device = "auto";
    std::string data;
    std::uint32_t seed = 1;
};

void fit(const UNet& model, const Tensor& images, const Settings& settings, Device device) {
    // The step draws new noise each time, even when a GPU replays it.
    const auto loss = [noise = settings.noise](const UNet& m, const Tensor& clean) {
        return mse(m(clean + noise * randn_like(clean)), clean);
    };
    const OptimiserState state = setup(Adam(), model);
    TrainStep step(loss, model, state);
    const OneCycle schedule(4e-3, settings.steps);
    const DataLoader batches(std::tuple{images},
                             {.batchsize = batchsize, .shuffle = true, .partial = false, .device = device});
    if (batches.size() == 0) {
        throw ArgumentError("denoising_unet", "there are fewer training images than one batch");
    }
    ProgressBar bar(settings.steps);
    for (int done = 0; done < settings.steps;) {
        for (const auto& [clean] : batches) {
            adjust(state, schedule(done));
            bar.step(step(clean), batchsize);
            if (++done == settings.steps) {
                break;
            }
        }
    }
    bar.finish();
}

/// The peak signal-to-noise ratio, in decibels.
double psnr(const Tensor& images, const Tensor& clean) { return -10 * std::log10(mse(images, clean).item<double>()); }

/// The first images side by side, as (1, H, W), with a grey border around each.
Tensor row_of(const Tensor& images) {
    const Tensor first = slice(images, 0, 0, std::min<std::int64_t>(12, images.shape()[0]));
    return cat(unstack(Pad(1, {.value = 0.5})(first)), -1);
}

void run(const Settings& settings) {
    seed(settings.seed);
    const bool on_gpu = settings.device == "auto" ? gpu_available() : settings.device != "cpu";
    const Device device = on_gpu ? Device::cuda() : Device::cpu();
    const Tensor training = fashion_mnist(Split::train, {.folder = settings.data}).images;
    const Tensor test = fashion_mnist(Split::test, {.folder = settings.data}).images;

    const UNet model = to(UNet(), device);
    summary(model, {batchsize, 1, 28, 28});
    fit(model, training, settings, device);

    const Tensor clean = to(slice(test, 0, 0, std::min<std::int64_t>(500, test.shape()[0])), device);
    const Tensor noisy = clean + settings.noise * randn_like(clean);
    const Tensor denoised = clamp(model(noisy), 0, 1);
    std::cout << std::fixed << std::setprecision(1) << "PSNR on test images: noisy " << psnr(clamp(noisy, 0, 1), clean)
              << " dB, denoised " << psnr(denoised, clean) << " dB\n";

    const Tensor picture = unsqueeze(cat({row_of(noisy), row_of(denoised), row_of(clean)}, 1), 0);
    write_png(settings.output, squeeze(Upsample({.scale = 3})(picture), 0));
    std::cout << "Wrote " << settings.output << ": noisy inputs, outputs and originals, from the top\n";
}

}  // namespace

int main(int argc, char** argv) {
    Settings settings;
    CLI::App app("Trains a denoising U-Net on Fashion-MNIST, and writes a PNG of its inputs and outputs.");
    app.option_defaults()->always_capture_default();
    app.add_option("--steps", settings.steps, "Batches to train on")->check(CLI::Range(1, 100000000));
    app.add_option("--noise", settings.noise, "The noise's standard deviation; pixels are in [0, 1]")
        ->check(CLI::Range(0.01, 10.0));
    app.add_option("--output", settings.output, "The PNG file to write");
    app.add_option("--device", settings.device, "Where to train; auto takes a GPU if there is one")
        ->check(CLI::IsMember({"auto", "cpu", "cuda", "gpu"}));
    app.add_option("--data", settings.data, "The folder of the four IDX files, if it is not the usual one");
    app.add_option("--seed", settings.seed, "Fixes the first weights, the noise and the order of the batches");
    CLI11_PARSE(app, argc, argv);
    try {
        run(settings);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
