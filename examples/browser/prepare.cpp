// Makes the page's data: a saved model, and images. A page in a folder may not fetch files, so they go into scripts.
#include <fluxnn/fluxnn.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string_view>

using namespace fluxnn;

namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr int training_images = 4000;
constexpr int held_out_images = 1000;
constexpr int samples_per_class = 2;

/// A JavaScript string with the bytes in Base64.
std::string base64(const Bytes& bytes) {
    constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::string text = "\"";
    for (std::size_t i = 0; i < bytes.size(); i += 3) {
        const std::size_t count = std::min<std::size_t>(3, bytes.size() - i);
        std::uint32_t bits = 0;
        for (std::size_t j = 0; j < 3; ++j) {
            bits = bits << 8U | (j < count ? bytes[i + j] : 0U);
        }
        for (std::size_t j = 0; j < 4; ++j) {
            text += j <= count ? digits[bits >> (18 - 6 * j) & 63U] : '=';
        }
    }
    return text + '"';
}

Bytes bytes_of(const Tensor& x) { return cast(x, DType::uint8).to_vector<std::uint8_t>(); }

Bytes pixels_of(const Tensor& images) { return bytes_of(images * 255 + 0.5); }

void write_script(const std::filesystem::path& path, const std::string& code) {
    std::ofstream file(path);
    file << "// Made from Fashion-MNIST, copyright 2017 Zalando SE, under the MIT licence.\n" << code;
    file.close();
    if (!file) {
        throw FileError(path.string(), "it cannot be written");
    }
}

Chain trained_model(const LabelledImages& training) {
    const Chain model{
        Conv({3, 3}, {1, 16}, relu, {.pad = SamePad()}),
        MaxPool({2, 2}),
        Conv({3, 3}, {16, 32}, relu, {.pad = SamePad()}),
        MaxPool({2, 2}),
        flatten,
        Dense({32 * 7 * 7, 32}, relu),
        Dense({32, 10}),
    };
    // A drawing is seldom in the middle, and its shoe may point either way.
    const auto loss = [](const Chain& m, const Tensor& x, const Tensor& y) {
        return logitcrossentropy(m(random_flip(random_crop(x, {28, 28}, {.pad = 2}))), y);
    };
    constexpr int epochs = 3;
    const DataLoader batches(training, {.batchsize = 64, .shuffle = true});
    train(loss, model, batches, setup(Adam(), model),
          {.schedule = OneCycle(1e-2, epochs * batches.size()), .epochs = epochs});
    return model;
}

/// The saved model, and the first test images of each class with the probabilities that it gives them here.
std::string model_script(const std::filesystem::path& path, const LabelledImages& test) {
    Predictor predict = Predictor::load(path);
    const auto labels = test.labels.to_vector<std::int64_t>();
    std::array<int, 10> taken{};
    std::vector<std::string> samples(taken.size() * samples_per_class);
    std::int64_t right = 0;
    for (std::int64_t i = 0; i < test.labels.size(); ++i) {
        const Tensor image = slice(test.images, 0, i, i + 1);
        const auto probabilities = predict(image).to_vector<float>();
        const std::int64_t label = labels[i];
        right += std::ranges::max_element(probabilities) - probabilities.begin() == label ? 1 : 0;
        if (taken.at(label) < samples_per_class) {
            std::ostringstream sample;
            sample << std::setprecision(9) << "  {label: " << label << ", native: [";
            std::ranges::copy(probabilities, std::ostream_iterator<float>(sample, ", "));
            sample << "], pixels: " << base64(pixels_of(image)) << "},\n";
            samples[taken[label]++ * taken.size() + label] = sample.str();
        }
    }
    const double share = static_cast<double>(right) / static_cast<double>(labels.size());
    std::cout << "test accuracy " << 100 * share << "%\n";

    std::ifstream file(path, std::ios::binary);
    std::ostringstream script;
    script << "const savedModel = {accuracy: " << share
           << ", bytes: " << base64(Bytes(std::istreambuf_iterator<char>(file), {})) << "};\nconst samples = [\n";
    std::ranges::copy(samples, std::ostream_iterator<std::string>(script));
    return script.str() + "];\n";
}

/// A JavaScript object with the first images and their labels.
std::string first_images(const LabelledImages& data, std::int64_t count) {
    return "{pixels: " + base64(pixels_of(slice(data.images, 0, 0, count))) +
           ", labels: " + base64(bytes_of(slice(data.labels, 0, 0, count))) + "}";
}

void prepare(const std::filesystem::path& folder) {
    seed(1);
    const LabelledImages training = fashion_mnist(Split::train);
    const LabelledImages test = fashion_mnist(Split::test);
    std::filesystem::create_directories(folder);

    const Chain classifier{trained_model(training), [](const Tensor& logits) { return softmax(logits); }};
    Predictor(classifier, {1, 1, 28, 28}).save(folder / "fashion.fluxnn");
    write_script(folder / "model.js", model_script(folder / "fashion.fluxnn", test));
    write_script(folder / "images.js", "const images = {training: " + first_images(training, training_images) +
                                           ",\nheldOut: " + first_images(test, held_out_images) + "};\n");
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 2 || argv[1][0] == '-') {
        std::cout << "Usage: browser_prepare FOLDER\n"
                     "Trains a model on Fashion-MNIST, and writes fashion.fluxnn, model.js and images.js.\n";
        return argc == 2 && std::string_view(argv[1]) == "--help" ? 0 : 2;
    }
    try {
        prepare(argv[1]);
    } catch (const std::exception& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
