// What one replayed step of each benchmark workload costs on the simulated GPU, and what some single ops do.
//
//   fluxnn_gpu_launches [--check] [--plan] [--kernels] [WORKLOAD...]
#include <iomanip>
#include <iostream>
#include <sstream>

#include "named_steps.hpp"
#include "simulator/simulator.hpp"

using namespace fluxnn;
using simulator::controls;
using simulator::KernelCost;

namespace {

std::ostringstream faults;

/// Each workload's most launches.
const std::map<std::string, int> bounds{{"tiny", 16},      {"mlp", 16},       {"lenet", 32},      {"convnet", 28},
                                        {"resnet20", 178}, {"separable", 77}, {"tcn", 52},        {"gpt", 178},
                                        {"lstm", 428},     {"amp", 16},       {"unet", 84},       {"vae", 27},
                                        {"tabular", 26},   {"pinn", 62},      {"recommender", 16}};

struct Work {
    int launches;  ///< kernels, copies and libraries' calls
    std::vector<KernelCost> kernels;

    double total(double KernelCost::*count) const {
        double sum = 0;
        std::ranges::for_each(kernels, [&](const KernelCost& kernel) { sum += kernel.*count; });
        return sum;
    }
};

/// Of the third run: the first has the trials, and the second the capture.
Work work_of(const std::function<void()>& run) {
    run();
    run();
    cudaDeviceSynchronize();  // `synchronize` would add a copy of its own
    const int before = controls().operations;
    controls().costs.emplace();
    run();
    cudaDeviceSynchronize();
    return {controls().operations - before, *std::exchange(controls().costs, std::nullopt)};
}

void check_kernel(const std::string& workload, const KernelCost& kernel) {
    constexpr std::int64_t few_threads = 4096;
    constexpr double longest_of_few = 6000;
    const auto is = [&](const char* name) { return kernel.name.find(name) != std::string::npos; };
    // A recurrence's steps cannot but follow each other.
    if (kernel.threads < few_threads && kernel.longest_warp > longest_of_few && !is("AllStages")) {
        faults << workload << ": a kernel of " << kernel.threads << " threads leaves one of them "
               << kernel.longest_warp << " instructions: " << kernel.name << '\n';
    }
    // An optimiser derives its settings in float64, and normal draws are the CPU's to the last digit. One warp may also
    // work out a resampling's positions.
    constexpr double of_one_warp = 32 * 64;
    if (kernel.float64_instructions > of_one_warp && !is("UpdateChunks") && !is("draw_as")) {
        faults << workload << ": a kernel does float64 arithmetic: " << kernel.name << '\n';
    }
}

void count_step(const std::string& name, bool prints_plan, bool prints_kernels) {
    const bench::Step step = bench::named_step(name, {Device::cuda()});
    const Work work = work_of(step.run);
    synchronize(Device::cuda());
    std::cout << std::left << std::setw(14) << name << std::right << std::setw(8) << work.launches << std::setw(14)
              << work.total(&KernelCost::instructions) / 1e6 << std::setw(12)
              << work.total(&KernelCost::float64_instructions) / 1e6 << '\n'
              << std::flush;
    if (prints_plan) {
        step.print(std::cout);
    }
    for (const KernelCost& kernel : prints_kernels ? work.kernels : std::vector<KernelCost>()) {
        std::cout << std::setw(12) << kernel.threads << " threads," << std::setw(10)
                  << kernel.instructions / static_cast<double>(kernel.threads) << " each: " << kernel.name << '\n';
    }
    if (!bounds.contains(name)) {
        return;
    }
    std::ranges::for_each(work.kernels, [&](const KernelCost& kernel) { check_kernel(name, kernel); });
    if (work.launches > bounds.at(name)) {
        faults << name << ": " << work.launches << " launches, and the bound is " << bounds.at(name) << '\n';
    }
    if (!bench::is_replayed(step) || !gpu_fallbacks().empty()) {
        faults << name << ": the step was not replayed, or fell back from cuDNN\n";
    }
}

void count_ops() {
    const TensorOptions on_gpu{.device = Device::cuda()};
    const Tensor x = channels_last(zeros({32, 64, 32, 32}, on_gpu));
    const Tensor few_channels = channels_last(zeros({128, 6, 24, 24}, on_gpu));
    const BatchNorm norm = to(BatchNorm(64, relu), Device::cuda());
    const auto count = [](const char* name, double per, double bound, const std::function<Tensor()>& op) {
        const double each = work_of(op).total(&KernelCost::instructions) / static_cast<double>(op().size()) * per;
        std::cout << std::left << std::setw(50) << name << std::right << std::setw(6) << each << '\n';
        if (each > bound) {
            faults << name << ": " << each << " instructions, and the bound is " << bound << '\n';
        }
    };
    std::cout << '\n';
    const Tensor y = x + 1;
    count("add, for four values", 4, 40, [&] { return x + y; });
    count("BatchNorm with relu, for four values", 4, 80, [&] { return norm(x); });
    count("gelu, for four values", 4, 200, [&] { return gelu(x); });
    count("max pooling of 2x2, for an output", 1, 80, [&] { return maxpool(x, {2, 2}); });
    count("max pooling of 3x3, for an output", 1, 80, [&] { return maxpool(x, {3, 3}, {.stride = 2, .pad = 1}); });
    count("max pooling of 2x2 on 6 channels, for an output", 1, 80, [&] { return maxpool(few_channels, {2, 2}); });
}

}  // namespace

int main(int argc, char** argv) {
    std::vector<std::string> names(argv + 1, argv + argc);
    const bool checks = std::erase(names, "--check") > 0;
    const bool prints_plans = std::erase(names, "--plan") > 0;
    const bool prints_kernels = std::erase(names, "--kernels") > 0;
    controls().only_counts = true;
    controls().free_bytes = std::size_t{80} << 30;
    std::cout << std::fixed << std::setprecision(1) << "Workload      Launches  Instructions  In float64  (millions)\n";
    try {
        allow_tf32(true);
        for (const std::string& name : names.empty() ? bench::usual_workloads() : names) {
            count_step(name, prints_plans, prints_kernels);
        }
        if (names.empty()) {
            count_ops();
        }
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
    std::cerr << faults.str();
    return checks && !faults.str().empty() ? 1 : 0;
}
