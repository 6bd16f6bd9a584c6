#include "cuda/memory.hpp"

#include <atomic>

#include "cuda/libraries.hpp"

namespace fluxnn::detail::cuda {
namespace {

struct Frees {
    std::mutex mutex;
    int postponers = 0;
    std::vector<std::pair<Device, void*>> due;
    std::atomic<bool> uses_first_device = false;

    /// Runs in destructors, perhaps after CUDA has shut down. A lasting failure shows in the next checked call.
    void carry_out() noexcept {
        if (postponers > 0 || due.empty()) {
            return;
        }
        int current = 0;
        cudaGetDevice(&current);
        for (const auto& [device, pointer] : due) {
            cudaSetDevice(device.index());
            cudaDeviceSynchronize();  // kernels may still be using it
            cudaFree(pointer);
        }
        // 0 is also what a thread that has chosen no device gets, and choosing it would make a context there.
        if (current != 0 || uses_first_device) {
            cudaSetDevice(current);
        }
        due.clear();
    }
};

/// Never destroyed, since static objects may free memory at exit.
Frees& frees() {
    static auto* const instance = new Frees;
    return *instance;
}

void* allocate_on_device(Device device, std::size_t bytes) {
    make_current(device);
    if (device.index() == 0) {
        frees().uses_first_device = true;
    }
    // A capturing thread may allocate only in relaxed mode. That is safe here, because the graph keeps the memory.
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    FLUXNN_CUDA(cudaThreadExchangeStreamCaptureMode, &mode);
    void* pointer = nullptr;
    const cudaError_t status = cudaMalloc(&pointer, bytes);
    FLUXNN_CUDA(cudaThreadExchangeStreamCaptureMode, &mode);
    if (status == cudaErrorMemoryAllocation) {
        cudaGetLastError();
        return nullptr;
    }
    check(status, "cudaMalloc");
    return pointer;
}

void free_on_device(Device device, void* pointer) {
    const std::lock_guard lock(frees().mutex);
    frees().due.emplace_back(device, pointer);
    frees().carry_out();
}

}  // namespace

void make_current(Device device) {
    int current = 0;
    FLUXNN_CUDA(cudaGetDevice, &current);
    if (current != device.index()) {
        FLUXNN_CUDA(cudaSetDevice, device.index());
    }
}

std::shared_ptr<CachingAllocator> make_allocator(Device device, bool trim) {
    return std::make_shared<CachingAllocator>(device, CachingAllocator::System{allocate_on_device, free_on_device},
                                              trim);
}

PostponeFrees::PostponeFrees() {
    const std::lock_guard lock(frees().mutex);
    ++frees().postponers;
}

PostponeFrees::~PostponeFrees() {
    const std::lock_guard lock(frees().mutex);
    --frees().postponers;
    frees().carry_out();
}

}  // namespace fluxnn::detail::cuda
