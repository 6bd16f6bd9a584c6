#include <fluxnn/internal/os/pages.hpp>

#include <sys/mman.h>

#include <cstdlib>

namespace fluxnn::detail::os {

void* allocate(std::size_t bytes, std::size_t alignment) {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const bool huge = bytes >= huge_page;
    void* pointer = nullptr;
    if (::posix_memalign(&pointer, huge ? huge_page : alignment, bytes) != 0) {
        return nullptr;
    }
#ifdef MADV_HUGEPAGE
    if (huge) {
        ::madvise(pointer, bytes / huge_page * huge_page, MADV_HUGEPAGE);
    }
#endif
    return pointer;
}

void release(void* pointer) { std::free(pointer); }

}  // namespace fluxnn::detail::os
