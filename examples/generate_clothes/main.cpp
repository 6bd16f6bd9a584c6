// A variational autoencoder learns Fashion-MNIST, and then draws new clothes of each class from random codes.
#include <CLI/CLI.hpp>
#include <iostream>

#include "model.hpp"

using namespace fluxnn;
using namespace generate_clothes;

namespace {

constexpr int batchsize = 128;
constexpr int rows = 6;

struct Settings {
    int epochs = 12;
    std::string output = "clothes.png";
    std::string device = "auto";
    std::string data;
    std::uint32_t seed = 1;
};

void fit(const Autoencoder& model, const LabelledImages& data, int epochs, Device device) {
    const DataLoader batches(std::tuple{data.images, data.labels},
                             {.batchsize = batchsize, .shuffle = true, .partial = false, .device = device});
    if (batches.size() == 0) {
        throw ArgumentError("generate_clothes", "there are fewer training images than one batch");
    }
    const OptimiserState state = setup(Adam(), model);
    TrainStep step(loss, model, state);
    const OneCycle schedule(3e-3, epochs * batches.size());
    ProgressBar bar(epochs * batches.size());
    for (int epoch = 0, done = 0; epoch < epochs; ++epoch) {
        for (const auto& [images, labels] : batches) {
            adjust(state, schedule(done++));
            bar.step(step(images, labels), batchsize);
        }
    }
    bar.finish();
}

void run(const Settings& settings) {
    seed(settings.seed);
    const bool on_gpu = settings.device == "auto" ? gpu_available() : settings.device != "cpu";
    const Device device = on_gpu ? Device::cuda() : Device::cpu();
    const LabelledImages test = fashion_mnist(Split::test, {.folder = settings.data});
    const Autoencoder model = to(Autoencoder(), device);
    fit(model, fashion_mnist(Split::train, {.folder = settings.data}), settings.epochs, device);
    std::cout << "Loss on test images: " << loss(model, to(test.images, device), to(test.labels, device)).item<float>()
              << '\n';

    const Tensor labels = repeat(arange(classes, {.device = device}), rows);
    const Tensor codes = randn({rows * classes, code_size}, {.device = device});
    write_png(settings.output, sigmoid(model.decode(codes, labels)), {.columns = classes});
    std::cout << "Wrote " << settings.output << ": a column for each class\n";
}

}  // namespace

int main(int argc, char** argv) {
    Settings settings;
    CLI::App app("Trains a variational autoencoder on Fashion-MNIST, and writes a PNG of clothes that it makes up.");
    app.option_defaults()->always_capture_default();
    app.add_option("--epochs", settings.epochs, "Passes over the training images")->check(CLI::Range(1, 10000));
    app.add_option("--output", settings.output, "The PNG file to write");
    app.add_option("--device", settings.device, "Where to train; auto takes a GPU if there is one")
        ->check(CLI::IsMember({"auto", "cpu", "cuda", "gpu"}));
    app.add_option("--data", settings.data, "The folder of the four IDX files, if it is not the usual one");
    app.add_option("--seed", settings.seed, "Fixes the first weights, the order of the batches and the codes");
    CLI11_PARSE(app, argc, argv);
    try {
        run(settings);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
