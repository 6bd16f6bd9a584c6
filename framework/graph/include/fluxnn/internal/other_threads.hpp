// A tape records only its own thread's ops. This lets it notice a value that another thread computed from its targets.
#pragma once

#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/storage.hpp>

namespace fluxnn::detail {

/// Marks memory with the time at which it began. While it lives, other threads' ops pass the mark on to their results.
class OtherThreadsWatch {
public:
    OtherThreadsWatch();
    ~OtherThreadsWatch();
    OtherThreadsWatch(const OtherThreadsWatch&) = delete;
    OtherThreadsWatch& operator=(const OtherThreadsWatch&) = delete;

    void mark(const Tensor& x) const {
        if (mark_of(x) < start_ && has_data(x)) {
            x.data().storage->marked_by.store(nullptr, std::memory_order_relaxed);
        }
        raise_mark(x, start_);
    }
    /// Whether another thread has made or written `x` from marked memory since this watch began.
    bool has_seen(const Tensor& x) const {
        const TensorData& data = x.data();
        if (mark_of(x) < start_ || data.storage->is_state) {
            return false;
        }
        const void* writer = data.id >= start_ ? data.thread : data.storage->marked_by.load(std::memory_order_relaxed);
        return writer != nullptr && writer != this_thread();
    }

    /// Called for every op.
    static void pass_on(const OpCall& call) {
        if (in_all_threads_.load(std::memory_order_relaxed) != in_this_thread_) [[unlikely]] {
            mark_results(call);
        }
    }
    static const void* this_thread() { return &in_this_thread_; }

private:
    static std::uint64_t mark_of(const Tensor& x) {
        return x.is_none() || !has_data(x) ? 0 : x.data().storage->mark.load(std::memory_order_relaxed);
    }
    static void raise_mark(const Tensor& x, std::uint64_t mark) {
        if (mark_of(x) < mark && !x.is_none() && has_data(x)) {
            x.data().storage->mark.store(mark, std::memory_order_relaxed);
        }
    }
    static void mark_results(const OpCall& call);

    static inline constinit std::atomic<int> in_all_threads_ = 0;
    static inline constinit thread_local int in_this_thread_ = 0;

    std::uint64_t start_;
};

}  // namespace fluxnn::detail
