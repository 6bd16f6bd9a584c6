// A SIMULATED GPU, on the host: the few calls of the CUDA runtime, cuBLAS and cuDNN that fluxnn makes. It tests the
// back end's own logic against our reading of NVIDIA's manuals, and says nothing about a real card or its speed.
//
// It is as awkward as a GPU may be. Work runs only when something waits for it, and threads in any order. New memory
// holds NaN, and lies between pages that nothing may touch. The host cannot reach it, nor a kernel the host's or
// another card's. Functions such as exp are off in the last bit, and cuDNN's fastest engine is wrong. Tensor, window
// and operation descriptors go to the real cuDNN, which checks them without a device.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace simulator {

/// cuDNN's convolution engines, in the order of its suggestions.
enum Engine { wrong, lazy, unbuildable, slow, tensor_core, unrepeatable, fallback, engine_count };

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
    /// Only a few thread blocks run, and the host reads zeros. Large models can then be counted, and every trial
    /// passes.
    bool only_counts = false;
    bool has_engines = true;
    bool pooling_is_wrong = false;
    std::size_t own_bytes = 0;  ///< what must be free for a handle to be made, a graph built or a kernel loaded

    int waits = 0;            ///< of the host for the device
    int kernel_launches = 0;  ///< by the host
    int operations = 0;       ///< kernels, copies and libraries' calls that have run, in graphs too
    int branches = 0;         ///< in captures
    /// The most elements that a thread has taken, in a kernel of fewer than `many_threads`.
    std::int64_t serial_elements = 0;
    int fused_calls = 0;  ///< convolutions and products with a library's epilogue
    int plans_built = 0;
    std::set<int> contexts;  ///< the devices that have been chosen
    int captures = 0;
    int living_graphs = 0;
    int engine_searches = 0;
    int uneven_convolutions = 0;
    Engine last_engine = engine_count;
    bool last_product_tf32 = false;
};

Controls& controls();

inline constexpr std::int64_t many_threads = 4096;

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
void submit(cudaStream_t stream, Work work, Addresses memory, float milliseconds = 0, bool is_small = false);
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

/// Lets the allocation that holds `pointer` be read and written. False if `device` has no such allocation.
bool open_memory(const void* pointer, int device);
/// Gives those of a kernel's words that are a device's addresses, and spoils those that are the host's. They cannot
/// just be refused, since the padding between members holds whatever was on the stack.
Addresses scan_arguments(Addresses& words);

/// Whether these bytes lie within one allocation.
bool is_device_memory(const void* pointer, std::size_t bytes);

/// Whether the calling thread is running one of our kernels.
inline thread_local bool in_kernel = false;

/// Simulated functions of cuBLAS and cuDNN, by name.
using Symbols = std::map<std::string, void*, std::less<>>;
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

/// A float with TF32's precision.
float round_to_tf32(float value);

}  // namespace simulator

/// Adds the simulated function, whose type must be that of the real one.
#define SIMULATE(real, simulated) symbols[#real] = reinterpret_cast<void*>(static_cast<decltype(&(real))>(simulated))
#define REAL_CUDNN(function) reinterpret_cast<decltype(&(function))>(real_cudnn_symbol(#function))
