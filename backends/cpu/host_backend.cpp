#include "cpu/host_backend.hpp"

#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/os/fork.hpp>
#include <fluxnn/internal/os/pages.hpp>

#include <cstring>

namespace fluxnn::detail {
namespace cpu {
namespace {

void* allocate_host(Device /*device*/, std::size_t bytes) { return os::allocate(bytes, CachingAllocator::slack); }

void free_host(Device /*device*/, void* pointer) { os::release(pointer); }

CachingAllocator& host_allocator() {
    static const Lasting<CachingAllocator> instance(Device::cpu(), CachingAllocator::System{allocate_host, free_host});
    static const struct Upkeep {
        Upkeep() {
            os::on_fork([] { instance->mutex().lock(); }, [] { instance->mutex().unlock(); });
        }
        /// So that a plug-in that is unloaded leaves no cache behind.
        ~Upkeep() { instance->release(); }
    } upkeep;
    return *instance;
}

}  // namespace

std::shared_ptr<CachingAllocator> HostBackend::allocator() { return {std::shared_ptr<void>(), &host_allocator()}; }

void HostBackend::upload(const Tensor& destination, const void* source) {
    std::memcpy(memory_of(destination), source, byte_count(destination));
}

void HostBackend::download(void* destination, const Tensor& source) {
    std::memcpy(destination, memory_of(source), byte_count(source));
}

void HostBackend::run(const OpCall& call) {
    Fault fault;
    run_plain(call, &fault);
    throw_if_raised(fault);
}

}  // namespace cpu

Backend& general_cpu_backend() {
    static const Lasting<cpu::HostBackend> instance;
    return *instance;
}

}  // namespace fluxnn::detail
