#include <fluxnn/internal/os/pages.hpp>

#include <malloc.h>

#include <algorithm>

#include "windows/win32.hpp"

namespace fluxnn::detail::os {

// Huge pages need a privilege that ordinary users lack.
void* allocate(std::size_t bytes, std::size_t alignment) { return ::_aligned_malloc(bytes, alignment); }

void release(void* pointer) { ::_aligned_free(pointer); }

ExecutablePages::ExecutablePages(std::span<const unsigned char> code) : bytes_(code.size()) {
    void* pages = ::VirtualAlloc(nullptr, bytes_, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    if (pages == nullptr) {
        return;
    }
    std::ranges::copy(code, static_cast<unsigned char*>(pages));
    if (DWORD before = 0; ::VirtualProtect(pages, bytes_, PAGE_EXECUTE_READ, &before) != 0) {
        ::FlushInstructionCache(::GetCurrentProcess(), pages, bytes_);
        start_ = static_cast<unsigned char*>(pages);
    } else {
        ::VirtualFree(pages, 0, MEM_RELEASE);
    }
}

ExecutablePages::~ExecutablePages() {
    if (start_ != nullptr) {
        ::VirtualFree(start_, 0, MEM_RELEASE);
    }
}

}  // namespace fluxnn::detail::os
