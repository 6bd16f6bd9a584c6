// Learns an overdrive pedal from a recording of it, then plays through the model in blocks, as a plug-in would.
#include <fluxnn/fluxnn.hpp>

#include <algorithm>
#include <chrono>
#include <iostream>

#include "pedal.hpp"

using namespace fluxnn;

namespace {

constexpr std::int64_t block = 64;

/// (N, 1, time) to (N, time, 1). Nothing in it is written for streaming.
Chain make_model() {
    return Chain{Conv({4}, {1, 8}, tanh, {.pad = CausalPad()}),
                 [](const Tensor& x) {
                     return permutedims(x, {0, 2, 1});
                 },
                 GRU({8, 16}), Dense({16, 1})};
}

void learn(const Chain& model) {
    constexpr int steps = 1200;
    constexpr std::int64_t length = 480;
    constexpr std::int64_t settling = 120;  // a clip starts without the pedal's state, so these samples do not count
    const std::vector<float> recording = pedal::play(20, 1);
    const Tensor dry = reshape(tensor({recording.size()}, recording), {-1, 1, length});
    const Tensor wet = reshape(tensor({recording.size()}, pedal::overdrive(recording)), {-1, length, 1});

    const OptimiserState state = setup(Adam(), model);
    const OneCycle schedule(2e-2, steps);
    const auto loss = [](const Chain& m, const Tensor& x, const Tensor& y) {
        return mse(slice(m(x), 1, settling), slice(y, 1, settling));
    };
    TrainStep step(loss, model, state);
    ProgressBar bar(steps);
    for (int i = 0; i < steps; ++i) {
        adjust(state, schedule(i));
        const Tensor clips = randint(0, dry.shape()[0], {16});
        bar.step(step(index_select(dry, 0, clips), index_select(wet, 0, clips)), clips.size());
    }
    bar.finish();
}

/// Returns the error's energy as a share of the signal's.
double perform(const Chain& model) {
    constexpr double seconds = 10;
    const std::vector<float> input = pedal::play(seconds, 2);
    std::vector<float> output(input.size());
    Streamer stream(model, {1, 1, block}, {.axis = 2});

    using Seconds = std::chrono::duration<double>;
    Seconds total{};
    Seconds slowest{};
    for (std::size_t at = 0; at + block <= input.size(); at += block) {
        const auto start = std::chrono::steady_clock::now();
        stream(std::span(input).subspan(at, block), std::span(output).subspan(at, block));
        const Seconds taken = std::chrono::steady_clock::now() - start;
        total += taken;
        slowest = std::max(slowest, taken);
    }

    const Tensor wanted = tensor({input.size()}, pedal::overdrive(input));
    const auto error = (mse(tensor({output.size()}, output), wanted) / mean(square(wanted))).item<double>();
    std::cout << "error-to-signal ratio on new notes: " << 100 * error << "%\n"
              << "speed: " << seconds / total.count() << " times real time\n"
              << "slowest block: " << 1e6 * slowest.count() << " µs, of the " << 1e6 * block / pedal::sample_rate
              << " that it lasts\n";
    return error;
}

}  // namespace

int main() {
    try {
        seed(1);
        const Chain model = make_model();
        learn(model);
        return perform(model) < 0.01 ? 0 : 1;
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
