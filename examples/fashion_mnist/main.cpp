// A same-padded convolutional network learns Fashion-MNIST.
#include <fluxnn/fluxnn.hpp>

#include <CLI/CLI.hpp>
#include <iomanip>
#include <iostream>

using namespace fluxnn;

namespace {

constexpr int batchsize = 128;

struct Settings {
    int epochs = 3;
    std::string device = "auto";
    std::string data;
    std::uint32_t seed = 1;
};

Chain make_model() {
    return Chain{
        Conv({3, 3}, {1, 32}, relu, {.pad = SamePad()}),
        MaxPool({2, 2}),
        Conv({3, 3}, {32, 64}, relu, {.pad = SamePad()}),
        MaxPool({2, 2}),
        flatten,
        Dense({3136, 128}, relu),
        Dense({128, 10}),
    };
}

/// In batches, because the activations of all 10,000 images would take a gigabyte.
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

    const auto loss = [](const Chain& m, const Tensor& x, const Tensor& y) { return logitcrossentropy(m(x), y); };
    TrainStep step(loss, model, setup(Adam(1e-3), model));
    const DataLoader batches(std::tuple{training.images, training.labels},
                             {.batchsize = batchsize, .shuffle = true, .device = device});

    for (int epoch = 1; epoch <= settings.epochs; ++epoch) {
        const std::string label = "epoch " + std::to_string(epoch);
        ProgressBar bar(batches.size(), {.label = label});
        for (const auto& [x, y] : batches) {
            bar.step(step(x, y), y.size());
        }
        bar.finish();
        const double percent = 100 * test_accuracy(model, test, device);
        std::cout << label << "  test accuracy " << std::fixed << std::setprecision(2) << percent << '%' << std::endl;
    }
}

}  // namespace

int main(int argc, char** argv) {
    Settings settings;
    CLI::App app("Trains a small convolutional network on Fashion-MNIST.");
    app.option_defaults()->always_capture_default();
    app.add_option("--epochs", settings.epochs, "Passes over the training images")->check(CLI::Range(1, 100000));
    app.add_option("--device", settings.device, "Where to train; auto takes a GPU if there is one")
        ->check(CLI::IsMember({"auto", "cpu", "cuda", "gpu"}));
    app.add_option("--data", settings.data, "The folder of the four IDX files, if it is not the usual one");
    app.add_option("--seed", settings.seed, "Fixes the first weights and the order of the batches");
    CLI11_PARSE(app, argc, argv);
    try {
        run(settings);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
