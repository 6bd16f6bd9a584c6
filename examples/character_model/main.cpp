// Causal dilated convolutions learn to predict the next character of any text file, and then write some more.
#include <CLI/CLI.hpp>
#include <iomanip>
#include <iostream>
#include <numbers>

#include "corpus.hpp"
#include "model.hpp"

using namespace fluxnn;
using namespace character_model;

namespace {

constexpr std::int64_t batchsize = 8;
constexpr std::int64_t window = 200;  // characters in one training row, and in one held-out block

using Characters = std::vector<std::uint16_t>;

struct Settings {
    std::string file;
    std::string encoding;
    std::int64_t steps = 0;
    int length = 400;
    double temperature = 0.7;
    std::string device = "auto";
    std::uint32_t seed = 1;
};

/// Every tenth block is held out, so that both parts cover the whole file.
std::pair<Characters, Characters> split(const Characters& all) {
    Characters training;
    Characters held_out;
    for (std::int64_t i = 0; i < std::ssize(all); ++i) {
        (i / window % 10 == 9 ? held_out : training).push_back(all[i]);
    }
    return {training, held_out};
}

/// The windows that begin at these places, one in each row.
Tensor rows_at(const Characters& text, const std::vector<std::int64_t>& starts, Device device) {
    Characters rows;
    for (const std::int64_t start : starts) {
        rows.insert(rows.end(), text.begin() + start, text.begin() + start + window);
    }
    return to(tensor<std::int64_t>({starts.size(), window}, rows), device);
}

/// Each character's target is the one after it.
Tensor loss(const Chain& model, const Tensor& rows) {
    return logitcrossentropy(model(slice(rows, 1, 0, -1)), slice(rows, 1, 1), {.axis = 1});
}

void fit(const Chain& model, const Characters& text, std::int64_t steps, Device device) {
    const OptimiserState state = setup(AdamW(1e-3, {.lambda = 0.3}), model);
    TrainStep step(loss, model, state);
    const OneCycle schedule(1e-2, steps, {.rise = 0.1});
    ProgressBar bar(steps);
    for (std::int64_t i = 0; i < steps; ++i) {
        adjust(state, schedule(i));
        const Tensor starts = randint(0, std::ssize(text) - window + 1, {batchsize});
        bar.step(step(rows_at(text, starts.to_vector<std::int64_t>(), device)), batchsize * window);
    }
    bar.finish();
}

/// On at most 500 of the blocks, evenly spread.
double bits_per_character(const Chain& model, const Characters& text, Device device) {
    const std::int64_t blocks = std::ssize(text) / window;
    const std::int64_t count = std::min<std::int64_t>(blocks, 500);
    double nats = 0;
    for (std::int64_t i = 0; i < count; ++i) {
        nats += loss(model, rows_at(text, {i * blocks / count * window}, device)).item<double>();
    }
    return nats / static_cast<double>(count) / std::numbers::ln2;
}

/// Goes on from the middle of the file.
std::string sample(const Chain& model, const Corpus& corpus, const Settings& settings, Device device) {
    const auto middle = corpus.characters.begin() + std::ssize(corpus.characters) / 2;
    Characters context(middle, middle + receptive_field);
    std::string text;
    for (int i = 0; i < settings.length; ++i) {
        const Tensor logits = model(to(tensor<std::int64_t>({1, receptive_field}, context), device));
        context.erase(context.begin());
        context.push_back(sample_categorical(selectdim(logits, 2, -1) / settings.temperature).item<std::uint16_t>());
        text += corpus.alphabet[context.back()];
    }
    return text;
}

void run(const Settings& settings) {
    seed(settings.seed);
    const bool on_gpu = settings.device == "auto" ? gpu_available() : settings.device != "cpu";
    const Device device = on_gpu ? Device::cuda() : Device::cpu();
    const Corpus corpus(read_text(settings.file, {.encoding = settings.encoding}));
    const std::int64_t size = std::ssize(corpus.characters);
    if (size < 10 * window) {
        throw FileError(settings.file, "it has " + std::to_string(size) + " characters, and at least " +
                                           std::to_string(10 * window) + " are needed");
    }
    std::cout << size << " characters, " << corpus.alphabet.size() << " different\n";

    const auto [training, held_out] = split(corpus.characters);
    const Chain model = to(make_model(std::ssize(corpus.alphabet)), device);
    // More than about 20 passes over a short text would only memorise it.
    const std::int64_t usual_steps = std::min<std::int64_t>(20 * size / (batchsize * window), 1500);
    fit(model, training, settings.steps > 0 ? settings.steps : usual_steps, device);

    std::cout << '\n' << sample(model, corpus, settings, device) << "\n\n";
    const double bits = bits_per_character(model, held_out, device);
    const double bigram = corpus.bigram_entropy();
    std::cout << std::fixed << std::setprecision(3) << "bits per character: held-out text " << bits
              << ", the file's bigram entropy " << bigram << '\n';
    if (bits >= bigram) {
        std::cout << "The model did not beat the table of pairs. Give it a longer text, or other --steps.\n";
    }
}

}  // namespace

int main(int argc, char** argv) {
    Settings settings;
    CLI::App app("Trains a causal dilated character model on a text file, and prints a sample.");
    app.option_defaults()->always_capture_default();
    app.add_option("file", settings.file, "Any text of at least 2,000 characters")->required();
    app.add_option("--encoding", settings.encoding, "An iconv name, if it is neither Unicode nor Windows-1252");
    app.add_option("--steps", settings.steps, "Batches to train on; 0 chooses by the text's length")
        ->check(CLI::Range(0, 100000000));
    app.add_option("--length", settings.length, "Characters in the sample")->check(CLI::Range(0, 1000000));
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
