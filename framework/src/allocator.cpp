#include <fluxnn/error.hpp>
#include <fluxnn/internal/allocator.hpp>
#include <fluxnn/internal/text.hpp>

#include <algorithm>
#include <bit>

#include "backends.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace fluxnn::detail {
namespace {

/// Tells AddressSanitizer, from which rounding and reuse would hide a bad access, how much of a block may be touched.
void expose([[maybe_unused]] Device device, [[maybe_unused]] const Block& block, [[maybe_unused]] std::size_t bytes) {
#ifdef ASAN_POISON_MEMORY_REGION
    if (device == Device::cpu()) {
        ASAN_POISON_MEMORY_REGION(block.pointer, block.bytes + CachingAllocator::slack);
        ASAN_UNPOISON_MEMORY_REGION(block.pointer, bytes);
    }
#endif
}

}  // namespace

std::size_t CachingAllocator::class_of(std::size_t rounded_bytes) {
    const std::size_t power = std::bit_floor(rounded_bytes);
    return std::countr_zero(power) * classes_per_doubling + (rounded_bytes - power) / (power / classes_per_doubling);
}

Block CachingAllocator::allocate(std::size_t bytes) {
    const std::size_t step = std::max(slack, std::bit_floor(bytes) / classes_per_doubling);
    const std::size_t rounded = (std::max(bytes, slack) + step - 1) / step * step;
    const std::lock_guard lock(mutex_);
    SizeClass& size_class = classes_[class_of(rounded)];
    Block block{nullptr, rounded};
    if (size_class.free.empty()) {
        // Room to take every block back, so that recycling never allocates.
        size_class.free.reserve(std::bit_ceil(size_class.blocks + 1));
        block.pointer = allocate_from_system(rounded);
        ++size_class.blocks;
    } else {
        block = size_class.free.back();
        size_class.free.pop_back();
        stats_.bytes_cached -= rounded;
    }
    stats_.bytes_in_use += rounded;
    stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
    expose(device_, block, bytes + slack);
    return block;
}

void* CachingAllocator::allocate_from_system(std::size_t bytes) {
    // Shapes that keep changing would otherwise fill every size class.
    constexpr std::size_t always_kept = std::size_t{256} << 20;
    if (trim_ && stats_.bytes_cached > always_kept + 2 * stats_.peak_bytes_in_use) {
        release_locked();
    }
    void* pointer = system_.allocate(device_, bytes + slack);
    if (pointer == nullptr && trim_) {
        release_locked();
        pointer = system_.allocate(device_, bytes + slack);
    }
    if (pointer == nullptr) {
        throw OutOfMemory(text(device_), text("out of memory: ", bytes, " more bytes are needed, beside the ",
                                              stats_.bytes_in_use, " that tensors hold"));
    }
    ++stats_.system_allocations;
    return pointer;
}

void CachingAllocator::recycle(const Block& block) noexcept {
    const std::lock_guard lock(mutex_);
    expose(device_, block, 0);
    classes_[class_of(block.bytes)].free.push_back({block.pointer, block.bytes, block.streams | recycled_bit});
    stats_.bytes_in_use -= block.bytes;
    stats_.bytes_cached += block.bytes;
}

void CachingAllocator::release() {
    const std::lock_guard lock(mutex_);
    release_locked();
}

void CachingAllocator::release_locked() {
    for (SizeClass& size_class : classes_) {
        for (const Block& block : size_class.free) {
            system_.free(device_, block.pointer);
        }
        size_class.blocks -= size_class.free.size();
        size_class.free.clear();
    }
    stats_.bytes_cached = 0;
}

MemoryStats CachingAllocator::stats() const {
    const std::lock_guard lock(mutex_);
    return stats_;
}

}  // namespace fluxnn::detail
