// A residual network learns Fashion-MNIST, with a custom layer, BatchNorm, augmentation and a one-cycle schedule.
#include <fluxnn/fluxnn.hpp>

#include <CLI/CLI.hpp>
#include <iomanip>
#include <iostream>

#include "model.hpp"

using namespace fluxnn;
using residual_network::make_model;

namespace {

constexpr int batchsize = 128;

struct Settings {
    int epochs = 6;
    std::string device = "auto";
    std::string data;
    std::uint32_t seed = 1;
};

/// Mirrors a random half of the images, and moves the batch by up to a pixel each way.
Tensor augment(const Tensor& x) {
    const Tensor mirrored = where(rand({x.shape()[0], 1, 1, 1}, options_of(x)) < 0.5, reverse(x, {3}), x);
    const std::vector<int> shift = randint(-1, 2, {2}).to_vector<int>();
    // A negative width crops, so padding one side and cropping the other is a shift.
    return pad(mirrored, {0, 0, 0, 0, shift[0], -shift[0], shift[1], -shift[1]});
}

/// Outside a gradient call BatchNorm and Dropout are in test mode, so there is nothing to switch.
double test_accuracy(const Chain& model, const LabelledImages& test, Device device) {
    double right = 0;
    for (const auto& [x, y] :
         DataLoader(std::tuple{test.images, test.labels}, {.batchsize = batchsize, .device = device})) {
        right += accuracy(model(x), y) * static_cast<double>(y.size());
    }
    return right / static_cast<double>(test.labels.size());
}

void run(const Settings& settings) {
    seed(settings.seed);
    const bool on_gpu = settings.device == "auto" ? gpu_available() : settings.device != "cpu";
    const Device device = on_gpu ? Device::cuda() : Device::cpu();
    const LabelledImages training = fashion_mnist(Split::train, {.folder = settings.data});
    const LabelledImages test = fashion_mnist(Split::test, {.folder = settings.data});

    const Chain model = to(make_model(), device);
    std::cout << model << "\nTraining on " << device << '\n';

    const auto loss = [](const Chain& m, const Tensor& x, const Tensor& y) {
        return logitcrossentropy(m(x), y, {.label_smoothing = 0.1});
    };
    const OptimiserState state = setup(AdamW(1e-3, {.lambda = 0.1}), model);
    TrainStep step(loss, model, state);
    const DataLoader batches(std::tuple{training.images, training.labels},
                             {.batchsize = batchsize, .shuffle = true, .partial = false, .device = device});
    const OneCycle schedule(4e-3, settings.epochs * batches.size(), {.rise = 0.2});

    std::int64_t steps = 0;
    for (int epoch = 1; epoch <= settings.epochs; ++epoch) {
        const std::string label = "epoch " + std::to_string(epoch);
        ProgressBar bar(batches.size(), {.label = label});
        for (const auto& [x, y] : batches) {
            adjust(state, schedule(steps++));
            // The last epoch sees the images as they are, so the running statistics end up fitting the test images.
            bar.step(step(epoch < settings.epochs ? augment(x) : x, y), y.size());
        }
        bar.finish();
        const double percent = 100 * test_accuracy(model, test, device);
        std::cout << label << "  test accuracy " << std::fixed << std::setprecision(2) << percent << "%\n"
                  << std::flush;
    }
}

}  // namespace

int main(int argc, char** argv) {
    Settings settings;
    CLI::App app("Trains a small residual network on Fashion-MNIST.");
    app.option_defaults()->always_capture_default();
    app.add_option("--epochs", settings.epochs, "Passes over the training images")->check(CLI::Range(1, 100000));
    app.add_option("--device", settings.device, "Where to train; auto takes a GPU if there is one")
        ->check(CLI::IsMember({"auto", "cpu", "cuda", "gpu"}));
    app.add_option("--data", settings.data, "The folder of the four IDX files, if it is not the usual one");
    app.add_option("--seed", settings.seed, "Fixes the first weights, the batches and the augmentation");
    CLI11_PARSE(app, argc, argv);
    try {
        run(settings);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
