// Times streams on one thread. With the name of a row as its argument, it also prints that one's kernels.
#include <iomanip>
#include <iostream>

#include "amplifier.hpp"
#include "timing.hpp"

using namespace fluxnn;

namespace {

struct Row {
    std::string name;
    Layer model;
    std::int64_t block;
    std::int64_t longest = block;
    std::int64_t axis = 2;
};

void time_row(const Row& row, bool profiles) {
    const auto shape_for = [&](std::int64_t length) {
        return row.axis == 2 ? Shape{1, 1, length} : Shape{1, length, 1};
    };
    Streamer stream(row.model, shape_for(row.longest), {.axis = row.axis});
    const Tensor audio = randn(shape_for(row.block));
    const std::vector<float> input = audio.to_vector<float>();
    std::vector<float> output(input.size());
    constexpr int calls = 200;  // reading the clock takes as long as the shortest
    const auto run = [&] {
        for (int i = 0; i < calls; ++i) {
            stream(input, output);
        }
    };
    std::cout << std::left << std::setw(16) << row.name << 1e3 * bench::median_ms(run, 0.5) / calls << " µs a block\n";
    if (profiles) {
        const Profiler profiler;
        for (int i = 0; i < 1000; ++i) {
            stream(audio);
        }
        std::cout << stream << '\n' << profiler << '\n';
    }
}

}  // namespace

int main(int argc, char** argv) {
    const amplifier::Amplifier amp;
    for (const Row& row : {Row{"amplifier-64", amp, 64}, Row{"amplifier-63", amp, 63, 64}, Row{"amplifier-1", amp, 1},
                           Row{"narrow8-64", amplifier::Narrow(8), 64}, Row{"narrow3-64", amplifier::Narrow(3), 64},
                           Row{"lstm-1", Chain{LSTM({1, 32}), Dense({32, 1})}, 1, 1, 1}}) {
        if (argc == 1 || row.name == argv[1]) {
            time_row(row, argc > 1);
        }
    }
}
