// The program behind the steps of the GPU bundle's runner.
//
//   gpu_check smoke                       the versions, and one gradient of each kind of layer against the CPU's
//   gpu_check time SECONDS [WORKLOAD...]  a JSON object for each workload's step
//   gpu_check train STEPS                 a small network learns pictures that it draws itself
#include <iostream>
#include <numbers>

#include "named_steps.hpp"
#include "timing.hpp"

using namespace fluxnn;

namespace {

bool agrees_with_the_cpu(const char* name, const Chain& model, const Tensor& x) {
    const auto gradients_on = [&](Device device) {
        const Chain moved = to(model, device);
        const Gradients found = gradient([&](const Chain& m) { return mean(square(m(to(x, device)))); }, moved);
        Tensors all;
        for (const Tensor& parameter : trainables(moved)) {
            all.push_back(reshape(to(found[parameter], Device::cpu()), {-1}));
        }
        return cat(all, 0);
    };
    const Tensor expected = gradients_on(Device::cpu());
    const auto error = (max(abs(gradients_on(Device::cuda()) - expected)) / max(abs(expected))).item<float>();
    std::cout << name << ": the gradient differs from the CPU's by " << error << " of its largest value\n";
    return error < 1e-4;
}

bool smoke() {
    std::cout << gpu_description() << '\n';
    const std::array passed{
        agrees_with_the_cpu("dense", {Dense({5, 40}, relu), LayerNorm(40, gelu), Dense({40, 3}), softmax},
                            randn({70, 5})),
        agrees_with_the_cpu("images",
                            {Conv({3, 3}, {3, 8}, relu, {.stride = 2, .pad = SamePad{.input = 12}}), BatchNorm(8, tanh),
                             MaxPool({2, 2}), GlobalMeanPool()},
                            randn({6, 3, 12, 12})),
        agrees_with_the_cpu("sequences", {Embedding({9, 8}), bench::Block(8, 2, true), GRU({8, 6}), LSTM({6, 70})},
                            randint(0, 9, {3, 5}))};
    return std::ranges::count(passed, false) == 0;
}

std::int64_t fallback_calls() {
    std::int64_t calls = 0;
    for (const GpuFallback& fallback : gpu_fallbacks()) {
        calls += fallback.calls;
    }
    return calls;
}

/// False if the step throws. The other workloads may still be timed.
bool time_workload(const std::string& name, double seconds) try {
    const bench::Step step = bench::named_step(name, {Device::cuda()});
    const std::int64_t before = fallback_calls();
    step.run();
    const std::int64_t fallbacks = fallback_calls() - before;
    const double ms = bench::median_ms(step.run, seconds, Device::cuda());
    std::cout << R"({"workload": ")" << name << R"(", "best_ms": )" << ms << R"(, "fallbacks": )" << fallbacks
              << R"(, "replayed": )" << std::boolalpha << bench::is_replayed(step) << "}\n"
              << std::flush;
    return true;
} catch (const std::exception& error) {
    std::cerr << name << ": " << error.what() << '\n';
    return false;
}

/// Noisy waves in one of four directions, which is the class.
std::pair<Tensor, Tensor> draw_waves(std::int64_t count, Device device) {
    constexpr std::int64_t size = 8;
    const Tensor classes = randint(0, 4, {count}, {.device = device});
    const Tensor angle = reshape(f32(classes), {count, 1, 1, 1}) * (std::numbers::pi / 4);
    const Tensor cells = f32(arange(size, {.device = device}));
    const Tensor phase = 7 * rand({count, 1, 1, 1}, {.device = device});
    const Tensor waves = sin(1.5 * (cos(angle) * cells + sin(angle) * unsqueeze(cells, 1)) + phase);
    return {waves + 0.3 * randn_like(waves), classes};
}

bool learns(int steps) {
    const Device device = Device::cuda();
    const Chain model = to(Chain{Conv({3, 3}, {1, 8}, {.pad = 1}), BatchNorm(8, relu), MaxPool({2, 2}),
                                 Conv({3, 3}, {8, 8}, relu), GlobalMeanPool(), flatten, Dense({8, 4})},
                           device);
    TrainStep step(bench::classify, model, setup(Adam(0.02), model));
    for (int i = 0; i < steps; ++i) {
        const auto [x, y] = draw_waves(32, device);
        step(x, y);
    }
    const auto [x, y] = draw_waves(200, device);
    const auto right = mean(f32(argmax(model(x), 1) == y)).item<float>();
    std::cout << "after " << steps << " steps, " << 100 * right << "% of new pictures are classed rightly\n";
    return right >= 0.95;
}

bool run(const std::vector<std::string>& words) {
    seed(1);
    if (words.size() == 1 && words[0] == "smoke") {
        return smoke();
    }
    if (words.size() == 2 && words[0] == "train") {
        return learns(std::stoi(words[1]));
    }
    if (words.size() < 2 || words[0] != "time") {
        throw ArgumentError("gpu_check", "expected smoke, time SECONDS [WORKLOAD...], or train STEPS");
    }
    allow_tf32(true);  // as the peers do
    bool passed = true;
    for (const std::string& name :
         words.size() > 2 ? std::vector(words.begin() + 2, words.end()) : bench::usual_workloads()) {
        passed = time_workload(name, std::stod(words[1])) && passed;
    }
    return passed;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        const bool passed = run({argv + 1, argv + argc});
        for (const GpuFallback& fallback : gpu_fallbacks()) {
            std::cerr << "fell back " << fallback.calls << " times: " << fallback.op << ": " << fallback.cause << '\n';
        }
        return passed ? 0 : 1;
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
