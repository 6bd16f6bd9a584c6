#include "backends.hpp"

namespace fluxnn::detail {

const GpuSurvey& survey_gpus() {
    static const GpuSurvey none{0, "this build of fluxnn has no CUDA back end"};
    return none;
}

Backend& cuda_backend(int /*index*/) { throw DeviceError("Device::cuda", survey_gpus().obstacle); }

}  // namespace fluxnn::detail
