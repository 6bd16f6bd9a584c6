// Times one training step of each workload, and prints a JSON object for each.
#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "steps.hpp"
#include "timing.hpp"
#include "workloads.hpp"

using namespace fluxnn;

namespace {

struct Flags {
    std::vector<std::string> workloads{"tiny", "mlp", "lenet", "convnet", "resnet20", "separable", "tcn"};
    std::string device = "cpu";
    int threads = 2;
    double seconds = 2;
    bool profile = false;
    bool plan = false;
    bool plain = false;
    bool bf16 = false;
    std::int64_t batches = 1;
};

long peak_kib() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

bench::Step make_step(const std::string& name, const bench::Manner& manner) {
    bench::Makers makers = bench::everyday_workloads();
    makers.merge(bench::further_workloads());
    makers.merge(bench::newer_workloads());
    if (makers.contains(name)) {
        return makers.at(name)(manner);
    }
    const auto [model, input] = bench::make_workload(name);
    return step_of(manner, model, bench::classify, randn(input), randint(0, 10, {input[0]}));
}

void time_workload(const std::string& name, const Flags& flags, Device device) {
    const bench::Step step = make_step(name, {device, flags.plain, flags.batches});
    long steps = 0;
    const auto work = [&] {
        step.run();
        ++steps;
    };
    for (int i = 0; i < 8; ++i) {
        work();
    }
    const std::size_t warm = memory_stats(device).system_allocations;
    const long warm_kib = peak_kib();
    const double ms = bench::median_ms(work, flags.seconds, device);
    const MemoryStats memory = memory_stats(device);
    const long growth_kib = peak_kib() - warm_kib;

    const Profiler profiler;
    const int profiled = flags.profile ? 10 : 1;
    for (int i = 0; i < profiled; ++i) {
        step.run();
    }
    double flops = 0;
    for (const Profiler::Row& row : profiler.rows()) {
        flops += row.flops / profiled;
    }
    std::cout << R"({"workload": ")" << name << R"(", "best_ms": )" << ms << R"(, "flops": )" << flops
              << R"(, "steps": )" << steps << R"(, "allocations_after_warm_up": )" << memory.system_allocations - warm
              << R"(, "kib_after_warm_up": )" << growth_kib << "}\n";
    if (flags.profile) {
        std::cout << profiler;
    }
    if (flags.plan) {
        step.print(std::cout);
    }
}

}  // namespace

int main(int argc, char** argv) {
    Flags flags;
    CLI::App app("Times one fluxnn training step: forward, loss, backward and Adam");
    app.add_option("workloads", flags.workloads,
                   "Names, perhaps with settings: convnet:width=20,size=27,kernel=2,batch=7");
    app.add_option("--device", flags.device)->check(CLI::IsMember({"cpu", "cuda"}));
    app.add_option("--threads", flags.threads)->check(CLI::PositiveNumber);
    app.add_option("--seconds", flags.seconds, "How long to time each");
    app.add_flag("--profile", flags.profile, "Also print where ten steps spend their time");
    app.add_flag("--plan", flags.plan, "Also print the step's plan");
    app.add_flag("--bf16", flags.bf16, "Let products and convolutions use bfloat16");
    app.add_flag("--plain", flags.plain, "Time withgradient and update, in place of a TrainStep");
    app.add_option("--batches", flags.batches, "How many times the usual batch")->check(CLI::PositiveNumber);
    CLI11_PARSE(app, argc, argv);
    try {
        allow_tf32(true);  // as the peers do
        allow_bf16(flags.bf16);
        const ThreadLimit threads(flags.threads);
        const Device device = flags.device == "cuda" ? Device::cuda() : Device::cpu();
        for (const std::string& name : flags.workloads) {
            time_workload(name, flags, device);
        }
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
