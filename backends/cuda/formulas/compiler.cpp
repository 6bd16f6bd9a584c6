#include "cuda/formulas/compiler.hpp"

#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/internal/transformed.hpp>

#include <unordered_map>

#include "cuda/formulas/disk_cache.hpp"
#include "cuda/launch.hpp"
#include "cuda/stream.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// Machine code if NVRTC knows the card. Otherwise PTX for the newest that it does, which the driver translates.
std::string architecture_for(Device device) {
    int count = 0;
    FLUXNN_NVRTC(nvrtcGetNumSupportedArchs, &count);
    std::vector<int> known(count);
    FLUXNN_NVRTC(nvrtcGetSupportedArchs, known.data());
    const int capability = capability_of(device.index());
    const auto newer = std::ranges::upper_bound(known, capability);
    if (newer == known.begin()) {
        throw DeviceError("NVRTC", text("this version is too new for ", device, ", of compute capability ",
                                        capability / 10, '.', capability % 10, '.'));
    }
    return text(newer[-1] == capability ? "sm_" : "compute_", newer[-1]);
}

std::string run_nvrtc(const std::string& source, std::span<const char* const> options, bool gives_ptx) {
    const std::vector<const char*> names = transformed(embedded_headers(), &EmbeddedHeader::name);
    const std::vector<const char*> texts = transformed(embedded_headers(), &EmbeddedHeader::text);
    nvrtcProgram program = nullptr;
    FLUXNN_NVRTC(nvrtcCreateProgram, &program, source.c_str(), "formulas.cu", static_cast<int>(names.size()),
                 texts.data(), names.data());
    const Owned<nvrtcProgram*, nvrtcResult> owner(&program, nvrtc().nvrtcDestroyProgram);
    const auto output = [&](auto get_size, auto get) {
        std::size_t size = 0;
        check(get_size(program, &size), "NVRTC's output");
        std::string bytes(size, '\0');
        check(get(program, bytes.data()), "NVRTC's output");
        return bytes;
    };
    const nvrtcResult status = nvrtc().nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
    if (status != NVRTC_SUCCESS) {
        const std::string log = output(nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog);
        throw DeviceError("NVRTC", text(nvrtc().nvrtcGetErrorString(status), ": ", log.substr(0, log.find('\0'))));
    }
    return gives_ptx ? output(nvrtc().nvrtcGetPTXSize, nvrtc().nvrtcGetPTX)
                     : output(nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN);
}

/// The driver's statuses have the numbers of the runtime's.
cudaError_t as_runtime_status(CUresult status) { return static_cast<cudaError_t>(status); }

/// The kernels of one card, by their source. They stay loaded, since graphs may refer to them.
class Kernels {
public:
    CUkernel of(Device device, const std::string& source) {
        std::unique_lock lock(mutex_);
        if (const auto found = kernels_.find(source); found != kernels_.end()) {
            return found->second;
        }
        lock.unlock();  // other threads' kernels need not wait for the compiler
        const std::string code = compiled(source, architecture_for(device));
        Stream& stream = Stream::of(device);
        CUlibrary library = nullptr;
        const auto load = [&] {
            return as_runtime_status(driver().cuLibraryLoadData(&library, code.data(), {}, {}, 0, {}, {}, 0));
        };
        check(stream.with_room(load), "cuLibraryLoadData");
        CUkernel kernel = nullptr;
        check(as_runtime_status(driver().cuLibraryGetKernel(&kernel, library, KernelSource::entry)),
              "cuLibraryGetKernel");
        lock.lock();
        return kernels_.try_emplace(source, kernel).first->second;
    }

private:
    std::mutex mutex_;
    std::unordered_map<std::string, CUkernel> kernels_;
};

}  // namespace

std::string compiled(const std::string& source, const std::string& architecture) {
    static const std::size_t headers = [] {
        std::string all;
        std::ranges::for_each(embedded_headers(), [&](const EmbeddedHeader& header) { all += header.text; });
        return std::hash<std::string>()(all);
    }();
    const std::string target = "--gpu-architecture=" + architecture;
    // Without fused multiply-adds, a formula rounds as its ops do one by one, and as the CPU's general path does.
    std::vector<const char*> options{target.c_str(), "--std=c++20", "--fmad=false",
                                     "--device-as-default-execution-space"};
    if (nvrtc_version() >= 12040) {
        options.push_back("--minimal");  // leaves out textures and the like, and so starts sooner
    }
    std::string key = text("NVRTC ", nvrtc_version(), ", headers ", headers);
    std::ranges::for_each(options, [&](const char* option) { key += text(' ', option); });
    return through_disk_cache(key + '\n' + source,
                              [&] { return run_nvrtc(source, options, architecture.starts_with("compute_")); });
}

void launch_generated(Device device, KernelSource& source) {
    static auto* const cards = new std::vector<Kernels>(gpu_count());  // never destroyed: a destructor may use the GPU
    auto* kernel = reinterpret_cast<CUfunction>((*cards)[device.index()].of(device, source.text));
    void* argument = source.argument.data();
    Stream& stream = Stream::of(device);
    const auto launch = [&] {
        return as_runtime_status(driver().cuLaunchKernel(kernel, grid_of(source.blocks), 1, 1, threads_per_block, 1, 1,
                                                         0, stream.handle(), &argument, nullptr));
    };
    check(stream.with_room(launch), "cuLaunchKernel");
}

}  // namespace fluxnn::detail::cuda
