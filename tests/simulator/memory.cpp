// The simulated GPU's memory: one range of addresses, which are never used twice. An allocation is open only while the
// device works on it.
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <utility>

#include "simulator/simulator.hpp"

namespace simulator {
namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t address_space = std::size_t{1} << 38;

struct Allocation {
    std::size_t bytes;
    int device = 0;
    bool is_open = false;
    ptx::History history{};
};
using Allocations = std::map<const char*, Allocation>;

struct Memory {
    char* start =
        static_cast<char*>(mmap(nullptr, address_space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    std::size_t used = page;
    int accesses = 0;
    Allocations device;
    Allocations pinned;
    std::vector<Allocation*> opened;
};

Memory& memory() {
    static auto* const instance = new Memory;
    return *instance;
}

/// The one that holds these bytes, or null.
Allocations::value_type* holder(Allocations& allocations, const void* pointer, std::size_t bytes) {
    const auto* first = static_cast<const char*>(pointer);
    const auto after = allocations.upper_bound(first);
    auto* found = after != allocations.begin() ? &*std::prev(after) : nullptr;
    return found != nullptr && first + bytes <= found->first + found->second.bytes ? found : nullptr;
}

std::size_t rounded(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// The pages that hold these bytes.
std::span<char> pages_of(const void* pointer, std::size_t bytes) {
    const std::size_t first = static_cast<const char*>(pointer) - memory().start;
    return {memory().start + first / page * page, rounded(first % page + bytes, page)};
}

void protect(std::span<char> pages, int access) { mprotect(pages.data(), pages.size(), access); }

}  // namespace

DeviceAccess::DeviceAccess() { ++memory().accesses; }

DeviceAccess::~DeviceAccess() {
    if (--memory().accesses == 0) {
        protect({memory().start, memory().used}, PROT_NONE);
        for (Allocation* allocation : std::exchange(memory().opened, {})) {
            allocation->is_open = false;
        }
    }
}

ptx::Region open_memory(std::uint64_t address, int device) {
    auto* found = holder(memory().device, std::bit_cast<const void*>(address), 1);
    if (found == nullptr || found->second.device != device) {
        return {};
    }
    if (!std::exchange(found->second.is_open, true)) {
        protect(pages_of(found->first, found->second.bytes), PROT_READ | PROT_WRITE);
        memory().opened.push_back(&found->second);
    }
    const auto begin = std::bit_cast<std::uint64_t>(found->first);
    return {begin, begin + found->second.bytes, &found->second.history};
}

bool is_device_memory(const void* pointer, std::size_t bytes) {
    return holder(memory().device, pointer, bytes) != nullptr;
}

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
    // It ends as near to the closed page after it as CUDA's alignment allows.
    memory().used += rounded(size, page) + page;
    char* pointer = memory().start + memory().used - page - rounded(size, 256);
    memory().device.emplace(pointer, Allocation{size, current_device()});
    controls().free_bytes -= size;
    // Poisoning stops after 1 MiB, to spare the time for workspaces that nothing reads.
    const std::span<char> poisoned = pages_of(pointer, std::min(size, std::size_t{1} << 20));
    if (!controls().only_counts) {
        protect(poisoned, PROT_READ | PROT_WRITE);
        std::memset(poisoned.data(), 0xFF, poisoned.size());
        protect(poisoned, PROT_NONE);
    }
    *devPtr = pointer;
    return cudaSuccess;
}

cudaError_t cudaFree(void* devPtr) {
    const auto held = lock();
    if (!may_make_unsafe_call()) {
        return cudaErrorStreamCaptureUnsupported;
    }
    const std::size_t size = memory().device.at(static_cast<char*>(devPtr)).bytes;
    memory().device.erase(static_cast<char*>(devPtr));
    controls().free_bytes += size;
    const std::span<char> pages = pages_of(devPtr, size);
    madvise(pages.data(), pages.size(), MADV_DONTNEED);
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
    const auto held = lock();
    if (!may_make_unsafe_call()) {
        return cudaErrorStreamCaptureUnsupported;
    }
    *pHost = new char[size];
    memory().pinned.emplace(static_cast<char*>(*pHost), Allocation{size});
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
                           ? is_device_memory(dst, count) && holder(memory().pinned, src, count) != nullptr
                           : kind == cudaMemcpyDeviceToHost && is_device_memory(src, count);
    if (!valid || fails("cudaMemcpyAsync")) {
        return cudaErrorInvalidValue;
    }
    const bool uploads = kind == cudaMemcpyHostToDevice;
    const bool reads_zeros = !uploads && controls().only_counts;
    submit(
        stream, [=] { reads_zeros ? std::memset(dst, 0, count) : std::memcpy(dst, src, count); }, {uploads ? dst : src},
        0, reads_zeros);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
    const auto held = lock();
    if (!is_device_memory(devPtr, count)) {
        return cudaErrorInvalidValue;
    }
    submit(stream, [=] { std::memset(devPtr, value, count); }, {devPtr});
    return cudaSuccess;
}
