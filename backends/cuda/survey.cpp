// Whether a GPU can be used, and if not, why.
#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/text.hpp>

#include "cuda/libraries.hpp"
#include "cuda/tuned_kernels.hpp"

namespace fluxnn::detail {
namespace {

std::string version_text(int version) { return text(version / 1000, '.', version % 1000 / 10); }

/// Asking CUDA makes a context on the card, in every process of a job, so it is asked only if no compiled code fits.
void require_code_for_first_card() {
    const int capability = cuda::capability_of(0);
    const std::vector<int> compiled = cuda::compiled_architectures();
    const auto fits = [&](int architecture) {
        return architecture / 10 == capability / 10 && architecture <= capability;
    };
    cudaFuncAttributes attributes{};
    if (std::ranges::any_of(compiled, fits) ||
        (capability > std::ranges::min(compiled) &&
         cudaFuncGetAttributes(&attributes, cuda::sample_kernel()) == cudaSuccess)) {
        return;
    }
    cudaGetLastError();
    throw DeviceError("GPU 0",
                      text("this build has no code for its compute capability, ", capability / 10, '.', capability % 10,
                           ". Add ", capability,
                           " to CMAKE_CUDA_ARCHITECTURES (below 75 that takes CUDA 12), or choose another card "
                           "with CUDA_VISIBLE_DEVICES."));
}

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
    require_code_for_first_card();
    return count;
}

void load_cublas() {
    cuda::cublas();
    cuda::cublas_lt();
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

}  // namespace

int gpu_count() {
    // A machine without a card is spared loading the libraries, which are large.
    static const int count = failure_of(count_cards).empty() && gpu_obstacle().empty() ? count_cards() : 0;
    return count;
}

/// Of the driver and the three libraries, so that all that is missing can be installed in one go.
std::string gpu_obstacle() {
    std::string all;
    for (const std::string& failure : {failure_of(count_cards), failure_of(cuda::load_nvrtc_parts),
                                       failure_of(load_cublas), failure_of(cuda::load_cudnn_parts)}) {
        all += text(all.empty() || failure.empty() ? "" : " ", failure);
    }
    return all;
}

std::string describe_gpu(int index) {
    cudaDeviceProp card{};
    int driver = 0;
    FLUXNN_CUDA(cudaGetDeviceProperties, &card, index);
    FLUXNN_CUDA(cudaDriverGetVersion, &driver);
    const auto dotted = [](std::size_t version) {
        return text(version / 10000, '.', version / 100 % 100, '.', version % 100);
    };
    return text(card.name, ", compute capability ", card.major, '.', card.minor, ", ", card.totalGlobalMem >> 20,
                " MiB; driver for CUDA ", version_text(driver), ", runtime ", version_text(CUDART_VERSION), ", NVRTC ",
                version_text(cuda::nvrtc_version()), ", cuBLAS ", dotted(cuda::cublas_lt().cublasLtGetVersion()),
                ", cuDNN ", dotted(cuda::cudnn().cudnnGetVersion()));
}

}  // namespace fluxnn::detail
