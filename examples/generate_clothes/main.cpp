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

/// Rows of garments, with a column for each class.
void draw(const Autoencoder& model, const Tensor& codes, const std::string& file) {
    const Tensor labels = repeat(arange(classes, {.device = codes.device()}), rows);
    write_png_grid(file, sigmoid(model.decode(codes, labels)), {.columns = classes});
}

void run(const Settings& settings) {
    seed(settings.seed);
    const bool on_gpu = settings.device == "auto" ? gpu_available() : settings.device != "cpu";
    const Device device = on_gpu ? Device::cuda() : Device::cpu();
    const DataLoader batches(fashion_mnist(Split::train, {.folder = settings.data}),
                             {.batchsize = batchsize, .shuffle = true, .device = device});

    const Autoencoder model = to(Autoencoder(), device);
    const OptimiserState state = setup(Adam(), model);
    const OneCycle schedule(4e-3, settings.epochs * batches.size(), {.rise = 0.1});
    const Tensor codes = randn({rows * classes, code_size}, {.device = device});
    for (int epoch = 0; epoch < settings.epochs; ++epoch) {
        train(loss, model, batches, state,
              {.schedule = schedule,
               .first_step = epoch * batches.size(),
               .progress = {.label = "epoch " + std::to_string(epoch + 1)}});
        draw(model, codes, settings.output);  // from the same codes each time, so that one can watch them sharpen
    }
    std::cout << "Wrote " << settings.output << ": a column for each class\n";
}

}  // namespace

int main(int argc, char** argv) {
    Settings settings;
    CLI::App app("Trains a variational autoencoder on Fashion-MNIST, and writes a PNG of clothes that it makes up.");
    app.option_defaults()->always_capture_default();
    app.add_option("--epochs", settings.epochs, "Passes over the training images")->check(CLI::Range(1, 10000));
    app.add_option("--output", settings.output, "The PNG file to write after each epoch");
    app.add_option("--device", settings.device, "Where to train; auto takes a GPU if there is one")
        ->check(CLI::IsMember({"auto", "cpu", "cuda", "gpu"}));
    app.add_option("--data", settings.data, "The folder of the IDX files, if it is not the usual one");
    app.add_option("--seed", settings.seed, "Fixes the first weights, the order of the batches and the codes");
    CLI11_PARSE(app, argc, argv);
    try {
        run(settings);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
