#include <fluxnn/internal/backends.hpp>

namespace fluxnn::detail {
namespace {

[[noreturn]] void refuse() { throw DeviceError("Device::cuda", gpu_obstacle()); }

}  // namespace

int gpu_count() { return 0; }
std::string gpu_obstacle() { return "this build of fluxnn has no CUDA back end. Configure it with -DFLUXNN_CUDA=ON."; }

std::string describe_gpu(int /*index*/) { refuse(); }
void run_on_branch(Device /*device*/, FunctionRef<void()> /*work*/) { refuse(); }
void join_branch(Device /*device*/) { refuse(); }
Backend& cuda_backend(int /*index*/, bool /*general*/) { refuse(); }
std::unique_ptr<CudaGraph> capture_graph(Device /*device*/, FunctionRef<void()> /*work*/) { refuse(); }

}  // namespace fluxnn::detail
