#include "cpu/host_backend.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "backends.hpp"
#include "cpu/blas.hpp"

namespace fluxnn::detail {
namespace cpu {
namespace {

void* allocate_host(Device /*device*/, std::size_t bytes) {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const bool huge = bytes >= huge_page;
    void* pointer = nullptr;
    if (posix_memalign(&pointer, huge ? huge_page : CachingAllocator::slack, bytes) != 0) {
        return nullptr;
    }
#ifdef MADV_HUGEPAGE
    if (huge) {
        madvise(pointer, bytes / huge_page * huge_page, MADV_HUGEPAGE);
    }
#endif
    return pointer;
}

void free_host(Device /*device*/, void* pointer) { std::free(pointer); }

thread_local Fault thread_fault;

}  // namespace

std::shared_ptr<CachingAllocator> HostBackend::allocator() {
    static const auto shared =
        std::make_shared<CachingAllocator>(Device::cpu(), CachingAllocator::System{allocate_host, free_host});
    return shared;
}

void HostBackend::upload(const Tensor& destination, const void* source) {
    std::memcpy(memory_of(destination), source, byte_count(destination));
}

void HostBackend::download(void* destination, const Tensor& source) {
    std::memcpy(destination, memory_of(source), byte_count(source));
}

void HostBackend::matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue) {
    blas_matmul(out, a, b);
    apply_epilogue(out, epilogue, out.rank() - 1);
}

Fault* HostBackend::fault_record() { return &thread_fault; }

void HostBackend::report_fault() {
    if (thread_fault.kind != Fault::none) {
        throw_fault(std::exchange(thread_fault, {}));
    }
}

}  // namespace cpu

Backend& general_cpu_backend() {
    static cpu::HostBackend instance;
    return instance;
}

}  // namespace fluxnn::detail
