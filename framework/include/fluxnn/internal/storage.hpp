#pragma once

#include <fluxnn/internal/allocator.hpp>

#include <atomic>
#include <memory>

namespace fluxnn::detail {

/// The memory behind a tensor and its views.
class Storage {
public:
    Storage(std::shared_ptr<CachingAllocator> owner, std::size_t bytes)
        : block(owner->allocate(bytes)), owner_(std::move(owner)) {}
    Storage(void* borrowed, bool writable) : block{borrowed}, writable_(writable) {}
    ~Storage() {
        if (owner_) {
            owner_->recycle(block);
        }
    }
    Storage(const Storage&) = delete;
    Storage& operator=(const Storage&) = delete;

    /// Null for borrowed memory, which has no slack after it.
    const CachingAllocator* owner() const { return owner_.get(); }
    bool writable() const { return writable_; }

    Block block;
    /// Counts overwrites, so that a tape can tell that a value it saved is gone.
    std::atomic<std::uint64_t> version = 0;

private:
    std::shared_ptr<CachingAllocator> owner_;
    bool writable_ = true;
};

}  // namespace fluxnn::detail
