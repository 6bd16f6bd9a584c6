// Times the training step of a gated scan at rising lengths. The first step also captures the loop and plans it.
#include <fluxnn/fluxnn.hpp>

#include <iostream>

#include "timing.hpp"

using namespace fluxnn;

namespace {

constexpr std::int64_t width = 32;

struct GatedScan {
    Tensor operator()(const Tensor& x) const {
        const auto advance = [&](const Tensor& now, const Tensor& state) {
            const Tensor kept = gate(state + now);
            const Tensor next = kept * state + (1 - kept) * now;
            return std::pair{next, next};
        };
        return scan(advance, x, zeros({x.shape()[0], width})).first;
    }
    FLUXNN_LAYER(GatedScan, gate)

    Dense gate{{width, width}, sigmoid};
};

}  // namespace

int main() {
    for (const std::int64_t length : {256, 1024, 4096}) {
        const GatedScan model;
        TrainStep step([](const GatedScan& m, const Tensor& x) { return mean(square(m(x))); }, model,
                       setup(Adam(), model));
        const Tensor x = randn({8, length, width});
        const auto start = std::chrono::steady_clock::now();
        step(x);
        const std::chrono::duration<double, std::milli> first = std::chrono::steady_clock::now() - start;
        std::cout << length << " steps: " << bench::median_ms([&] { step(x); }, 1) << " ms, and " << first.count()
                  << " ms the first time\n";
    }
}
