// Prints "name count" for each benchmark workload: the kernels, copies and libraries' calls in one replayed step.
//
//   fluxnn_gpu_launches [--check] [--plan] [WORKLOAD...]
#include <iostream>
#include <sstream>

#include "named_steps.hpp"
#include "simulator/simulator.hpp"

using namespace fluxnn;
using simulator::controls;

namespace {

constexpr std::int64_t most_serial_elements = 64;

std::optional<int> bound_of(const std::string& name) {
    const std::map<std::string, int> bounds{{"tiny", 22},      {"mlp", 22},       {"lenet", 38}, {"convnet", 32},
                                            {"resnet20", 200}, {"separable", 95}, {"tcn", 55},   {"gpt", 220},
                                            {"lstm", 480},     {"unet", 130}};
    return bounds.contains(name) ? std::optional(bounds.at(name)) : std::nullopt;
}

/// Gives what is wrong with the step, if it has a bound.
std::string count_launches(const std::string& name, bool prints_plan) {
    const Device device = Device::cuda();
    const bench::Step step = bench::named_step(name, {device});
    const auto operations_in_a_step = [&] {
        const int before = controls().operations;
        step.run();
        cudaDeviceSynchronize();  // `synchronize` would add a copy of its own
        return controls().operations - before;
    };
    operations_in_a_step();  // with the trials
    controls().serial_elements = 0;
    operations_in_a_step();  // with the capture
    const int count = operations_in_a_step();
    synchronize(device);
    std::cout << name << ' ' << count << '\n' << std::flush;
    if (prints_plan) {
        step.print(std::cout);
    }
    std::ostringstream faults;
    if (const std::optional<int> bound = bound_of(name)) {
        if (count > *bound) {
            faults << name << ": " << count << " launches, and the bound is " << *bound << '\n';
        }
        if (controls().serial_elements > most_serial_elements) {
            faults << name << ": a kernel of fewer than " << simulator::many_threads << " threads leaves one of them "
                   << controls().serial_elements << " elements\n";
        }
        if (!bench::is_replayed(step) || !gpu_fallbacks().empty()) {
            faults << name << ": the step was not replayed, or fell back from cuDNN\n";
        }
    }
    return faults.str();
}

}  // namespace

int main(int argc, char** argv) {
    std::vector<std::string> names(argv + 1, argv + argc);
    const bool checks = std::erase(names, "--check") > 0;
    const bool prints_plans = std::erase(names, "--plan") > 0;
    controls().only_counts = true;
    controls().free_bytes = std::size_t{80} << 30;
    std::string faults;
    try {
        allow_tf32(true);
        for (const std::string& name : names.empty() ? bench::usual_workloads() : names) {
            faults += count_launches(name, prints_plans);
        }
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
    std::cerr << faults;
    return checks && !faults.empty() ? 1 : 0;
}
