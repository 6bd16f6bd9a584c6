// Times the training step of a gated scan, on a batch of 8, at rising widths and lengths.
#include <fluxnn/fluxnn.hpp>

#include <iostream>

#include "timing.hpp"

using namespace fluxnn;

namespace {

struct GatedScan {
    Tensor operator()(const Tensor& x) const {
        const auto advance = [&](const Tensor& now, const Tensor& state) {
            const Tensor kept = gate(state + now);
            const Tensor next = kept * state + (1 - kept) * now;
            return std::pair{next, next};
        };
        return scan(advance, x, zeros({x.shape()[0], x.shape()[2]})).first;
    }
    FLUXNN_LAYER(GatedScan, gate)

    Dense gate;
};

void time_scan(std::int64_t width, std::int64_t length) {
    const GatedScan model{Dense({width, width}, sigmoid)};
    TrainStep step([](const GatedScan& m, const Tensor& x) { return mean(square(m(x))); }, model, setup(Adam(), model));
    const Tensor x = randn({8, length, width});
    std::cout << "width " << width << ", " << length << " steps: " << bench::median_ms([&] { step(x); }, 1) << " ms\n";
}

}  // namespace

int main() {
    for (const std::int64_t width : {8, 32, 128}) {
        for (const std::int64_t length : {256, 1024, 4096}) {
            time_scan(width, length);
        }
    }
}
