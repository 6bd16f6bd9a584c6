// The simulated GPU's memory: one range of addresses, closed to the host except while the device works.
#include <sys/mman.h>

#include <cstring>
#include <vector>

#include "simulator/simulator.hpp"

namespace simulator {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t address_space = std::size_t{1} << 38;

struct Memory {
    char* start =
        static_cast<char*>(mmap(nullptr, address_space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    std::size_t used = 0;  ///< addresses are never used twice
    int accesses = 0;
    std::map<const char*, std::size_t> device;
    std::map<const char*, std::size_t> pinned;
};

Memory& memory() {
    static auto* const instance = new Memory;
    return *instance;
}

bool lies_in(const std::map<const char*, std::size_t>& allocations, const void* pointer, std::size_t bytes) {
    const auto* first = static_cast<const char*>(pointer);
    const auto after = allocations.upper_bound(first);
    return after != allocations.begin() && first + bytes <= std::prev(after)->first + std::prev(after)->second;
}

std::size_t in_pages(std::size_t bytes) { return (bytes + page - 1) / page * page; }

}  // namespace

DeviceAccess::DeviceAccess() {
    if (memory().accesses++ == 0) {
        mprotect(memory().start, memory().used, PROT_READ | PROT_WRITE);
    }
}

DeviceAccess::~DeviceAccess() {
    if (--memory().accesses == 0) {
        mprotect(memory().start, memory().used, PROT_NONE);
    }
}

bool is_device_memory(const void* pointer, std::size_t bytes) { return lies_in(memory().device, pointer, bytes); }

}  // namespace simulator

using namespace simulator;

cudaError_t cudaMalloc(void** devPtr, size_t size) {
    const auto held = lock();
    if (!may_make_unsafe_call()) {
        return cudaErrorStreamCaptureUnsupported;
    }
    if (size > controls().free_bytes) {
        return cudaErrorMemoryAllocation;
    }
    char* pointer = memory().start + memory().used;
    memory().used += in_pages(size);
    memory().device[pointer] = size;
    controls().free_bytes -= size;
    // Poisoning stops after 8 MiB, to spare the time for workspaces that nothing reads.
    const std::size_t poisoned = std::min(in_pages(size), std::size_t{8} << 20);
    mprotect(pointer, poisoned, PROT_READ | PROT_WRITE);
    std::memset(pointer, 0xFF, poisoned);
    mprotect(pointer, poisoned, PROT_NONE);
    *devPtr = pointer;
    return cudaSuccess;
}

cudaError_t cudaFree(void* devPtr) {
    const auto held = lock();
    if (!may_make_unsafe_call()) {
        return cudaErrorStreamCaptureUnsupported;
    }
    const std::size_t size = memory().device.at(static_cast<char*>(devPtr));
    memory().device.erase(static_cast<char*>(devPtr));
    controls().free_bytes += size;
    madvise(devPtr, in_pages(size), MADV_DONTNEED);
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
    const auto held = lock();
    if (!may_make_unsafe_call()) {
        return cudaErrorStreamCaptureUnsupported;
    }
    *pHost = new char[size];
    memory().pinned[static_cast<char*>(*pHost)] = size;
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void* ptr) {
    const auto held = lock();
    memory().pinned.erase(static_cast<char*>(ptr));
    delete[] static_cast<char*>(ptr);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
    const auto held = lock();
    // An upload from pageable memory would work, but could wait.
    const bool valid = kind == cudaMemcpyHostToDevice
                           ? is_device_memory(dst, count) && lies_in(memory().pinned, src, count)
                           : kind == cudaMemcpyDeviceToHost && is_device_memory(src, count);
    if (!valid || fails("cudaMemcpyAsync")) {
        return cudaErrorInvalidValue;
    }
    submit(stream, [=] { std::memcpy(dst, src, count); });
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
    const auto held = lock();
    if (!is_device_memory(devPtr, count)) {
        return cudaErrorInvalidValue;
    }
    submit(stream, [=] { std::memset(devPtr, value, count); });
    return cudaSuccess;
}
