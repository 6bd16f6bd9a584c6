// Measures the memory that loading a 1 GiB checkpoint takes, and how reading CSV scales. Linux only.
#include <unistd.h>

#include <chrono>
#include <fluxnn/fluxnn.hpp>
#include <fstream>
#include <iostream>

using namespace fluxnn;

namespace {

template <class F>
double seconds(const F& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// A line of /proc/self/status, in MiB.
std::int64_t memory(std::string_view key) {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word && word != key;) {
    }
    std::int64_t kibibytes = 0;
    status >> kibibytes;
    return kibibytes / 1024;
}

void measure_checkpoint(const std::filesystem::path& file) {
    Tensors model(16);
    std::ranges::generate(model, [] { return ones({4096, 4096}); });
    std::cout << "model of 1024 MiB: process " << memory("VmRSS:") << " MiB\n";
    const double saving = seconds([&] { save(file, model); });
    std::cout << "save: " << saving << " s, peak " << memory("VmHWM:") << " MiB\n";
    const double loading = seconds([&] { load(file, model); });
    std::cout << "load: " << loading << " s, peak " << memory("VmHWM:") << " MiB, then " << memory("VmRSS:")
              << " MiB\n";
}

void measure_csv(const std::filesystem::path& file, int rows) {
    std::ofstream out(file);
    out << "a,b,c,d,label\n";
    const std::vector<double> values = randn({rows, 4}).to_vector<double>();
    for (int row = 0; row < rows; ++row) {
        for (int column = 0; column < 4; ++column) {
            out << values[4 * row + column] << ',';
        }
        out << "class " << row % 10 << '\n';
    }
    out.close();
    const auto read = [&] {
        const Table table = read_csv(file);
        table.numbers({0, 1, 2, 3});
        table.labels("label");
    };
    const double best = std::min({seconds(read), seconds(read), seconds(read)});
    std::cout << "CSV of " << rows << " rows, " << file_size(file) / 1000 << " kB: " << best << " s\n";
}

}  // namespace

int main() {
    const auto file = std::filesystem::temp_directory_path() / ("fluxnn-benchmark-" + std::to_string(getpid()));
    measure_checkpoint(file);
    for (const int rows : {10'000, 100'000, 1'000'000}) {
        measure_csv(file, rows);
    }
    std::filesystem::remove(file);
}
