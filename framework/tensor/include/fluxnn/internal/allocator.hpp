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
    std::size_t spare = 0;      ///< of `bytes`, those by which it is larger than its user's size class
};

/// Keeps freed blocks by size class, so that a repeated computation stops asking the system for memory.
///
/// What it holds stays within a budget: the peak need, plus an allowance. At the budget, a request takes a larger free
/// block if there is one, and otherwise the classes that were used longest ago make room. Having to fetch such a block
/// again raises the allowance, so a repeated computation always settles.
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
    /// For holding it across a fork.
    std::mutex& mutex() const { return mutex_; }

private:
    static constexpr std::size_t classes_per_doubling = 8;
    struct SizeClass {
        std::vector<Block> free;
        std::size_t blocks = 0;
        std::size_t evicted = 0;     ///< blocks that made room, and have not been fetched again
        std::uint64_t last_use = 0;  ///< by `requests_`
    };

    static std::size_t class_of(std::size_t rounded_bytes);
    bool over_budget(std::size_t more) const;
    SizeClass* lender(std::size_t bytes);
    void make_room(std::size_t bytes);
    void* allocate_from_system(std::size_t bytes);
    void free_one(SizeClass& size_class);
    void release_locked();

    Device device_;
    System system_;
    bool trim_;
    mutable std::mutex mutex_;
    std::array<SizeClass, 64 * classes_per_doubling> classes_;
    MemoryStats stats_;
    std::uint64_t requests_ = 0;
    std::size_t need_ = 0;  ///< the bytes in use, less the spare ones
    std::size_t peak_need_ = 0;
    std::size_t earned_ = 0;     ///< of the allowance
    std::size_t earned_at_ = 0;  ///< the peak need since which it has been earned
};

}  // namespace fluxnn::detail
