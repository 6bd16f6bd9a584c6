// Whether a GPU can be used, and if not, why.
#include <fluxnn/internal/text.hpp>

#include "backends.hpp"
#include "cuda/libraries.hpp"

namespace fluxnn::detail {
namespace {

std::string version_text(int version) { return text(version / 1000, '.', version % 1000 / 10); }

int count_cards() {
    int driver = 0;
    FLUXNN_CUDA(cudaDriverGetVersion, &driver);
    if (driver == 0) {
        throw DeviceError("NVIDIA driver", "missing (libcuda.so.1 cannot be loaded).");
    }
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver) {
        throw DeviceError("NVIDIA driver", text("too old. It runs CUDA ", version_text(driver),
                                                ", and this build uses ", version_text(CUDART_VERSION), '.'));
    }
    if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
        throw DeviceError("NVIDIA driver", "it sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.");
    }
    cuda::check(status, "cudaGetDeviceCount");
    return count;
}

/// The message of the DeviceError that `step` throws, or nothing.
template <class Step>
std::string failure_of(const Step& step) {
    try {
        step();
        return "";
    } catch (const DeviceError& error) {
        return error.what();
    }
}

/// Of the driver and the two libraries, so that all that is missing can be installed in one go.
std::string failures() {
    std::string all;
    for (const std::string& failure :
         {failure_of(count_cards), failure_of(cuda::cublas), failure_of(cuda::load_cudnn_parts)}) {
        all += text(all.empty() || failure.empty() ? "" : " ", failure);
    }
    return all;
}

}  // namespace

int gpu_count() {
    // A machine without a card is spared loading the libraries, which are large.
    static const int count = failure_of(count_cards).empty() && failures().empty() ? count_cards() : 0;
    return count;
}

std::string gpu_obstacle() { return failures(); }

}  // namespace fluxnn::detail
