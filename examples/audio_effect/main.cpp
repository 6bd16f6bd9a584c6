// Learns an audio effect from a recording of what went in and what came out, then plays through the model in blocks, as
// a plug-in would. Without recordings, it learns a simulated overdrive pedal.
#include <fluxnn/fluxnn.hpp>

#include <CLI/CLI.hpp>
#include <chrono>
#include <iostream>

#include "pedal.hpp"

using namespace fluxnn;

namespace {

constexpr std::int64_t block = 64;
constexpr std::int64_t clip = 480;
constexpr std::int64_t settling = 120;  // a clip starts without the effect's state, so these samples do not count

struct Settings {
    std::vector<std::string> files;
    std::int64_t delay = 0;
    int steps = 1200;
    std::string output = "audio_effect.wav";
    std::string save = "audio_effect.fluxnn";
};

/// Two mono signals of one length.
struct Recordings {
    Tensor dry;
    Tensor wet;
    std::int64_t sample_rate;
};

Recordings simulated() {
    const std::vector<float> dry = pedal::play(25, 1);
    return {tensor({dry.size()}, dry), tensor({dry.size()}, pedal::overdrive(dry)), pedal::sample_rate};
}

Recordings recorded(const Settings& settings) {
    const auto& files = settings.files;
    const std::array both{read_audio(files[0]), read_audio(files[1])};
    const std::int64_t rate = both[0].sample_rate;
    if (both[1].sample_rate != rate) {
        throw FileError(files[1], "it has " + std::to_string(both[1].sample_rate) + " samples a second, but " +
                                      files[0] + " has " + std::to_string(rate));
    }
    const std::array lengths{both[0].samples.shape()[1], both[1].samples.shape()[1] - settings.delay};
    const std::int64_t length = std::ranges::min(lengths);
    Tensors mono;
    for (std::size_t i = 0; i < both.size(); ++i) {
        if (lengths[i] < 20 * clip) {
            throw FileError(files[i], "it is too short: at least " + std::to_string(20 * clip) + " samples are needed");
        }
        const std::int64_t first = i == 0 ? 0 : settings.delay;
        mono.push_back(mean(slice(both[i].samples, 1, first, first + length), {0}));
        if (!all(isfinite(mono[i])).item<bool>() || !any(mono[i]).item<bool>()) {
            throw FileError(files[i], "it is silent, or has a sample that is not finite");
        }
        if (lengths[i] > length) {
            std::cout << "leaving out the last " << lengths[i] - length << " samples of " << files[i] << '\n';
        }
    }
    return {mono[0], mono[1], rate};
}

double level_of(const Tensor& signal) { return sqrt(mean(square(f64(signal)))).item<double>(); }

/// (N, 1, time) to the same. Nothing in it is written for streaming. Its layers see one level, whatever the
/// recordings'.
Chain make_model(const Recordings& pair) {
    const double in = 0.15 / level_of(pair.dry);
    const double out = level_of(pair.wet) / 0.3;
    return Chain{stateless([in](const Tensor& x) { return x * in; }),
                 Conv({4}, {1, 8}, tanh, {.pad = CausalPad()}),
                 transpose,
                 GRU({8, 16}),
                 Dense({16, 1}),
                 stateless([out](const Tensor& y) { return transpose(y) * out; })};
}

void learn(const Chain& model, const Recordings& pair, std::int64_t length, int steps) {
    const OptimiserState state = setup(Adam(), model);
    const OneCycle schedule(2e-2, steps);
    const double level = level_of(pair.wet);
    const auto loss = [level](const Chain& m, const Tensor& x, const Tensor& y) {
        return mse(slice(m(x), 2, settling) / level, slice(y, 2, settling) / level);
    };
    TrainStep step(loss, model, state);
    ProgressBar bar(steps);
    for (int i = 0; i < steps; ++i) {
        rescale(state, schedule(i));
        const Tensor places = randint(0, length - clip + 1, {16, 1, 1}) + arange(clip);
        bar.step(step(index_select(pair.dry, 0, places), index_select(pair.wet, 0, places)), places.shape()[0]);
    }
    bar.finish();
}

/// A plug-in starts from the state that silence leaves, and so without a click.
Streamer make_stream(const Chain& model) {
    Streamer stream(model, {1, 1, block}, {.axis = 2});
    for (int i = 0; i < 100; ++i) {
        stream(zeros({1, 1, block}));
    }
    stream.set_rest_state();
    return stream;
}

Tensor perform(Streamer stream, const Recordings& pair) {
    std::vector<float> audio = pair.dry.to_vector<float>();
    using Seconds = std::chrono::duration<double>;
    Seconds total{};
    Seconds slowest{};
    for (std::size_t at = 0; at < audio.size(); at += block) {
        const auto samples = std::span(audio).subspan(at, std::min<std::size_t>(block, audio.size() - at));
        const auto start = std::chrono::steady_clock::now();
        stream(samples, samples);
        const Seconds taken = std::chrono::steady_clock::now() - start;
        total += taken;
        slowest = std::max(slowest, taken);
    }
    const auto rate = static_cast<double>(pair.sample_rate);
    std::cout << "speed: " << static_cast<double>(audio.size()) / rate / total.count() << " times real time\n"
              << "slowest block: " << 1e6 * slowest.count() << " µs, of the " << 1e6 * block / rate
              << " that it lasts\n";
    return tensor({audio.size()}, audio);
}

void run(const Settings& settings) {
    seed(1);
    const Recordings pair = settings.files.empty() ? simulated() : recorded(settings);
    const std::int64_t trained_on = pair.dry.size() / 5 * 4;
    const Chain model = make_model(pair);
    learn(model, pair, trained_on, settings.steps);
    make_stream(model).save(settings.save);

    const Tensor result = perform(Streamer::load(settings.save), pair);
    const Tensor wanted = slice(pair.wet, 0, trained_on);
    const double error = level_of(slice(result, 0, trained_on) - wanted) / level_of(wanted);
    std::cout << "error-to-signal ratio on the last fifth, which it has not heard: " << 100 * error * error << "%\n";
    write_wav(settings.output, result, pair.sample_rate);
    std::cout << "wrote " << settings.save << " and " << settings.output << '\n';
}

/// Neither result may take the place of a recording.
void check_results_are_new(const Settings& settings) {
    for (const std::string& file : settings.files) {
        for (const std::string& result : {settings.output, settings.save}) {
            if (std::error_code absent; std::filesystem::equivalent(file, result, absent)) {
                throw FileError(result, "it is one of the recordings, so choose another name for the result");
            }
        }
    }
}

}  // namespace

int main(int argc, char** argv) {
    Settings settings;
    CLI::App app("Learns an audio effect from a pair of recordings, and writes the result and a saved model.");
    app.option_defaults()->always_capture_default();
    app.add_option("recordings", settings.files, "The effect's input, then its output. Channels are mixed to one")
        ->expected(2);
    app.add_option("--delay", settings.delay, "Samples by which the second recording is late")
        ->check(CLI::Range(0, 1000000000));
    app.add_option("--steps", settings.steps, "Batches to train on")->check(CLI::Range(2, 100000000));
    app.add_option("--output", settings.output, "The WAV file for the first recording, played through the model");
    app.add_option("--save", settings.save, "The file for the saved model");
    CLI11_PARSE(app, argc, argv);
    try {
        check_results_are_new(settings);
        run(settings);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
