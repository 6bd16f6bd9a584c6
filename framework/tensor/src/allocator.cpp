#include <fluxnn/error.hpp>
#include <fluxnn/internal/allocator.hpp>
#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/text.hpp>

#include <algorithm>
#include <bit>
#include <cstdlib>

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

/// Under FLUXNN_GPU_CACHE=0 each tensor has an allocation of exactly its size, whose bounds a sanitizer can see.
bool caches(Device device) {
    static const bool on_gpus = [] {
        const char* setting = std::getenv("FLUXNN_GPU_CACHE");
        return setting == nullptr || setting != std::string_view("0");
    }();
    return device == Device::cpu() || on_gpus;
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
    if (trim_ && !caches(device_)) {
        const Block exact{allocate_from_system(bytes), bytes};
        stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use += bytes);
        return exact;
    }
    SizeClass& size_class = classes_[class_of(rounded)];
    SizeClass* source = size_class.free.empty() ? lender(rounded) : &size_class;
    Block block{nullptr, rounded};
    if (source == nullptr) {
        source = &size_class;
        // Room to take every block back, so that recycling never allocates.
        size_class.free.reserve(std::bit_ceil(size_class.blocks + 1));
        if (size_class.evicted > 0) {
            --size_class.evicted;
            earned_ += rounded;
        }
        make_room(rounded);
        block.pointer = allocate_from_system(rounded);
        ++size_class.blocks;
    } else {
        block = source->free.back();
        source->free.pop_back();
        block.spare = block.bytes - rounded;
        stats_.bytes_cached -= block.bytes;
    }
    source->last_use = ++requests_;
    need_ += rounded;
    peak_need_ = std::max(peak_need_, need_);
    if (peak_need_ > earned_at_ + earned_at_ / 8) {
        // The shapes are growing, so what was fetched again was no sign of a repeated step.
        earned_at_ = peak_need_;
        earned_ = 0;
    }
    stats_.bytes_in_use += block.bytes;
    stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
    expose(device_, block, bytes + slack);
    return block;
}

bool CachingAllocator::over_budget(std::size_t more) const {
    constexpr std::size_t least_allowance = std::size_t{16} << 20;
    const std::size_t budget = std::max(peak_need_, need_ + more) + least_allowance + earned_;
    return trim_ && stats_.bytes_in_use + stats_.bytes_cached + more > budget;
}

/// The class of a larger block that is to serve, or null. Both limits keep long-lived tensors from wasting much.
CachingAllocator::SizeClass* CachingAllocator::lender(std::size_t bytes) {
    if (!over_budget(bytes)) {
        return nullptr;
    }
    const std::size_t own = class_of(bytes);
    for (std::size_t i = own + 1; i <= own + 3 * classes_per_doubling && i < classes_.size(); ++i) {
        if (const std::vector<Block>& blocks = classes_[i].free; !blocks.empty()) {
            return stats_.bytes_in_use + blocks.back().bytes <= peak_need_ + peak_need_ / 4 ? &classes_[i] : nullptr;
        }
    }
    return nullptr;
}

void CachingAllocator::make_room(std::size_t bytes) {
    while (stats_.bytes_cached > 0 && over_budget(bytes)) {
        SizeClass& oldest = *std::ranges::min_element(classes_, {}, [](const SizeClass& size_class) {
            return std::pair(size_class.free.empty(), size_class.last_use);
        });
        while (!oldest.free.empty() && over_budget(bytes)) {
            free_one(oldest);
            ++oldest.evicted;
        }
    }
}

void* CachingAllocator::allocate_from_system(std::size_t bytes) {
    const std::size_t asked = caches(device_) ? bytes + slack : bytes;
    void* pointer = system_.allocate(device_, asked);
    if (pointer == nullptr && trim_) {
        release_locked();
        pointer = system_.allocate(device_, asked);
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
    if (trim_ && !caches(device_)) {
        stats_.bytes_in_use -= block.bytes;
        system_.free(device_, block.pointer);
        return;
    }
    expose(device_, block, 0);
    classes_[class_of(block.bytes)].free.push_back({block.pointer, block.bytes, block.streams | recycled_bit});
    need_ -= block.bytes - block.spare;
    stats_.bytes_in_use -= block.bytes;
    stats_.bytes_cached += block.bytes;
}

void CachingAllocator::release() {
    const std::lock_guard lock(mutex_);
    release_locked();
}

void CachingAllocator::free_one(SizeClass& size_class) {
    const Block block = size_class.free.back();
    size_class.free.pop_back();
    --size_class.blocks;
    stats_.bytes_cached -= block.bytes;
    system_.free(device_, block.pointer);
}

void CachingAllocator::release_locked() {
    for (SizeClass& size_class : classes_) {
        while (!size_class.free.empty()) {
            free_one(size_class);
        }
        size_class.evicted = 0;
    }
    earned_ = 0;
}

MemoryStats CachingAllocator::stats() const {
    const std::lock_guard lock(mutex_);
    return stats_;
}

}  // namespace fluxnn::detail
