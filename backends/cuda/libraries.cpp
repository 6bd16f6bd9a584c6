#include "cuda/libraries.hpp"

#include <fluxnn/error.hpp>
#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/os/libraries.hpp>
#include <fluxnn/internal/text.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>

namespace fluxnn::detail::cuda {
namespace {

/// driver_types.h says of each of these that the process must be ended.
bool is_sticky(cudaError_t status) {
#if CUDART_VERSION >= 12080
    if (status == cudaErrorContained || status == cudaErrorTensorMemoryLeak) {
        return true;
    }
#endif
    constexpr std::array sticky{cudaErrorIllegalAddress,      cudaErrorLaunchTimeout,      cudaErrorAssert,
                                cudaErrorHardwareStackError,  cudaErrorIllegalInstruction, cudaErrorMisalignedAddress,
                                cudaErrorInvalidAddressSpace, cudaErrorInvalidPc,          cudaErrorLaunchFailure,
                                cudaErrorMpsClientTerminated, cudaErrorExternalDevice};
    return std::ranges::count(sticky, status) > 0;
}

/// Loads a library's part from the folder of the file that has `symbol`, or else from wherever it is. Parts of
/// different versions do not work together.
void load_part(const char* product, const std::string& file, const void* symbol, const std::string& usual_folder) {
    const auto main_file = os::file_of(symbol);
    if (os::load_library(text(main_file ? main_file->parent_path().string() : usual_folder, '/', file)) == nullptr) {
        [[maybe_unused]] const SharedLibrary elsewhere(product, file, usual_folder);
    }
}

}  // namespace

SharedLibrary::SharedLibrary(const char* product, const std::string& file, const std::string& folder)
    : product_(product), handle_(os::load_library(file)) {
    if (handle_ != nullptr) {
        return;
    }
    const std::string reason = os::library_failure();
    handle_ = os::load_library(folder + '/' + file);
    if (handle_ == nullptr) {
        throw DeviceError(product, text("missing (", reason, "). Install it, or add its folder to LD_LIBRARY_PATH."));
    }
}

void* SharedLibrary::symbol(const char* name) const {
    void* address = os::find_symbol(handle_, name);
    if (address == nullptr) {
        throw DeviceError(product_, text("the installed version has no ", name, '.'));
    }
    return address;
}

const Driver& driver() {
    static const Driver functions{{"NVIDIA driver", "libcuda.so.1", FLUXNN_TOOLKIT_FOLDER}};
    return functions;
}

const Nvrtc& nvrtc() {
    static const Nvrtc functions{{"NVRTC", text("libnvrtc.so.", CUDART_VERSION / 1000), FLUXNN_TOOLKIT_FOLDER}};
    return functions;
}

const Cublas& cublas() {
    static const Cublas functions{{"cuBLAS", text("libcublas.so.", CUBLAS_VER_MAJOR), FLUXNN_TOOLKIT_FOLDER}};
    return functions;
}

const CublasLt& cublas_lt() {
    static const CublasLt functions{{"cuBLASLt", text("libcublasLt.so.", CUBLAS_VER_MAJOR), FLUXNN_TOOLKIT_FOLDER}};
    return functions;
}

const CudnnPooling* cudnn_pooling() {
    static const auto functions = []() -> std::optional<CudnnPooling> {
        try {
            return CudnnPooling{cudnn().library};
        } catch (const DeviceError&) {
            return std::nullopt;
        }
    }();
    return functions ? &*functions : nullptr;
}

const Cudnn& cudnn() {
    static const Cudnn functions{{"cuDNN", text("libcudnn.so.", CUDNN_MAJOR), FLUXNN_CUDNN_FOLDER}};
    return functions;
}

void load_cudnn_parts() {
    for (const char* part : {"graph", "ops", "heuristic", "engines_precompiled", "engines_runtime_compiled"}) {
        load_part("a part of cuDNN", text("libcudnn_", part, ".so.", CUDNN_MAJOR),
                  cudnn().library.symbol("cudnnGetVersion"), FLUXNN_CUDNN_FOLDER);
    }
    if (const std::size_t version = cudnn().cudnnGetVersion(); version / 10000 != CUDNN_MAJOR) {
        throw DeviceError("cuDNN", text("its version is ", version, ", and this build needs a ", CUDNN_MAJOR, ".x."));
    }
    for (const char* name : {"cudnnGraphVersionCheck", "cudnnOpsVersionCheck"}) {
        if (reinterpret_cast<cudnnStatus_t (*)()>(cudnn().library.symbol(name))() != CUDNN_STATUS_SUCCESS) {
            throw DeviceError("cuDNN", "its parts are of different versions. Leave only one copy on LD_LIBRARY_PATH.");
        }
    }
}

int nvrtc_version() {
    int major = 0;
    int minor = 0;
    FLUXNN_NVRTC(nvrtcVersion, &major, &minor);
    return 1000 * major + 10 * minor;
}

void load_nvrtc_parts() {
    const int version = nvrtc_version();
    load_part("a part of NVRTC", text("libnvrtc-builtins.so.", version / 1000, '.', version % 1000 / 10),
              nvrtc().library.symbol("nvrtcVersion"), FLUXNN_TOOLKIT_FOLDER);
}

int capability_of(int card) {
    int major = 0;
    int minor = 0;
    FLUXNN_CUDA(cudaDeviceGetAttribute, &major, cudaDevAttrComputeCapabilityMajor, card);
    FLUXNN_CUDA(cudaDeviceGetAttribute, &minor, cudaDevAttrComputeCapabilityMinor, card);
    return 10 * major + minor;
}

void check(cudaError_t status, std::string_view call) {
    if (status != cudaSuccess) {
        cudaGetLastError();  // so that the program's own CUDA code does not meet it again
        if (status == cudaErrorMemoryAllocation) {
            throw OutOfMemory(call, "out of memory (cudaErrorMemoryAllocation)");
        }
        if (is_sticky(status)) {
            throw StickyError(call, text(cudaGetErrorString(status), " (", cudaGetErrorName(status),
                                         "). A kernel has crashed, so this process cannot use the GPU again."));
        }
        const bool other_card = status == cudaErrorNoKernelImageForDevice;
        throw DeviceError(call, text(cudaGetErrorString(status), " (", cudaGetErrorName(status), ')',
                                     other_card ? ". Add this card to CMAKE_CUDA_ARCHITECTURES and rebuild." : ""));
    }
}

void check(nvrtcResult status, std::string_view call) {
    if (status != NVRTC_SUCCESS) {
        throw DeviceError(call, nvrtc().nvrtcGetErrorString(status));
    }
}

void check(cublasStatus_t status, std::string_view call) {
    if (lacks_memory(status)) {
        throw OutOfMemory(call, "out of memory (CUBLAS_STATUS_ALLOC_FAILED)");
    }
    if (status != CUBLAS_STATUS_SUCCESS) {
        throw DeviceError(call, cublas().cublasGetStatusString(status));
    }
}

void check(cudnnStatus_t status, std::string_view call) {
    if (lacks_memory(status)) {
        throw OutOfMemory(call, text("out of memory (", cudnn().cudnnGetErrorString(status), ')'));
    }
    if (status != CUDNN_STATUS_SUCCESS) {
        std::array<char, 1024> detail{};
        cudnn().cudnnGetLastErrorString(detail.data(), detail.size() - 1);
        throw DeviceError(call, text(cudnn().cudnnGetErrorString(status), detail[0] != 0 ? ": " : "", detail.data()));
    }
}

bool supported(cudnnStatus_t status, std::string_view call) {
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) {
        return false;
    }
    check(status, call);
    return true;
}

bool succeeded(cudnnStatus_t status, std::string_view call) {
    if (lacks_memory(status) || status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED ||
        status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH) {
        check(status, call);
    }
    return status == CUDNN_STATUS_SUCCESS;
}

Owned<cudaEvent_t> make_event(unsigned flags) {
    cudaEvent_t event = nullptr;
    FLUXNN_CUDA(cudaEventCreateWithFlags, &event, flags);
    return {event, cudaEventDestroy};
}

}  // namespace fluxnn::detail::cuda
