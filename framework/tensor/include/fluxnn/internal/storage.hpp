#pragma once

#include <fluxnn/error.hpp>
#include <fluxnn/internal/allocator.hpp>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

namespace fluxnn::detail {

class Constants;

/// The memory behind a tensor and its views.
class Storage {
public:
    /// Which of a graph's buffers a storage stands for.
    struct Buffer {
        std::int32_t number;
        bool borrowed = false;
        bool in_graph = false;
    };

    /// How to make values that may never be needed.
    struct Recipe {
        std::function<std::shared_ptr<Storage>()> make;
        std::once_flag once{};
    };

    Storage(std::shared_ptr<CachingAllocator> owner, std::int64_t bytes) { allocate(std::move(owner), bytes); }
    Storage(void* borrowed, bool writable) : block{borrowed}, borrowed_(true), writable_(writable) {}
    /// Has no memory until it is given some.
    explicit Storage(Buffer stands_for)
        : buffer(stands_for.number), in_graph(stands_for.in_graph), borrowed_(stands_for.borrowed) {}
    ~Storage() { deallocate(); }
    Storage(const Storage&) = delete;
    Storage& operator=(const Storage&) = delete;

    void allocate(std::shared_ptr<CachingAllocator> owner, std::int64_t bytes) {
        block = owner->allocate(memory_size(bytes));
        owner_ = std::move(owner);
    }

    /// With the record of the streams that have used it.
    void take_memory_of(Storage& other) {
        block = std::exchange(other.block, {});
        owner_ = std::move(other.owner_);
    }

    void deallocate() {
        if (owner_) {
            std::exchange(owner_, nullptr)->recycle(std::exchange(block, {}));
        }
    }

    bool holds(const void* address) const {
        return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(block.pointer) <
               block.bytes;
    }

    /// Null unless it took its memory from an allocator itself.
    const CachingAllocator* owner() const { return owner_.get(); }
    /// Borrowed memory has no slack after it.
    bool is_borrowed() const { return borrowed_; }
    bool writable() const { return writable_; }

    Block block;
    /// Counts overwrites, so that a tape can tell that a value it saved is gone.
    std::atomic<std::uint64_t> version = 0;
    std::atomic<std::uint64_t> mark = 0;           ///< see `OtherThreadsWatch`
    std::atomic<const void*> marked_by = nullptr;  ///< the thread whose op passed the mark on
    std::atomic<bool> is_state = false;            ///< see `mark_as_state`
    const std::int32_t buffer = -1;
    const bool in_graph = false;     ///< only a plan's kernels use it, and the plan says where it lies
    Constants* constants = nullptr;  ///< for a frozen plan's constant, which never changes
    std::unique_ptr<Recipe> recipe;  ///< see `made_when_read`

private:
    std::shared_ptr<CachingAllocator> owner_;
    bool borrowed_ = false;
    bool writable_ = true;
};

}  // namespace fluxnn::detail
