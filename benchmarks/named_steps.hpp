// The classifiers and the everyday workloads, by name.
#pragma once

#include <sstream>

#include "steps.hpp"
#include "workloads.hpp"

namespace bench {

inline std::vector<std::string> usual_workloads() {
    return {"tiny", "mlp", "lenet", "convnet", "resnet20", "separable", "tcn",        "gpt",
            "lstm", "amp", "unet",  "vae",     "tabular",  "pinn",      "recommender"};
}

inline Step named_step(const std::string& name, const Manner& manner) {
    if (const Makers makers = everyday_workloads(); makers.contains(name)) {
        return makers.at(name)(manner);
    }
    const auto [model, input] = make_workload(name);
    return step_of(manner, model, classify, fluxnn::randn(input), fluxnn::randint(0, 10, {input[0]}));
}

/// Whether the step's latest run was one launch of a CUDA graph.
inline bool is_replayed(const Step& step) {
    std::ostringstream out;
    step.print(out);
    const std::string plan = out.str();
    const auto says = [&](const char* words) { return plan.find(words) != std::string::npos; };
    return says("as a CUDA graph") && !says("graph 0 times") && !says("once the host has seen");
}

}  // namespace bench
