// Takes a ResNet-18 that PyTorch trained, and classifies an image with it or teaches it new classes.
//
//   hf download timm/resnet18.a1_in1k model.safetensors --local-dir .
//   resnet18 classify model.safetensors photo.jpg
//   resnet18 finetune model.safetensors pets/ --save pets.safetensors      (pets/cat/*.jpg, pets/dog/*.jpg, ...)
//   resnet18 classify pets.safetensors photo.jpg
#include <CLI/CLI.hpp>
#include <fstream>
#include <iomanip>
#include <iostream>

#include "resnet.hpp"

using namespace fluxnn;

namespace {

struct Flags {
    std::string weights;
    std::string input;
    std::string names;
    std::string logits;
    std::string save;
    int epochs = 30;
};

constexpr int image_side = 224;

std::string class_key(std::int64_t index) { return "class." + std::to_string(index); }

void classify(const Flags& flags, Device device) {
    auto [tensors, names] = read_safetensors(flags.weights);
    const std::int64_t classes = tensors.contains("fc.bias") ? tensors["fc.bias"].size() : 1000;
    if (!flags.names.empty()) {
        std::ifstream file(flags.names);
        std::int64_t index = 0;
        for (std::string line; std::getline(file >> std::ws, line);) {
            names[class_key(index++)] = line;
        }
        if (index != classes) {
            throw FileError(flags.names, "expected one line for each of " + std::to_string(classes) + " classes");
        }
    }
    const Chain model = to(resnet::resnet18(classes), device);
    load(flags.weights, model);

    const Tensor image = to(read_image(flags.input, {.size = image_side}), device);
    const Tensor logits = model(resnet::normalised(unsqueeze(image, 0)));
    if (!flags.logits.empty()) {
        write_npy(flags.logits, logits);
    }
    const auto chances = softmax(logits).to_vector<double>();
    const auto order = argsort(logits, 1, {.descending = true}).to_vector<std::int64_t>();
    for (const std::int64_t index : std::span(order).first(std::min<std::size_t>(5, order.size()))) {
        std::cout << std::fixed << std::setprecision(1) << std::setw(5) << 100 * chances[index] << "%  class " << index
                  << ' ' << names[class_key(index)] << '\n';
    }
}

void finetune(const Flags& flags, Device device) {
    const ImageFolder folder(flags.input, {.size = image_side});
    const std::int64_t classes = std::ssize(folder.classes());
    std::cout << folder.size() << " images in " << classes << " classes; " << folder.skipped().size()
              << " other files skipped\n";
    if (classes < 2 || folder.size() < 5) {
        throw FileError(flags.input, "at least two classes and five images are needed");
    }
    const Chain model = to(resnet::resnet18(classes), device);
    load(flags.weights, model, {.skip = {"fc"}});

    // Only the head learns, so each image goes through the rest just once. The loader decodes ahead, in the background.
    const Chain body = model.slice(0, -1);
    Tensors features;
    Tensors labels;
    for (const auto& [x, y] : DataLoader(folder, {.batchsize = 16, .device = device})) {
        features.push_back(body(resnet::normalised(x)));
        labels.push_back(y);
    }
    const auto [training, held_out] =
        splitobs(std::tuple{cat(features, 0), cat(labels, 0)}, {.at = 0.8, .shuffle = true});

    const Dense head = model["fc"].as<Dense>();  // shares its parameters with the model
    const auto loss = [](const Dense& m, const Tensor& x, const Tensor& y) { return logitcrossentropy(m(x), y); };
    TrainStep step(loss, head, setup(Adam(1e-2), head));
    const DataLoader batches(training, {.batchsize = 32, .shuffle = true});
    for (int epoch = 0; epoch < flags.epochs; ++epoch) {
        for (const auto& [x, y] : batches) {
            step(x, y);
        }
    }
    const auto& [x, y] = held_out;
    std::cout << "accuracy " << accuracy(head(x), y) << " on " << y.size() << " held-out images\n";

    if (!flags.save.empty()) {
        Metadata names;
        for (std::int64_t index = 0; index < classes; ++index) {
            names[class_key(index)] = folder.classes()[index];
        }
        save(flags.save, model, {.metadata = names});
    }
}

}  // namespace

int main(int argc, char** argv) {
    Flags flags;
    CLI::App app("Classifies an image with a pretrained ResNet-18, or trains a new head for it.");
    app.require_subcommand(1);
    CLI::App* classifying = app.add_subcommand("classify", "Print an image's five likeliest classes");
    CLI::App* tuning = app.add_subcommand("finetune", "Train a new head on a folder of images");
    for (CLI::App* command : {classifying, tuning}) {
        command->add_option("weights", flags.weights, "A safetensors file, such as timm/resnet18.a1_in1k's")
            ->required();
    }
    classifying->add_option("image", flags.input, "A PNG or JPEG file")->required();
    classifying->add_option("--names", flags.names, "A text file with one class name a line")->check(CLI::ExistingFile);
    classifying->add_option("--logits", flags.logits, "Write the logits to this .npy file");
    tuning->add_option("folder", flags.input, "A folder with one sub-folder of images for each class")->required();
    tuning->add_option("--epochs", flags.epochs)->check(CLI::PositiveNumber)->capture_default_str();
    tuning->add_option("--save", flags.save, "Write the new model, with its class names, to this file");
    CLI11_PARSE(app, argc, argv);

    try {
        (classifying->parsed() ? classify : finetune)(flags, gpu_available() ? Device::cuda() : Device::cpu());
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
