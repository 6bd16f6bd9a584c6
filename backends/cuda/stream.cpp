#include "cuda/stream.hpp"

#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/on_exit.hpp>

#include <bit>

#include "cuda/launch.hpp"
#include "cuda/memory.hpp"

namespace fluxnn::detail::cuda {
namespace {

/// It takes no part in the default stream's implicit waits, which a capture cannot have.
Owned<cudaStream_t> make_stream() {
    cudaStream_t stream = nullptr;
    FLUXNN_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    return {stream, cudaStreamDestroy};
}

/// A library's handle takes device memory. Any failure may be a shortage, which they report under several names.
template <class Status, class Handle>
Handle make_handle(const Stream& stream, Status (*create)(Handle*), std::string_view call) {
    Handle handle = nullptr;
    if (static_cast<int>(create(&handle)) != 0) {
        stream.make_room();
        check(create(&handle), call);
    }
    return handle;
}

void start(Device device, const void* entry, Index blocks, Index threads, Index count, const void* kernel) {
    std::array<void*, 2> arguments{&count, const_cast<void*>(kernel)};
    Stream& stream = Stream::of(device);
    // A kernel is loaded into the card's memory on first use.
    const cudaError_t status = stream.with_room([&] {
        return cudaLaunchKernel(entry, dim3(grid_of(blocks)), dim3(static_cast<unsigned>(threads)), arguments.data(), 0,
                                stream.handle());
    });
    check(status, "cudaLaunchKernel");
}

}  // namespace

/// What the threads on one GPU share.
struct Stream::Card {
    std::mutex mutex;
    std::shared_ptr<CachingAllocator> memory;
    std::shared_ptr<CachingAllocator> fault_memory;  ///< apart, so that memory_stats counts only tensors
    std::array<Stream*, max_streams> streams{};
    std::uint64_t leased = 0;

    static Stream& lease(Device device) {
        static auto* const cards = new std::vector<Card>(gpu_count());
        Card& card = (*cards)[device.index()];
        const std::lock_guard lock(card.mutex);
        const int number = std::countr_one(card.leased);
        if (number == max_streams) {
            throw DeviceError(text(device), text("at most ", max_streams, " living threads can use one GPU"));
        }
        FLUXNN_CUDA(cudaSetDevice, device.index());
        if (!card.memory) {
            card.fault_memory = make_allocator(device, false);
            card.memory = make_allocator(device, true);
        }
        if (card.streams[number] == nullptr) {
            card.streams[number] = new Stream(card, number);
        }
        card.streams[number]->clear_fault();
        card.leased |= std::uint64_t{1} << number;
        return *card.streams[number];
    }
};

/// One thread's streams, by device.
struct Stream::Leases {
    std::vector<Stream*> streams = std::vector<Stream*>(gpu_count());

