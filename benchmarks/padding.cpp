// What uneven, causal and dilated padding cost for each multiply-add of all three passes, beside even padding.
#include <fluxnn/fluxnn.hpp>

#include <cstdio>

#include "timing.hpp"

using namespace fluxnn;

namespace {

void compare(const Ints& kernel, const Shape& input) {
    const std::int64_t half = kernel[0] / 2;
    const std::vector<std::pair<const char*, ConvOptions>> cases{
        {"even", {.pad = half}},
        {"uneven",
         {.pad = kernel.size() == 1 ? Ints{half - 1, half + 1} : Ints{half - 1, half + 1, half + 1, half - 1}}},
        {"causal", {.pad = CausalPad()}},
        {"dilated", {.pad = SamePad(), .dilation = 2}},
        {"causal, dilated", {.pad = CausalPad(), .dilation = 4}}};
    const Tensor x = channels_last(randn(input));
    // Every case keeps the size, so all do the same multiply-adds. Rounds are interleaved, and the best counts.
    std::vector<double> best(cases.size(), 1e300);
    for (int round = 0; round < 3; ++round) {
        for (std::size_t i = 0; i < cases.size(); ++i) {
            const Conv conv(kernel, {input[1], input[1]}, relu, cases[i].second);
            const auto passes = [&] {
                gradient([](const Conv& layer, const Tensor& in) { return sum(GlobalMeanPool()(layer(in))); }, conv, x);
            };
            best[i] = std::min(best[i], bench::median_ms(passes, 0.15));
        }
    }
    for (std::size_t i = 0; i < cases.size(); ++i) {
        std::printf("| %d-D, kernel %d | %-15s | %6.2f | %.2f |\n", static_cast<int>(kernel.size()),
                    static_cast<int>(kernel[0]), cases[i].first, best[i], best[i] / best[0]);
    }
}

}  // namespace

int main() {
    std::puts("| Layer | Padding | ms | Against even |\n|---|---|---|---|");
    compare({3}, {64, 32, 256});
    compare({3, 3}, {32, 32, 32, 32});
    compare({5, 5}, {16, 32, 32, 32});
}
