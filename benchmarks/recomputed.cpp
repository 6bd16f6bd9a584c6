// The time and the peak memory of a step of twelve blocks, with and without Recomputed.
#include <fluxnn/fluxnn.hpp>

#include <iostream>

#include "timing.hpp"

using namespace fluxnn;

int main() {
    for (const bool recomputes : {true, false}) {  // the smaller first, since a peak never falls
        seed(1);
        std::vector<Layer> blocks;
        while (blocks.size() < 12) {
            const SkipConnection block(Chain{Dense({64, 256}), BatchNorm(256, relu), Dropout(0.1), Dense({256, 64})});
            blocks.push_back(recomputes ? Layer(Recomputed(block)) : Layer(block));
        }
        const Chain model(blocks);
        const Tensor x = randn({4096, 64});
        TrainStep step([](const Chain& m, const Tensor& v) { return mean(square(m(v))); }, model, setup(Adam(), model));
        const Tensors losses{step(x), step(x), step(x)};
        const double ms = bench::median_ms([&] { step(x); }, 1);
        std::cout << (recomputes ? "Recomputed: " : "plain: ") << ms << " ms, "
                  << static_cast<double>(memory_stats().peak_bytes_in_use) / (1 << 20)
                  << " MiB at the peak, third loss " << losses.back().item<float>() << '\n';
    }
}
