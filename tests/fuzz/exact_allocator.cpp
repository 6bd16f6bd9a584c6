// Linked in place of the library's allocator, whose rounding and reuse would hide an overrun from AddressSanitizer.
#include <fluxnn/internal/allocator.hpp>

namespace fluxnn::detail {

Block CachingAllocator::allocate(std::size_t bytes) { return {system_.allocate(device_, bytes), bytes}; }
void CachingAllocator::recycle(const Block& block) noexcept { system_.free(device_, block.pointer); }
void CachingAllocator::release() {}
MemoryStats CachingAllocator::stats() const { return {}; }

}  // namespace fluxnn::detail
