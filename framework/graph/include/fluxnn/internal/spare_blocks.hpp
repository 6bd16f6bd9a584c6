// A step makes and drops the same handles each time. Keeping their memory takes a few instructions, where the C library
// takes tens for blocks of this size.
#pragma once

#include <array>
#include <cstddef>
#include <new>
#include <utility>

namespace fluxnn::detail {

/// Lists of free blocks, each of which came from `operator new`.
class SpareBlocks {
public:
    static constexpr std::size_t grain = 64;
    static constexpr std::size_t largest = 8 * grain;

    SpareBlocks() = default;
    ~SpareBlocks() {
        for (std::size_t bytes = grain; bytes <= largest; bytes += grain) {
            while (void* block = take(bytes)) {
                ::operator delete(block);
            }
        }
    }
    SpareBlocks(const SpareBlocks&) = delete;
    SpareBlocks& operator=(const SpareBlocks&) = delete;

    /// `bytes` is a multiple of the grain. Null if there is none.
    void* take(std::size_t bytes) {
        Link*& first = lists_[bytes / grain - 1];
        count_ -= first != nullptr ? 1 : 0;
        return first != nullptr ? std::exchange(first, first->next) : nullptr;
    }

    /// False if it has enough.
    bool keep(void* block, std::size_t bytes) {
        constexpr std::size_t most = 8192;
        if (count_ == most) {
            return false;
        }
        Link*& first = lists_[bytes / grain - 1];
        first = new (block) Link{first};
        ++count_;
        return true;
    }

private:
    struct Link {
        Link* next;
    };

    std::array<Link*, largest / grain> lists_{};
    std::size_t count_ = 0;
};

/// Those of the step that the calling thread is capturing, or null.
SpareBlocks* spare_blocks();

/// For `std::allocate_shared`. A block may be freed by any thread, at any time.
template <class T>
struct Recycling {
    using value_type = T;

    Recycling() = default;
    template <class Other>
    explicit Recycling(const Recycling<Other>& /*other*/) {}

    T* allocate(std::size_t /*one*/) const {
        SpareBlocks* spares = spare_blocks();
        void* block = spares != nullptr ? spares->take(bytes()) : nullptr;
        return static_cast<T*>(block != nullptr ? block : ::operator new(bytes()));
    }

    void deallocate(T* block, std::size_t /*one*/) const {
        if (SpareBlocks* spares = spare_blocks(); spares == nullptr || !spares->keep(block, bytes())) {
            ::operator delete(block);
        }
    }

    friend bool operator==(Recycling, Recycling) = default;

private:
    static constexpr std::size_t bytes() {
        static_assert(sizeof(T) <= SpareBlocks::largest);
        return (sizeof(T) + SpareBlocks::grain - 1) / SpareBlocks::grain * SpareBlocks::grain;
    }
};

}  // namespace fluxnn::detail
