// What std::pmr's monotonic buffer does, which macOS has only from version 14.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace fluxnn::detail {

/// Hands out bytes, and frees them all at its end. A small model's whole tape fits inside it.
class TapeMemory {
public:
    TapeMemory() = default;
    TapeMemory(const TapeMemory&) = delete;
    TapeMemory& operator=(const TapeMemory&) = delete;

    void* take(std::size_t bytes, std::size_t alignment) {
        if (std::align(alignment, bytes, next_, left_) == nullptr) {
            const std::size_t size = bytes + (first_.size() << blocks_.size() / 2);
            blocks_.push_back(Block(::operator new(size)));
            next_ = blocks_.back().get();
            left_ = size;
        }
        left_ -= bytes;
        return std::exchange(next_, static_cast<std::byte*>(next_) + bytes);
    }

private:
    struct Release {
        void operator()(void* block) const { ::operator delete(block); }
    };
    using Block = std::unique_ptr<void, Release>;

    std::array<std::byte, 16384> first_;
    std::vector<Block> blocks_;
    void* next_ = first_.data();
    std::size_t left_ = first_.size();
};

template <class T>
struct TapeAllocator {
    using value_type = T;

    TapeAllocator(TapeMemory& source) : memory(&source) {}
    template <class Other>
    TapeAllocator(const TapeAllocator<Other>& other) : memory(other.memory) {}

    T* allocate(std::size_t count) {
        return static_cast<T*>(memory->take(count * sizeof(T), alignof(T)));
    }  // NOLINT(bugprone-sizeof-expression)
    void deallocate(T* /*values*/, std::size_t /*count*/) {}
    bool operator==(const TapeAllocator&) const = default;

    TapeMemory* memory;
};

}  // namespace fluxnn::detail
