// What each back end's folder provides to the rest of the framework.
#pragma once

#include <fluxnn/internal/backend.hpp>

#include <string>

namespace fluxnn::detail {

Backend& general_cpu_backend();
Backend& tuned_cpu_backend();

struct GpuSurvey {
    int count = 0;
    std::string obstacle;  ///< why there are none
};

/// Looks for GPUs and their libraries, once.
const GpuSurvey& survey_gpus();
Backend& cuda_backend(int index);

}  // namespace fluxnn::detail
