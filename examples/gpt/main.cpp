// A small GPT learns to predict the next character of any text file, and then writes some more from a saved model.
#include <CLI/CLI.hpp>
#include <iomanip>
#include <iostream>
#include <numbers>
#include <random>

#include "../character_model/corpus.hpp"
#include "model.hpp"

using namespace fluxnn;
using namespace gpt;
using character_model::Corpus;

namespace {

constexpr std::int64_t batchsize = 12;
constexpr std::int64_t row = context + 1;   // characters in one row of a batch: the last is only a target
constexpr std::int64_t stretch = 10 * row;  // of each so many characters, the last row is held out

struct Settings {
    std::string file;
    std::string encoding;
    std::string prompt;
    std::string save;
    std::int64_t steps = 0;
    int length = 600;
    double temperature = 0.7;
    std::string device = "auto";
    std::uint32_t seed = 1;
};

/// The rows that begin at these places.
Tensor rows_at(const Corpus& corpus, const Tensor& starts, Device device) {
    std::vector<std::int64_t> rows;
    for (const std::int64_t start : starts.to_vector<std::int64_t>()) {
        rows.insert(rows.end(), corpus.characters.begin() + start, corpus.characters.begin() + start + row);
    }
    return to(tensor<std::int64_t>({starts.size(), row}, rows), device);
}

/// Each character's target is the one after it.
Tensor loss(const Gpt& model, const Tensor& rows) {
    return logitcrossentropy(model(slice(rows, 1, 0, -1)), slice(rows, 1, 1), {.axis = -1});
}

void fit(const Gpt& model, const Corpus& corpus, std::int64_t steps, Device device) {
    const OptimiserState state =
        setup(AdamW(3e-3, {.beta = {0.9, 0.99}}), model, {{model.matrices(), Muon(0.02, {.lambda = 0.1})}});
    TrainStep step(loss, model, state);
    const OneCycle schedule(3e-3, steps, {.rise = 0.1});
    ProgressBar bar(steps);
    for (std::int64_t i = 0; i < steps; ++i) {
        rescale(state, schedule(i));
        const Tensor stretches = randint(0, std::ssize(corpus.characters) / stretch, {batchsize});
        const Tensor starts = stretches * stretch + randint(0, stretch - 2 * row + 1, {batchsize});
        bar.step(step(rows_at(corpus, starts, device)), batchsize * context);
    }
    bar.finish();
}

/// On at most 300 of the held-out rows, evenly spread.
double bits_per_character(const Gpt& model, const Corpus& corpus, Device device) {
    const std::int64_t stretches = std::ssize(corpus.characters) / stretch;
    const std::int64_t count = std::min<std::int64_t>(stretches, 300);
    const Tensor starts = (floor_divide(arange(count) * stretches, count) + 1) * stretch - row;
    return loss(model, rows_at(corpus, starts, device)).item<double>() / std::numbers::ln2;
}

/// The prompt as places in the alphabet, or without one the beginning of the file.
std::vector<std::int64_t> opening(const Corpus& corpus, const std::string& prompt) {
    std::vector<std::int64_t> text;
    character_model::for_each_character(prompt, [&](std::string_view character) {
        const auto found = std::ranges::find(corpus.alphabet, character);
        if (found == corpus.alphabet.end()) {
            throw ArgumentError("--prompt", "the file's alphabet has no \"" + std::string(character) + '"');
        }
        text.push_back(found - corpus.alphabet.begin());
    });
    return text.empty() ? std::vector<std::int64_t>(corpus.characters.begin(), corpus.characters.begin() + 8) : text;
}

/// One file serves a prompt and a single character, after a cache of any length.
Predictor saved_predictor(const Gpt& model, const std::string& wanted) {
    const std::filesystem::path file =
        wanted.empty() ? std::filesystem::temp_directory_path() / ("gpt-" + std::to_string(std::random_device()()))
                       : std::filesystem::path(wanted);
    Predictor(model, {{1, context / 2}, {depth, 1, context - 1, 2 * kv_width}},
              {.dtypes = {DType::int64, DType::float32}, .dynamic = {{.input = 0, .axis = 1}, {.input = 1, .axis = 2}}})
        .save(file);
    const Predictor loaded = Predictor::load(file);
    if (wanted.empty()) {
        std::filesystem::remove(file);
    }
    return loaded;
}

/// Only the newest character goes through the model. When the caches are full, they start again from the latest text.
void extend(std::vector<std::int64_t>& text, Predictor predict, const Settings& settings) {
    Tensor caches;
    for (int i = 0; i < settings.length; ++i) {
        std::int64_t unseen = 1;
        if (caches.is_none() || caches.shape()[2] == context) {
            caches = zeros({depth, 1, 0, 2 * kv_width});
            unseen = std::min<std::int64_t>(std::ssize(text), context / 2);
        }
        const Tensors results =
            predict.apply({tensor<std::int64_t>({1, unseen}, std::span(text).last(unseen)), caches});
        text.push_back(sample_categorical(results[0] / settings.temperature).item<std::int64_t>());
        caches = results[1];
    }
}

void run(const Settings& settings) {
    seed(settings.seed);
    const bool on_gpu = settings.device == "auto" ? gpu_available() : settings.device != "cpu";
    const Device device = on_gpu ? Device::cuda() : Device::cpu();
    const Corpus corpus(read_text(settings.file, {.encoding = settings.encoding}));
    const std::int64_t size = std::ssize(corpus.characters);
    if (size < stretch) {
        throw FileError(settings.file, "it has " + std::to_string(size) + " characters, and at least " +
                                           std::to_string(stretch) + " are needed");
    }
    std::vector<std::int64_t> text = opening(corpus, settings.prompt);
    std::cout << size << " characters, " << corpus.alphabet.size() << " different\n";

    const Gpt model = to(Gpt(std::ssize(corpus.alphabet)), device);
    // More than about 8 passes over a short text would only memorise it.
    const std::int64_t usual_steps = std::min<std::int64_t>(8 * size / (batchsize * context), 1500);
    fit(model, corpus, settings.steps > 0 ? settings.steps : usual_steps, device);

    extend(text, saved_predictor(model, settings.save), settings);
    std::cout << '\n';
    for (const std::int64_t character : text) {
        std::cout << corpus.alphabet[character];
    }
    std::cout << std::fixed << std::setprecision(3) << "\n\nbits per character: held-out text "
              << bits_per_character(model, corpus, device) << ", the file's bigram entropy " << corpus.bigram_entropy()
              << '\n';
}

}  // namespace

