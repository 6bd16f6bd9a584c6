#pragma once

#include <fluxnn/device.hpp>

#include <array>
#include <cstdint>
#include <mutex>
#include <vector>

namespace fluxnn::detail {

struct Block {
    void* pointer = nullptr;
    std::size_t bytes = 0;
    std::uint64_t streams = 0;  ///< one bit for each GPU stream that may still be using it
};

/// Keeps freed blocks by size class, so that a repeated computation stops asking the system for memory.
class CachingAllocator {
public:
    /// Blocks are aligned to this, and followed by as many readable bytes: a vector load may run over the end.
    static constexpr std::size_t slack = 64;

    struct System {
        void* (*allocate)(Device device, std::size_t bytes);  ///< null when there is no memory
        void (*free)(Device device, void* pointer);
    };

    /// An allocator that does not `trim` keeps every block at its address for as long as it lives.
    CachingAllocator(Device device, System system, bool trim = true) : device_(device), system_(system), trim_(trim) {}
    ~CachingAllocator() { release(); }
    CachingAllocator(const CachingAllocator&) = delete;
    CachingAllocator& operator=(const CachingAllocator&) = delete;

    Block allocate(std::size_t bytes);
    void recycle(const Block& block) noexcept;
    void release();
    MemoryStats stats() const;

private:
    static constexpr std::size_t classes_per_doubling = 8;
    struct SizeClass {
        std::vector<Block> free;
        std::size_t blocks = 0;
    };

    static std::size_t class_of(std::size_t rounded_bytes);
    void* allocate_from_system(std::size_t bytes);
    void release_locked();

    Device device_;
    System system_;
    bool trim_;
    mutable std::mutex mutex_;
    std::array<SizeClass, 64 * classes_per_doubling> classes_;
    MemoryStats stats_;
};

}  // namespace fluxnn::detail
