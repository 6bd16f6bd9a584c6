// A same-padded convolutional network learns Fashion-MNIST.
#include <fluxnn/fluxnn.hpp>

#include <CLI/CLI.hpp>
#include <iomanip>
#include <iostream>

#include "model.hpp"

using namespace fluxnn;
using convnet::make_model;

namespace {

constexpr int batchsize = 128;

struct Settings {
    int epochs = 3;
    std::string device = "auto";
    std::string data;
    std::uint32_t seed = 1;
    std::string logdir;
    std::string curve;
    std::string save;
    std::string resume;
};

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
    const auto state = setup(Adam(1e-3), model);
    TrainStep step(loss, model, state);
    const DataLoader batches(std::tuple{training.images, training.labels},
                             {.batchsize = batchsize, .shuffle = true, .device = device});

    const Metadata run_facts{{"seed", std::to_string(settings.seed)}};
    Loaded resumed;
    if (!settings.resume.empty()) {
        resumed = load(settings.resume, model, state);
        if (resumed.metadata != run_facts) {
            throw FileError(settings.resume, "pass --seed " + resumed.metadata["seed"] + ", which ordered its batches");
        }
        batches.seek(resumed.position);
        std::cout << "Resuming after epoch " << resumed.position.epoch << '\n';
    }
    std::optional<TensorBoardLogger> logger;
    if (!settings.logdir.empty()) {
        logger.emplace(settings.logdir, TensorBoardOptions{.purge_step = resumed.step + 1});
        logger->image("test images", slice(test.images, 0, 0, std::min<std::int64_t>(64, test.labels.size())),
                      resumed.step + 1);
    }

    History history;
    for (std::int64_t epoch = resumed.position.epoch + 1; epoch <= settings.epochs; ++epoch) {
        const std::string label = "epoch " + std::to_string(epoch);
        ProgressBar bar(batches.size(), {.label = label});
        for (const auto& [x, y] : batches) {
            bar.step(step(x, y), y.size());
        }
        const TrainSummary trained = bar.finish();
        const double percent = 100 * test_accuracy(model, test, device);
        std::cout << label << "  test accuracy " << std::fixed << std::setprecision(2) << percent << "%\n"
                  << std::flush;

        const std::int64_t steps = epoch * batches.size();
        history.append(trained.history, steps - trained.steps);
        if (logger) {
            logger->scalar("training loss", trained.loss, steps);
            logger->scalar("test accuracy", percent, steps);
        }
        if (!settings.save.empty()) {
            save(settings.save, model, state, {.step = steps, .position = batches.position(), .metadata = run_facts});
        }
    }
    if (!history.names().empty()) {
        std::cout << '\n' << history << '\n';
    }
    if (!settings.curve.empty()) {
        write_svg(settings.curve, history);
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
    app.add_option("--logdir", settings.logdir, "A folder in which to log for TensorBoard");
    app.add_option("--curve", settings.curve, "An SVG file to draw the loss in");
    app.add_option("--save", settings.save, "A file to write a checkpoint to after each epoch");
    app.add_option("--resume", settings.resume, "A checkpoint to go on from, until there have been --epochs in all");
    CLI11_PARSE(app, argc, argv);
    try {
        run(settings);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
