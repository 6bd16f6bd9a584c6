// Teaches an image model from an .onnx file new classes, and exports the result.
//
//   onnx_finetune resnet.onnx pets/ pets.onnx                  (pets/cat/*.jpg, pets/dog/*.jpg, ...)
//   onnx_finetune resnet.onnx pets/ pets.onnx --features /global_pool/flatten/Flatten_output_0 --body-epochs 2
//
// The new file takes images (N, 3, H, W) in [0, 1], and gives a logit for each class, in the printed order.
#include <CLI/CLI.hpp>
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/onnx.hpp>

#include <iostream>

using namespace fluxnn;

namespace {

struct Flags {
    std::string model;
    std::string folder;
    std::string result;
    std::vector<std::string> features;
    std::int64_t size = 224;
    std::vector<double> mean{0.485, 0.456, 0.406};
    std::vector<double> deviation{0.229, 0.224, 0.225};
    int epochs = 30;
    int body_epochs = 0;
};

/// The imported model, between the preparation that its images need and one row of features for each.
struct Body {
    Tensor operator()(const Tensor& images) const {
        const Tensor x = (images - centre) / spread;
        const Tensor input = channels_at_end ? permutedims(x, {0, 2, 3, 1}) : x;
        if (!one_at_a_time) {
            return features(input);
        }
        Tensors rows;
        for (const Tensor& image : unstack(input)) {
            rows.push_back(features(unsqueeze(image, 0)));
        }
        return cat(rows, 0);
    }

    Tensor features(const Tensor& input) const {
        const Tensor y = network(input);
        return y.rank() == 4 ? mean(y, channels_at_end ? Ints{1, 2} : Ints{2, 3}) : flatten(y);
    }

    FLUXNN_LAYER(Body, centre, spread, network)

    Buffer centre;
    Buffer spread;
    OnnxModel network;
    bool channels_at_end;  ///< as Keras has them
    bool one_at_a_time;    ///< the file's batch size is fixed at 1
};

/// The declared shape of the model's one input.
Shape image_shape(const OnnxModel& network, const std::string& file) {
    const std::vector<OnnxPort> ports = network.inputs();
    const Shape shape = ports.size() == 1 ? ports[0].shape.value_or(Shape()) : Shape();
    if (shape.size() != 4 || shape[0] > 1 || (shape[1] > 0 && shape[1] != 3 && shape[3] != 3)) {
        throw FileError(file, "expected one input, (N, 3, H, W) or (N, H, W, 3), where N is dynamic or 1");
    }
    return shape;
}

template <class Batches>
void fit(const Chain& model, const Batches& batches, double rate, int epochs) {
    const auto loss = [](const Chain& m, const Tensor& x, const Tensor& y) { return logitcrossentropy(m(x), y); };
    TrainStep step(loss, model, setup(Adam(rate), model));
    for (int epoch = 0; epoch < epochs; ++epoch) {
        for (const auto& [x, y] : batches) {
            step(x, y);
        }
    }
}

/// The model's outputs for all the images, and their classes.
template <class Images>
std::tuple<Tensor, Tensor> outputs_for(const Layer& model, const Images& images, Device device) {
    Tensors outputs;
    Tensors labels;
    for (const auto& [x, y] : DataLoader(images, {.batchsize = 16, .device = device})) {
        outputs.push_back(model(x));
        labels.push_back(y);
    }
    return {cat(outputs, 0), cat(labels, 0)};
}

void finetune(const Flags& flags, Device device) {
    const OnnxModel network = import_onnx(flags.model, {.outputs = flags.features});
    const Shape declared = image_shape(network, flags.model);
    const bool channels_at_end = declared[1] != 3 && declared[3] == 3;
    const auto side = [&](std::int64_t axis) { return declared[axis] > 0 ? declared[axis] : flags.size; };
    const Ints size{side(channels_at_end ? 1 : 2), side(channels_at_end ? 2 : 3)};
    const Body body = to(Body{tensor({3, 1, 1}, flags.mean), tensor({3, 1, 1}, flags.deviation), network,
                              channels_at_end, declared[0] == 1},
                         device);
    testmode(body);  // a few images would spoil BatchNorm's statistics

    const ImageFolder folder(flags.folder, {.size = size});
    if (folder.classes().size() < 2 || folder.size() < 5) {
        throw FileError(flags.folder, "at least two classes and five images are needed");
    }
    std::cout << folder.size() << " images of";
    for (const std::string& name : folder.classes()) {
        std::cout << ' ' << name;
    }
    const auto [training, held_out] = splitobs(folder, {.at = 0.8, .shuffle = true});

    // While only the head learns, each image goes through the body just once.
    const auto features = outputs_for(body, training, device);
    const Chain head = to(Chain{Dense({std::get<0>(features).shape()[1], folder.classes().size()})}, device);
    fit(head, DataLoader(features, {.batchsize = 32, .shuffle = true}), 1e-2, flags.epochs);

    const Chain model{body, head};
    fit(model, DataLoader(training, {.batchsize = 16, .shuffle = true, .device = device}), 1e-5, flags.body_epochs);
    const auto [logits, labels] = outputs_for(model, held_out, device);
    std::cout << "\naccuracy " << accuracy(logits, labels) << " on " << labels.size() << " held-out images\n";

    const OnnxInput images{.name = "images", .shape = {1, 3, size[0], size[1]}, .batched = !body.one_at_a_time};
    export_onnx(flags.result, model, {.inputs = {images}, .outputs = {"logits"}});
}

}  // namespace

int main(int argc, char** argv) {
    Flags flags;
    CLI::App app("Trains a new head for an image model in an ONNX file, and exports the two as one.");
    app.option_defaults()->always_capture_default();
    app.add_option("model", flags.model, "An .onnx file")->required();
    app.add_option("folder", flags.folder, "A folder with one sub-folder of images for each class")->required();
    app.add_option("result", flags.result, "The .onnx file to write")->required();
    app.add_option("--features", flags.features, "The named value that the head reads, if not the output")->expected(1);
    app.add_option("--size", flags.size, "The images' side, unless the model fixes it")->check(CLI::PositiveNumber);
    app.add_option("--mean", flags.mean, "Subtracted from each channel, in [0, 1]")->expected(3);
    app.add_option("--deviation", flags.deviation, "Then divides each channel")->expected(3);
    app.add_option("--epochs", flags.epochs, "For the head alone")->check(CLI::PositiveNumber);
    app.add_option("--body-epochs", flags.body_epochs, "Then for the whole model")->check(CLI::NonNegativeNumber);
    CLI11_PARSE(app, argc, argv);

    try {
        finetune(flags, gpu_available() ? Device::cuda() : Device::cpu());
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
