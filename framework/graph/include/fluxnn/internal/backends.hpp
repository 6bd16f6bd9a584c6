// What each back end's folder provides to the rest of the framework.
#pragma once

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/function_ref.hpp>

#include <string>

namespace fluxnn::detail {

Backend& general_cpu_backend();
Backend& tuned_cpu_backend();

struct OutOfMemory : DeviceError {
    using DeviceError::DeviceError;
};

/// The bit of Block::streams that says that the others are left over from an earlier tensor.
inline constexpr std::uint64_t recycled_bit = std::uint64_t{1} << 63;

/// The GPUs that can be used, counted once.
int gpu_count();
/// Why there are none.
std::string gpu_obstacle();
/// The card and the versions of its libraries.
std::string describe_gpu(int index);
/// Counts a call that our own kernel takes in cuDNN's place.
void note_fallback(const std::string& op, const std::string& cause);
/// The general one uses our own kernels where the other would call cuDNN.
Backend& cuda_backend(int index, bool general);

/// Captured kernels, with the memory that they use. It belongs to the stream of the thread that captured it.
class CudaGraph {
public:
    virtual ~CudaGraph() = default;
    virtual void launch() = 0;
};

/// Captures, without running them, the kernels that `work` launches on the calling thread.
std::unique_ptr<CudaGraph> capture_graph(Device device, FunctionRef<void()> work);

/// In a capture, the kernels of `work` follow all earlier ones, and later ones do not wait for them until `join_branch`
/// or the graph's end. Outside one, it just runs.
void run_on_branch(Device device, FunctionRef<void()> work);
void join_branch(Device device);

/// Abandons a capture whose work needs more than kernels.
struct CannotCapture : DeviceError {
    explicit CannotCapture(const std::string& reason) : DeviceError("TrainStep", "cannot be captured: " + reason) {}
};

}  // namespace fluxnn::detail
