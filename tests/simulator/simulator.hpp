// A SIMULATED GPU, on the host: the few calls of CUDA, cuBLAS and cuDNN that fluxnn makes, and an emulator (ptx/) for
// the kernels' own PTX. It tests the back end against our reading of NVIDIA's manuals, and says nothing about speed.
//
// It is as awkward as a GPU may be. Work runs only when something waits for it, and blocks in any order. New memory
// holds NaN, and the host cannot reach it. A kernel stops at a race or a stray access, and cuDNN's fastest engine is
// wrong. Tensor, window and operation descriptors go to the real cuDNN, which checks them without a device.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "simulator/ptx/emulator.hpp"

namespace simulator {

/// cuDNN's convolution engines, in the order of its suggestions.
enum Engine { wrong, lazy, unbuildable, slow, tensor_core, unrepeatable, fallback, engine_count };

struct KernelCost : ptx::Cost {
    std::string name;
    std::int64_t threads;
};

/// What tests may set and read.
struct Controls {
    std::size_t free_bytes = std::size_t{8} << 30;
    std::string failing_call;              ///< the next call of this name fails
    std::function<void()> during_capture;  ///< called once each capture has begun
    int cudnn_failure = 0;                 ///< if not 0, the status with which every cuDNN engine fails
    Engine crashing_engine = engine_count;
    cudaError_t sticky_error = cudaSuccess;  ///< which every wait and launch gives, once a kernel has crashed
    bool fused_relu_drops_nan = false;
    Engine uncapturable_engine = engine_count;
    /// Nothing is computed, and the host reads zeros. Large models can then be counted, and every trial passes.
    bool only_counts = false;
    std::string weakened_kernel;          ///< part of the name of those that have the next left out
    std::optional<int> left_out_barrier;  ///< as `ptx::Launch::left_out`
    bool has_engines = true;
    float bf16_time = 0.5;  ///< of a convolution, against that in float32
    bool pooling_is_wrong = false;
    std::size_t own_bytes = 0;  ///< what must be free for a handle to be made, a graph built or a kernel loaded

    int waits = 0;            ///< of the host for the device
    int kernel_launches = 0;  ///< by the host
    int operations = 0;       ///< kernels, copies and libraries' calls that have run, in graphs too
    int branches = 0;         ///< in captures
    std::optional<std::vector<KernelCost>> costs;  ///< each kernel that runs joins the list, if there is one
    std::string kernel_fault;                      ///< why the latest kernel to crash did
    int libraries_loaded = 0;                      ///< of generated code
    int fused_calls = 0;                           ///< convolutions and products with a library's epilogue
    int plans_built = 0;
    std::set<int> contexts;  ///< the devices that have been chosen
    int captures = 0;
    int living_graphs = 0;
    int engine_searches = 0;
    int uneven_convolutions = 0;
    Engine last_engine = engine_count;
    int last_product_bits = 0;  ///< the significant ones that it kept of float32 inputs
};

Controls& controls();

/// Whether FLUXNN_SIMULATE_MISSING, a list with commas, has a part of the name of this file or function.
bool is_missing(std::string_view file);

// The rest is for the simulator's own files.

/// Held throughout every simulated call.
std::unique_lock<std::recursive_mutex> lock();
/// Whether this is the call that a test has asked to fail.
bool fails(std::string_view call);

using Work = std::function<void()>;
using Addresses = std::vector<const void*>;
/// Queues an operation that takes this long on the stream's clock, or adds it to the stream's capture. It can reach
/// only the allocations that hold `memory`.
void submit(cudaStream_t stream, Work work, Addresses memory, float milliseconds = 0, bool runs_when_counting = false);
/// Why nothing can be launched on the stream now, if so.
cudaError_t launch_status(cudaStream_t stream);
int current_device();
bool is_capturing(cudaStream_t stream);
/// Whether there is too little memory for a call that takes some for itself.
bool lacks_memory();
/// Whether the calling thread may make a call that a capture forbids. If not, its capture is ruined.
bool may_make_unsafe_call();

/// While one lives, device memory can be opened.
class DeviceAccess {
public:
    DeviceAccess();
    ~DeviceAccess();
    DeviceAccess(const DeviceAccess&) = delete;
    DeviceAccess& operator=(const DeviceAccess&) = delete;
};

/// Lets the allocation that holds the address be read and written. It is empty if `device` has no such allocation.
ptx::Region open_memory(std::uint64_t address, int device);

/// Whether these bytes lie within one allocation.
bool is_device_memory(const void* pointer, std::size_t bytes);

/// Simulated functions of the driver, cuBLAS and cuDNN, by name.
using Symbols = std::map<std::string, void*, std::less<>>;
void add_driver(Symbols& symbols);
void add_cublas(Symbols& symbols);
void add_cudnn_graph(Symbols& symbols);
void add_cudnn_legacy(Symbols& symbols);
void* real_cudnn_symbol(const char* name);

/// What a cuDNN handle points to.
struct CudnnHandle {
    cudaStream_t stream = nullptr;
};

/// The relu of a library's epilogue.
inline double fused_relu(double x) { return x > 0 || (!(x <= 0) && !controls().fused_relu_drops_nan) ? x : 0; }

inline constexpr int float32_bits = 24;
inline constexpr int tf32_bits = 11;
inline constexpr int bf16_bits = 8;

/// With only this many significant bits.
float rounded_to(int bits, float value);

}  // namespace simulator

/// Adds the simulated function, whose type must be that of the real one.
#define SIMULATE(real, simulated) symbols[#real] = reinterpret_cast<void*>(static_cast<decltype(&(real))>(simulated))
#define REAL_CUDNN(function) reinterpret_cast<decltype(&(function))>(real_cudnn_symbol(#function))