int main(int argc, char** argv) {
    Settings settings;
    CLI::App app("Trains a small GPT on the characters of a text file, and prints a sample.");
    app.option_defaults()->always_capture_default();
    app.add_option("file", settings.file, "Any text of at least 650 characters; the longer the better")->required();
    app.add_option("--encoding", settings.encoding, "An iconv name, if it is neither Unicode nor Windows-1252");
    app.add_option("--prompt", settings.prompt, "How the sample begins; by default as the file does");
    app.add_option("--save", settings.save, "A file in which to keep the saved model");
    app.add_option("--steps", settings.steps, "Batches to train on; 0 chooses by the text's length")
        ->check(CLI::Range(0, 100000000));
    app.add_option("--length", settings.length, "Characters to write")->check(CLI::Range(0, 1000000));
    app.add_option("--temperature", settings.temperature, "Lower makes the sample more predictable")
        ->check(CLI::Range(0.01, 100.0));
    app.add_option("--device", settings.device, "Where to train; auto takes a GPU if there is one")
        ->check(CLI::IsMember({"auto", "cpu", "cuda", "gpu"}));
    app.add_option("--seed", settings.seed, "Fixes the first weights, the batches and the sample");
    CLI11_PARSE(app, argc, argv);
    try {
        run(settings);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
