#pragma once

#include <fluxnn/internal/shared_code.hpp>

#include <algorithm>
#include <cstring>
#include <list>

#include "cuda/libraries.hpp"

namespace fluxnn::detail::cuda {

/// Pinned memory through which one stream's uploads go, so that the host need not wait for them.
class Staging {
public:
    /// The source may change as soon as this returns. It waits only when `max_buffers` are still on their way.
    void upload(void* destination, const void* source, std::size_t bytes, cudaStream_t stream) {
        constexpr Index alignment = 256;
        for (std::size_t done = 0; done < bytes;) {
            if (filled_ == buffer_bytes) {
                take_next_buffer(stream);
            }
            const std::size_t count = std::min(bytes - done, buffer_bytes - filled_);
            void* pinned = static_cast<std::byte*>(buffers_.back().memory.get()) + filled_;
            std::memcpy(pinned, static_cast<const std::byte*>(source) + done, count);
            FLUXNN_CUDA(cudaMemcpyAsync, static_cast<std::byte*>(destination) + done, pinned, count,
                        cudaMemcpyHostToDevice, stream);
            filled_ += round_up(static_cast<Index>(count), alignment);
            done += count;
        }
    }

private:
    static constexpr std::size_t buffer_bytes = std::size_t{4} << 20;
    static constexpr std::size_t max_buffers = 64;

    struct Buffer {
        Owned<void*> memory;
        Owned<cudaEvent_t> sent;
    };

    void take_next_buffer(cudaStream_t stream) {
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

    std::list<Buffer> buffers_;  ///< in the order of their use; the last is being filled
    std::size_t filled_ = buffer_bytes;
};

}  // namespace fluxnn::detail::cuda
