// A GPU's memory as the caching allocator gets it from CUDA.
#pragma once

#include <fluxnn/internal/allocator.hpp>

#include <memory>

namespace fluxnn::detail::cuda {

/// Makes `device` the calling thread's current one.
void make_current(Device device);

/// One that does not `trim` keeps every block at its address.
std::shared_ptr<CachingAllocator> make_allocator(Device device, bool trim);

/// Freeing memory waits for the whole device, which would ruin any thread's capture. While one of these lives, memory
/// is freed later.
class PostponeFrees {
public:
    PostponeFrees();
    ~PostponeFrees();
    PostponeFrees(const PostponeFrees&) = delete;
    PostponeFrees& operator=(const PostponeFrees&) = delete;
};

}  // namespace fluxnn::detail::cuda
