// NVIDIA's libraries, and their statuses as exceptions. All but the runtime are loaded on first use, so that a program
// starts without them.
#pragma once

#include <fluxnn/error.hpp>

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <nvrtc.h>

#include <memory>
#include <string_view>

namespace fluxnn::detail::cuda {

class SharedLibrary {
public:
    /// Looks where the system does, then in `folder`. A DeviceError that names `product` if it is in neither.
    SharedLibrary(const char* product, const std::string& file, const std::string& folder);

    void* symbol(const char* name) const;

private:
    const char* product_;
    void* handle_;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare
#define FLUXNN_IMPORT(function) \
    decltype(&::function) function = reinterpret_cast<decltype(&::function)>(library.symbol(#function))
// NOLINTEND(bugprone-macro-parentheses)

/// The runtime loads compiled code only from CUDA 12.8 on.
struct Driver {
    SharedLibrary library;
    FLUXNN_IMPORT(cuLibraryLoadData);
    FLUXNN_IMPORT(cuLibraryGetKernel);
    FLUXNN_IMPORT(cuLaunchKernel);
};

struct Nvrtc {
    SharedLibrary library;
    FLUXNN_IMPORT(nvrtcVersion);
    FLUXNN_IMPORT(nvrtcGetErrorString);
    FLUXNN_IMPORT(nvrtcGetNumSupportedArchs);
    FLUXNN_IMPORT(nvrtcGetSupportedArchs);
    FLUXNN_IMPORT(nvrtcCreateProgram);
    FLUXNN_IMPORT(nvrtcDestroyProgram);
    FLUXNN_IMPORT(nvrtcCompileProgram);
    FLUXNN_IMPORT(nvrtcGetProgramLogSize);
    FLUXNN_IMPORT(nvrtcGetProgramLog);
    FLUXNN_IMPORT(nvrtcGetPTXSize);
    FLUXNN_IMPORT(nvrtcGetPTX);
    FLUXNN_IMPORT(nvrtcGetCUBINSize);
    FLUXNN_IMPORT(nvrtcGetCUBIN);
};

struct Cublas {
    SharedLibrary library;
    FLUXNN_IMPORT(cublasCreate_v2);
    FLUXNN_IMPORT(cublasGetStatusString);
    FLUXNN_IMPORT(cublasSetStream_v2);
    FLUXNN_IMPORT(cublasSetWorkspace_v2);
    // The name has an overload in C++, whose compute type is a cudaDataType.
    using Gemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                                const void*, cudaDataType, int, long long, const void*, cudaDataType, int, long long,
                                const void*, void*, cudaDataType, int, long long, int, cublasComputeType_t,
                                cublasGemmAlgo_t);
    Gemm* cublasGemmStridedBatchedEx = reinterpret_cast<Gemm*>(library.symbol("cublasGemmStridedBatchedEx"));
};

struct CublasLt {
    SharedLibrary library;
    FLUXNN_IMPORT(cublasLtGetVersion);
    FLUXNN_IMPORT(cublasLtMatmulDescCreate);
    FLUXNN_IMPORT(cublasLtMatmulDescDestroy);
    FLUXNN_IMPORT(cublasLtMatmulDescSetAttribute);
    FLUXNN_IMPORT(cublasLtMatrixLayoutCreate);
    FLUXNN_IMPORT(cublasLtMatrixLayoutDestroy);
    FLUXNN_IMPORT(cublasLtMatmulPreferenceCreate);
    FLUXNN_IMPORT(cublasLtMatmulPreferenceDestroy);
    FLUXNN_IMPORT(cublasLtMatmulPreferenceSetAttribute);
    FLUXNN_IMPORT(cublasLtMatmulAlgoGetHeuristic);
    FLUXNN_IMPORT(cublasLtMatmul);
};

struct Cudnn {
    SharedLibrary library;
    FLUXNN_IMPORT(cudnnGetVersion);
    FLUXNN_IMPORT(cudnnCreate);
    FLUXNN_IMPORT(cudnnSetStream);
    FLUXNN_IMPORT(cudnnGetErrorString);
    FLUXNN_IMPORT(cudnnGetLastErrorString);
    FLUXNN_IMPORT(cudnnBackendCreateDescriptor);
    FLUXNN_IMPORT(cudnnBackendDestroyDescriptor);
    FLUXNN_IMPORT(cudnnBackendSetAttribute);
    FLUXNN_IMPORT(cudnnBackendGetAttribute);
    FLUXNN_IMPORT(cudnnBackendFinalize);
    FLUXNN_IMPORT(cudnnBackendExecute);
    FLUXNN_IMPORT(cudnnCreateTensorDescriptor);
    FLUXNN_IMPORT(cudnnDestroyTensorDescriptor);
    FLUXNN_IMPORT(cudnnSetTensorNdDescriptor);
};

/// These are deprecated, so a later cuDNN may lack them.
struct CudnnPooling {
    SharedLibrary library;
    FLUXNN_IMPORT(cudnnCreatePoolingDescriptor);
    FLUXNN_IMPORT(cudnnDestroyPoolingDescriptor);
    FLUXNN_IMPORT(cudnnSetPoolingNdDescriptor);
    FLUXNN_IMPORT(cudnnPoolingForward);
    FLUXNN_IMPORT(cudnnPoolingBackward);
};

#undef FLUXNN_IMPORT

const Driver& driver();
const Nvrtc& nvrtc();
const Cublas& cublas();
const CublasLt& cublas_lt();
const Cudnn& cudnn();
/// Null if any of them is missing.
const CudnnPooling* cudnn_pooling();

/// cuDNN's main file only forwards to its parts, and may abort if one is missing. This throws instead, and also if
/// their versions will not do.
void load_cudnn_parts();

/// As 12040 for 12.4.
int nvrtc_version();
/// NVRTC looks for its second file only on the system's path. This finds it beside the first, or throws.
void load_nvrtc_parts();

/// As 90 for 9.0.
int capability_of(int card);

/// A kernel has crashed. CUDA then fails every call until the process ends.
struct StickyError : DeviceError {
    using DeviceError::DeviceError;
};

/// Whether a call failed for want of memory that it takes for itself.
inline bool lacks_memory(cudaError_t status) { return status == cudaErrorMemoryAllocation; }
inline bool lacks_memory(cublasStatus_t status) { return status == CUBLAS_STATUS_ALLOC_FAILED; }
inline bool lacks_memory(cudnnStatus_t status) {
    return status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
           status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
}

/// Each throws a DeviceError with the call and the library's message, unless the status is success.
void check(cudaError_t status, std::string_view call);
void check(nvrtcResult status, std::string_view call);
void check(cublasStatus_t status, std::string_view call);
void check(cudnnStatus_t status, std::string_view call);

/// False if cuDNN says that it does not support the case. Any other failure throws.
bool supported(cudnnStatus_t status, std::string_view call);
/// False if an engine failed its check. A failure that says nothing of the engine, and must not be cached, throws.
bool succeeded(cudnnStatus_t status, std::string_view call);

/// A handle that is destroyed with its owner. A failure then shows in the next checked call.
template <class Handle, class Status = cudaError_t>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Status (*)(Handle)>;

Owned<cudaEvent_t> make_event(unsigned flags = cudaEventDisableTiming);

}  // namespace fluxnn::detail::cuda

/// Calls a function of the CUDA runtime, NVRTC, cuBLAS or cuDNN, and checks its status.
#define FLUXNN_CUDA(function, ...) ::fluxnn::detail::cuda::check(function(__VA_ARGS__), #function)
#define FLUXNN_NVRTC(function, ...) ::fluxnn::detail::cuda::check(nvrtc().function(__VA_ARGS__), #function)
#define FLUXNN_CUBLAS(function, ...) ::fluxnn::detail::cuda::check(cublas().function(__VA_ARGS__), #function)
#define FLUXNN_CUBLAS_LT(function, ...) ::fluxnn::detail::cuda::check(cublas_lt().function(__VA_ARGS__), #function)
#define FLUXNN_CUDNN(function, ...) ::fluxnn::detail::cuda::check(cudnn().function(__VA_ARGS__), #function)
