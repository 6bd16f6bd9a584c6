// The simulated GPU's kernels. It finds the PTX that nvcc has put into the program and that NVRTC makes as it runs, and
// gives that to the emulator.
#include <cuda.h>
#include <nvrtc.h>

#include <cstring>
#include <list>
#include <unordered_map>

#include "simulator/simulator.hpp"

namespace simulator {
namespace {

struct Kernel {
    std::string_view module;
    std::string name;
    std::optional<ptx::Program> program{};  ///< from its first launch on
};

/// nvcc's code registers its kernels before `main` starts.
struct Kernels {
    std::list<std::string> generated;
    std::list<Kernel> all;
    std::unordered_map<const void*, Kernel*> by_host_function;
};

Kernels& kernels() {
    static auto* const instance = new Kernels;
    return *instance;
}

/// A fat binary holds a file's code for each architecture, and here its PTX as plain text.
std::string_view contents_of(const void* wrapped) {
    struct Header {
        std::uint32_t magic;
        std::uint16_t version;
        std::uint16_t own_bytes;
        std::uint64_t bytes;
    };
    struct Wrapper {
        int magic;
        int version;
        const Header* header;
    };
    const Header* header = static_cast<const Wrapper*>(wrapped)->header;
    return {reinterpret_cast<const char*>(header) + header->own_bytes, header->bytes};
}

void note_cost(const ptx::Launch& launch, const ptx::Cost& cost) {
    if (controls().costs) {
        controls().costs->push_back({cost, launch.program->name, std::int64_t{launch.blocks} * launch.threads});
    }
}

cudaError_t launch_kernel(Kernel& kernel, dim3 grid, dim3 block, void** arguments, cudaStream_t stream,
                          std::string_view call) {
    const auto held = lock();
    // The emulator knows one axis, and 256 is the kernels' launch bound.
    if (grid.x == 0 || block.x == 0 || block.x > 256 || grid.y * grid.z * block.y * block.z != 1 || fails(call)) {
        return cudaErrorInvalidConfiguration;
    }
    if (const cudaError_t status = launch_status(stream); status != cudaSuccess) {
        return status;
    }
    ++controls().kernel_launches;
    if (!kernel.program) {
        kernel.program = ptx::decode(kernel.module.substr(kernel.module.find("\n.version ")), kernel.name);
    }
    ptx::Launch launch(*kernel.program, grid.x, block.x, arguments);
    launch.find_memory = [device = current_device()](std::uint64_t address) { return open_memory(address, device); };
    const auto run = [launch]() mutable {
        launch.only_counts = controls().only_counts;
        launch.left_out = launch.program->name.find(controls().weakened_kernel) != std::string::npos
                              ? controls().left_out_barrier
                              : std::nullopt;
        try {
            if (!launch.only_counts || controls().costs) {
                note_cost(launch, ptx::run(launch));
            }
        } catch (const ptx::Fault& fault) {
            controls().kernel_fault = fault.what();
            controls().sticky_error = cudaErrorLaunchFailure;
        }
    };
    submit(stream, run, {}, 0, true);
    return cudaSuccess;
}

CUresult load_library(CUlibrary* library, const void* code, CUjit_option* /*options*/, void** /*values*/,
                      unsigned /*count*/, CUlibraryOption* /*own_options*/, void** /*own_values*/,
                      unsigned /*own_count*/) {
    const auto held = lock();
    if (lacks_memory()) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    ++controls().libraries_loaded;
    *library = reinterpret_cast<CUlibrary>(&kernels().generated.emplace_back(static_cast<const char*>(code)));
    return CUDA_SUCCESS;
}

CUresult get_kernel(CUkernel* kernel, CUlibrary library, const char* name) {
    const auto held = lock();
    *kernel =
        reinterpret_cast<CUkernel>(&kernels().all.emplace_back(Kernel{*reinterpret_cast<std::string*>(library), name}));
    return CUDA_SUCCESS;
}

CUresult launch_loaded(CUfunction kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                       unsigned threads_y, unsigned threads_z, unsigned /*shared*/, CUstream stream, void** arguments,
                       void** /*extra*/) {
    return static_cast<CUresult>(launch_kernel(*reinterpret_cast<Kernel*>(kernel), {blocks, blocks_y, blocks_z},
                                               {threads, threads_y, threads_z}, arguments, stream, "cuLaunchKernel"));
}

}  // namespace

void add_driver(Symbols& symbols) {
    SIMULATE(cuLibraryLoadData, load_library);
    SIMULATE(cuLibraryGetKernel, get_kernel);
    SIMULATE(cuLaunchKernel, launch_loaded);
    // The real NVRTC compiles. One that knows only an older card than ours gives PTX, and not machine code.
    SIMULATE(nvrtcGetNumSupportedArchs, [](int* count) {
        *count = 1;
        return NVRTC_SUCCESS;
    });
    SIMULATE(nvrtcGetSupportedArchs, [](int* all) {
        *all = 89;
        return NVRTC_SUCCESS;
    });
}

}  // namespace simulator

using namespace simulator;

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t /*sharedMem*/,
                             cudaStream_t stream) {
    return launch_kernel(*kernels().by_host_function.at(func), gridDim, blockDim, args, stream, "cudaLaunchKernel");
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* func, void** args) {
    return cudaLaunchKernel(func, config->gridDim, config->blockDim, args, config->dynamicSmemBytes, config->stream);
}

// What nvcc's own code calls. Nothing launches with <<< >>>, so the last three only have to link.
extern "C" {

void** __cudaRegisterFatBinary(void* wrapped) { return static_cast<void**>(wrapped); }
void __cudaRegisterFatBinaryEnd(void** /*module*/) {}
void __cudaUnregisterFatBinary(void** /*module*/) {}
void __cudaRegisterVar() {}

void __cudaRegisterFunction(void** module, const char* host_function, char* /*device_function*/, const char* name) {
    kernels().by_host_function[host_function] =
        &kernels().all.emplace_back(Kernel{contents_of(static_cast<void*>(module)), name});
}

cudaError_t __cudaPopCallConfiguration() { return cudaErrorNotSupported; }
cudaError_t __cudaGetKernel() { return cudaErrorNotSupported; }
cudaError_t __cudaLaunchKernel() { return cudaErrorNotSupported; }
}
