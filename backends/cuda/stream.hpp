#pragma once

#include <fluxnn/internal/fault.hpp>
#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/storage.hpp>

#include <unordered_set>

#include "cuda/staging.hpp"

namespace fluxnn::detail::cuda {

/// What a graph's kernels need to stay as it is.
struct StreamCapture {
    std::shared_ptr<CachingAllocator> memory;                ///< for the tensors made during the capture
    std::shared_ptr<CachingAllocator> branch_memory;         ///< and for those made on its branch, which runs meanwhile
    std::unordered_set<std::shared_ptr<Storage>> outside{};  ///< of the tensors made before it
    std::vector<std::shared_ptr<const void>> plans{};
    bool is_on_branch = false;
    bool has_open_branch = false;
};

/// One thread's queue of work on one GPU, and all that goes with it. When its thread ends it passes to the next new
/// one. None is ever destroyed, so nothing here calls CUDA after that has shut down.
class Stream {
public:
    /// One for each bit of Block::streams but the last.
    static constexpr int max_streams = 63;
    static constexpr Index ticket_count = 4096;

    /// The calling thread's. Also makes the device current.
    static Stream& of(Device device);

    int number() const { return number_; }
    /// The capture under way, or null.
    StreamCapture* capture() const { return capture_; }
    /// Where new tensors get their memory.
    std::shared_ptr<CachingAllocator> allocator() const;
    /// Where work goes: this thread's stream or, during a capture, a private one.
    cudaStream_t handle() const;
    /// These two are bound to `handle()`.
    cublasHandle_t cublas_handle();
    cudnnHandle_t cudnn_handle();
    Fault* fault_record() const { return static_cast<Fault*>(fault_.block.pointer); }
    /// For `is_last`. A branch's kernels may not use them.
    unsigned* tickets() const { return static_cast<unsigned*>(tickets_.block.pointer); }

    /// To be called after putting work on `handle()`, so that other threads know to wait for it.
    void note_work() { work_.fetch_add(1, std::memory_order_release); }
    /// Orders this stream's next work after other streams' work on the memory.
    void claim(const std::shared_ptr<Storage>& storage);

    /// Releases the cache after a call has failed to get memory of its own, so that it can be made again.
    void make_room() const;
    /// Makes a call that may put work on `handle()`, and once more if it lacked memory. Gives its status.
    template <class Call>
    auto with_room(const Call& call) {
        auto status = call();
        if (lacks_memory(status)) {
            make_room();
            status = call();
        }
        note_work();
        return status;
    }

    void upload(void* destination, const void* source, std::size_t bytes);
    /// Waits for the stream.
    void download(void* destination, const void* source, std::size_t bytes);
    /// Waits for the stream, and throws the fault that a kernel left, if any.
    void wait();

    void begin_capture(StreamCapture& capture);
    /// The caller owns `graph`. The capture is over whatever the status.
    cudaError_t end_capture(cudaGraph_t& graph) noexcept;
    /// As the functions of these names in backends.hpp.
    void run_on_branch(FunctionRef<void()> work);
    void join_branch();
    /// Throws CannotCapture during a capture.
    void refuse_capture(const char* reason) const;

private:
    struct Card;
    struct Leases;

    Stream(Card& card, int number);
    void wait_for(std::uint64_t streams);
    void clear_fault();
    void follow(cudaStream_t later, cudaStream_t earlier);

    Card& card_;
    int number_;
    Owned<cudaStream_t> running_;
    Owned<cudaStream_t> capturing_;
    Owned<cudaStream_t> branching_;
    Owned<cudaEvent_t> marker_;
    Owned<cudaEvent_t> fork_;  ///< recorded only in captures
    Storage fault_;
    Storage tickets_;
    Staging staging_;
    cublasHandle_t cublas_ = nullptr;
    cudnnHandle_t cudnn_ = nullptr;
    StreamCapture* capture_ = nullptr;
    std::atomic<std::uint64_t> work_ = 0;
    std::array<std::uint64_t, max_streams>
        awaited_{};  ///< each other stream's `work_` when this one last waited for it
};

}  // namespace fluxnn::detail::cuda
