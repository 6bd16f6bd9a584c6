#include "cuda/staging.hpp"

#include <fluxnn/internal/shared_code.hpp>

#include <algorithm>
#include <cstring>

namespace fluxnn::detail::cuda {

void Staging::upload(void* destination, const void* source, std::size_t bytes, cudaStream_t stream) {
    constexpr Index alignment = 256;
    for (std::size_t done = 0; done < bytes;) {
        if (filled_ == buffer_bytes) {
            take_next_buffer(stream);
        }
        const std::size_t count = std::min(bytes - done, buffer_bytes - filled_);
        void* pinned = static_cast<std::byte*>(buffers_.back().memory.get()) + filled_;
        std::memcpy(pinned, static_cast<const std::byte*>(source) + done, count);
        FLUXNN_CUDA(cudaMemcpyAsync, static_cast<std::byte*>(destination) + done, pinned, count, cudaMemcpyHostToDevice,
                    stream);
        filled_ += round_up(static_cast<Index>(count), alignment);
        done += count;
    }
}

void Staging::take_next_buffer(cudaStream_t stream) {
    bool reuse = false;
    if (!buffers_.empty()) {
        FLUXNN_CUDA(cudaEventRecord, buffers_.back().sent.get(), stream);
        reuse = buffers_.size() == max_buffers || cudaEventQuery(buffers_.front().sent.get()) != cudaErrorNotReady;
    }
    if (reuse) {
        FLUXNN_CUDA(cudaEventSynchronize, buffers_.front().sent.get());
        buffers_.splice(buffers_.end(), buffers_, buffers_.begin());
    } else {
        void* pointer = nullptr;
        FLUXNN_CUDA(cudaHostAlloc, &pointer, buffer_bytes, cudaHostAllocDefault);
        Owned<void*> memory(pointer, cudaFreeHost);
        buffers_.push_back({std::move(memory), make_event()});
    }
    filled_ = 0;
}

}  // namespace fluxnn::detail::cuda