    ~Leases() {
        for (const Stream* stream : streams) {
            if (stream != nullptr) {
                const std::lock_guard lock(stream->card_.mutex);
                stream->card_.leased &= ~(std::uint64_t{1} << stream->number_);
            }
        }
    }
};

Stream& Stream::of(Device device) {
    // A plain pointer outlives its owner, so a destructor that runs later still can use the GPU.
    thread_local Leases* leases = nullptr;
    if (leases == nullptr) {
        leases = new Leases;
        thread_local const std::unique_ptr<Leases*, void (*)(Leases**)> owner(
            &leases, [](Leases** owned) { delete std::exchange(*owned, nullptr); });
    }
    Stream*& stream = leases->streams[device.index()];
    if (stream == nullptr) {
        stream = &Card::lease(device);
    }
    make_current(device);
    return *stream;
}

Stream::Stream(Card& card, int number)
    : card_(card),
      number_(number),
      running_(make_stream()),
      capturing_(make_stream()),
      branching_(make_stream()),
      marker_(make_event()),
      fork_(make_event()),
      fault_(card.fault_memory, sizeof(Fault)),
      tickets_(card.fault_memory, ticket_count * sizeof(unsigned)) {
    FLUXNN_CUDA(cudaMemsetAsync, tickets(), 0, ticket_count * sizeof(unsigned), running_.get());
}

cudaStream_t Stream::handle() const {
    return (capture_ == nullptr ? running_ : capture_->is_on_branch ? branching_ : capturing_).get();
}

std::shared_ptr<CachingAllocator> Stream::allocator() const {
    return capture_ == nullptr ? card_.memory : capture_->is_on_branch ? capture_->branch_memory : capture_->memory;
}

cublasHandle_t Stream::cublas_handle() {
    if (cublas_ == nullptr) {
        refuse_capture("cuBLAS has not been started");
        cublas_ = make_handle(*this, cublas().cublasCreate_v2, "cublasCreate");
    }
    FLUXNN_CUBLAS(cublasSetStream_v2, cublas_, handle());
    return cublas_;
}

cudnnHandle_t Stream::cudnn_handle() {
    if (cudnn_ == nullptr) {
        refuse_capture("cuDNN has not been started");
        cudnn_ = make_handle(*this, cudnn().cudnnCreate, "cudnnCreate");
    }
    FLUXNN_CUDNN(cudnnSetStream, cudnn_, handle());
    return cudnn_;
}

void Stream::claim(const std::shared_ptr<Storage>& storage) {
    if (capture_ != nullptr) {
        if (storage->owner() != capture_->memory.get() && storage->owner() != capture_->branch_memory.get()) {
            capture_->outside.insert(storage);
        }
        return;
    }
    const std::uint64_t own = std::uint64_t{1} << number_;
    const std::atomic_ref streams(storage->block.streams);
    const std::uint64_t users = streams.load();
    if (users == own) {
        return;
    }
    wait_for(users & ~own & ~recycled_bit);
    // An earlier tensor's users can be forgotten now. This one's may be about to launch more.
    if ((users & recycled_bit) != 0) {
        streams.exchange(own);
    } else {
        streams.fetch_or(own);
    }
}

void Stream::wait_for(std::uint64_t streams) {
    for (; streams != 0; streams &= streams - 1) {
        const Stream& other = *card_.streams[std::countr_zero(streams)];
        const std::uint64_t work = other.work_.load(std::memory_order_acquire);
        if (work != awaited_[other.number_]) {
            FLUXNN_CUDA(cudaEventRecord, marker_.get(), other.running_.get());
            FLUXNN_CUDA(cudaStreamWaitEvent, running_.get(), marker_.get(), cudaEventWaitDefault);
            awaited_[other.number_] = work;
            note_work();
        }
    }
}

void Stream::upload(void* destination, const void* source, std::size_t bytes) {
    refuse_capture("it copies values from the host");
    staging_.upload(destination, source, bytes, handle());
    note_work();
}

void Stream::download(void* destination, const void* source, std::size_t bytes) {
    refuse_capture("it waits for the GPU");
    FLUXNN_CUDA(cudaMemcpyAsync, destination, source, bytes, cudaMemcpyDeviceToHost, handle());
    FLUXNN_CUDA(cudaStreamSynchronize, handle());
}

void Stream::wait() {
    Fault fault;
    download(&fault, fault_record(), sizeof(fault));
    if (fault.kind != Fault::none) {
        clear_fault();
        throw_fault(fault);
    }
}

void Stream::clear_fault() { FLUXNN_CUDA(cudaMemsetAsync, fault_record(), 0, sizeof(Fault), running_.get()); }

void Stream::make_room() const {
    cudaGetLastError();
    card_.memory->release();
}

void Stream::begin_capture(StreamCapture& capture) {
    FLUXNN_CUDA(cudaStreamBeginCapture, capturing_.get(), cudaStreamCaptureModeThreadLocal);
    capture_ = &capture;
}

cudaError_t Stream::end_capture(cudaGraph_t& graph) noexcept {
    capture_ = nullptr;
    return cudaStreamEndCapture(capturing_.get(), &graph);
}

void Stream::follow(cudaStream_t later, cudaStream_t earlier) {
    FLUXNN_CUDA(cudaEventRecord, fork_.get(), earlier);
    FLUXNN_CUDA(cudaStreamWaitEvent, later, fork_.get(), cudaEventWaitDefault);
}

void Stream::run_on_branch(FunctionRef<void()> work) {
    if (capture_ == nullptr) {
        work();
        return;
    }
    follow(branching_.get(), capturing_.get());
    capture_->has_open_branch = capture_->is_on_branch = true;
    const OnExit leave([capture = capture_] { capture->is_on_branch = false; });
    work();
}

void Stream::join_branch() {
    if (capture_ != nullptr && std::exchange(capture_->has_open_branch, false)) {
        follow(capturing_.get(), branching_.get());
    }
}

void Stream::refuse_capture(const char* reason) const {
    if (capture_ != nullptr) {
        throw CannotCapture(reason);
    }
}

unsigned grid_of(Index blocks) {
    if (blocks > std::numeric_limits<int>::max()) {
        throw DeviceError("a kernel's launch", text("a grid cannot have ", blocks, " blocks"));
    }
    return static_cast<unsigned>(blocks);
}

void enqueue(Device device, const void* entry, Index count, const void* kernel) {
    // Few items go in small blocks, which spreads them over more of the card's multiprocessors.
    constexpr Index few_items = 16384;
    constexpr Index max_blocks = Index{1} << 20;
    const Index threads = count < few_items ? 64 : threads_per_block;
    if (count > 0) {
        start(device, entry, std::min(ceil_div(count, threads), max_blocks), threads, count, kernel);
    }
}

void enqueue_blocks(Device device, const void* entry, Index blocks, const void* kernel) {
    if (blocks > 0) {
        start(device, entry, blocks, threads_per_block, blocks, kernel);
    }
}

}  // namespace fluxnn::detail::cuda
