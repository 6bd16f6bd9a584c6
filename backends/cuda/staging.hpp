#pragma once

#include <list>

#include "cuda/libraries.hpp"

namespace fluxnn::detail::cuda {

/// Pinned memory through which one stream's uploads go, so that the host need not wait for them.
class Staging {
public:
    /// The source may change as soon as this returns. It waits only when `max_buffers` are still on their way.
    void upload(void* destination, const void* source, std::size_t bytes, cudaStream_t stream);

private:
    static constexpr std::size_t buffer_bytes = std::size_t{4} << 20;
    static constexpr std::size_t max_buffers = 64;

    struct Buffer {
        Owned<void*> memory;
        Owned<cudaEvent_t> sent;
    };

    void take_next_buffer(cudaStream_t stream);

    std::list<Buffer> buffers_;  ///< in the order of their use; the last is being filled
    std::size_t filled_ = buffer_bytes;
};

}  // namespace fluxnn::detail::cuda
