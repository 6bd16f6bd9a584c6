// Times the amplifier in blocks of 64 samples, on one thread. With an argument, it also prints the kernels' times.
#include <iostream>

#include "amplifier.hpp"
#include "timing.hpp"

using namespace fluxnn;

int main(int argc, char** /*argv*/) {
    constexpr std::int64_t block = 64;
    const amplifier::Amplifier model;
    Streamer stream(model, {1, 1, block}, {.axis = 2});
    const Tensor audio = randn({1, 1, block});
    const std::vector<float> input = audio.to_vector<float>();
    std::vector<float> output(block);
    const double ms = bench::median_ms([&] { stream(input, output); }, 1);

    // Each weight takes one multiply-add for each sample.
    double operations = 0;
    for (const Tensor& weight : trainables(model)) {
        operations += 2.0 * block * static_cast<double>(weight.size());
    }
    std::cout << 1e3 * ms << " µs a block, " << operations / ms / 1e6 << " GFLOP/s\n";
    if (argc > 1) {
        const Profiler profiler;
        for (int i = 0; i < 1000; ++i) {
            stream(audio);
        }
        std::cout << profiler << '\n';
    }
}
