#include <fluxnn/internal/os/pages.hpp>

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace fluxnn::detail::os {

void* allocate(std::size_t bytes, std::size_t alignment) {
    void* pointer = nullptr;
#ifdef __linux__
    if (constexpr std::size_t huge_page = std::size_t{2} << 20; bytes >= huge_page) {
        if (::posix_memalign(&pointer, huge_page, bytes) != 0) {
            return nullptr;
        }
        ::madvise(pointer, bytes / huge_page * huge_page, MADV_HUGEPAGE);
        return pointer;
    }
#endif
    return ::posix_memalign(&pointer, alignment, bytes) == 0 ? pointer : nullptr;
}

void release(void* pointer) { std::free(pointer); }

ExecutablePages::ExecutablePages(std::span<const unsigned char> code) : bytes_(code.size()) {
    void* pages = ::mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        return;
    }
    std::ranges::copy(code, static_cast<unsigned char*>(pages));
    if (::mprotect(pages, bytes_, PROT_READ | PROT_EXEC) == 0) {
        start_ = static_cast<unsigned char*>(pages);
    } else {
        ::munmap(pages, bytes_);
    }
}

ExecutablePages::~ExecutablePages() {
    if (start_ != nullptr) {
        ::munmap(start_, bytes_);
    }
}

}  // namespace fluxnn::detail::os
