// The C++ side of the checks that need another process or another language.
#include <fluxnn/fluxnn.hpp>
#include <iostream>

#include "support/random_layers.hpp"

using namespace fluxnn;

namespace {

using Path = std::filesystem::path;

/// An .npy file or an image counts as one tensor named "x".
void convert(const Path& from, const Path& to, const ImageOptions& options) {
    const TensorMap tensors = from.extension() == ".safetensors" ? read_safetensors(from).tensors
                              : from.extension() == ".npz"       ? read_npz(from)
                              : from.extension() == ".npy"       ? TensorMap{{"x", read_npy(from)}}
                                                                 : TensorMap{{"x", read_image(from, options)}};
    if (to.extension() == ".safetensors") {
        write_safetensors(to, tensors, {{"note", "café \"au lait\""}});
    } else if (to.extension() == ".npz") {
        write_npz(to, tensors);
    } else {
        (to.extension() == ".npy" ? write_npy : write_png)(to, tensors.at("x"));
    }
}

/// Logs steps 0 to 9, then takes up again at step 5.
void log_two_runs(const Path& folder) {
    const TensorBoardLogger first(folder);
    first.image("batch", reshape(f32(arange(12)) / 255, {3, 1, 2, 2}), 0);
    for (int step = 0; step < 10; ++step) {
        first.scalar("loss/é", step / 4.0, step);
    }
    TensorBoardLogger(folder, {.purge_step = 5}).scalar("loss/é", -1, 5);
}

Chain network() {
    return Chain{
        Conv({3, 3}, {1, 4}, {.pad = 1}), BatchNorm(4), relu, MaxPool({2, 2}), flatten, Dropout(0.3), Dense({36, 3})};
}

/// Loads weights, writes the outputs for some inputs, and saves the weights again.
void predict(const Path& weights, const Path& inputs, const Path& outputs, const Path& saved) {
    const Chain model = network();
    load(weights, model);
    write_npy(outputs, model(read_npy(inputs)));
    save(saved, model);
}

/// Trains until step `last`, from the checkpoint if there is one. An epoch has five steps.
void train_until(const Path& checkpoint, std::int64_t last) {
    const DataLoader batches(std::tuple{randn({36, 1, 6, 6}), randint(0, 3, {36})}, {.batchsize = 8, .shuffle = true});
    const Chain model{Dropout(0.1, {.rng = Rng(5)}), network()};
    const auto state = setup(OptimiserChain{ClipNorm(1.0), AdamW(1e-2, {.lambda = 1e-2})}, model);
    TrainStep step([](const Chain& m, const Tensor& x, const Tensor& y) { return logitcrossentropy(m(x), y); }, model,
                   state);
    Loaded run;
    if (exists(checkpoint)) {
        run = load(checkpoint, model, state);
        batches.seek(run.position);
    }
    while (run.step < last) {
        for (const auto& [x, y] : batches) {
            step(x, y);
            if (++run.step == 2) {
                adjust(state, 3e-3);
            }
            if (run.step == last) {
                save(checkpoint, model, state, {.step = run.step, .position = batches.position()});
                break;
            }
        }
    }
}

/// Saves chains of random layers with a dynamic batch, each with an input and with its plain call's output.
void save_random_models(const Path& folder, int count) {
    for (int number = 0; number < count; ++number) {
        seed(number);
        const test::Dice dice(number);
        const Tensor x = randn(test::image_shape(3, dice.between(1, 6), dice.list(dice.between(0, 2), 4, 9)));
        std::vector<Layer> layers;
        Tensor y = x;
        while (layers.size() < 4) {
            try {
                const auto& makers = test::layer_makers();
                const Layer layer = makers[dice.between(0, std::ssize(makers) - 1)].make(dice, y.shape());
                y = layer(y);
                layers.push_back(layer);
            } catch (const Error&) {
                continue;  // it does not fit
            }
        }
        const Chain model(layers);
        const Path stem = folder / std::to_string(number);
        Predictor(model, x.shape(), {.dynamic = {{.axis = 0}}}).save(stem.string() + ".fluxnn");
        write_npz(stem.string() + ".npz", {{"x", x}, {"y", y}});
    }
}

}  // namespace

int main(int argc, char** argv) {
    const std::vector<std::string> words(argv + 1, argv + argc);
    try {
        if (words.at(0) == "convert") {
            convert(words.at(1), words.at(2), {.channels = 0});
        } else if (words[0] == "resize") {
            convert(words.at(1), words.at(2), {.size = {std::stoi(words.at(3)), std::stoi(words.at(4))}});
        } else if (words[0] == "log") {
            log_two_runs(words.at(1));
        } else if (words[0] == "predict") {
            predict(words.at(1), words.at(2), words.at(3), words.at(4));
        } else if (words[0] == "models") {
            save_random_models(words.at(1), std::stoi(words.at(2)));
        } else if (words[0] == "train") {
            train_until(words.at(1), std::stoi(words.at(2)));
        } else {
            throw ArgumentError(words[0], "no such command");
        }
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
