// The simulated GPU's streams, events and graphs.
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "simulator/simulator.hpp"

struct CUgraph_st {
    std::vector<simulator::Work> work;
    float milliseconds = 0;
};

struct CUgraphExec_st {
    std::shared_ptr<const CUgraph_st> graph;
};

struct CUstream_st {
    int device = simulator::current_device();
    std::deque<simulator::Work> pending;
    std::size_t submitted = 0;
    std::size_t last_graph = 0;  ///< `submitted` just after it
    double clock = 0;            ///< when the last work will end
    std::unique_ptr<CUgraph_st> capture;
    cudaStream_t branch = nullptr;  ///< which has joined its capture
    bool ruined = false;

    void queue(simulator::Work work, float milliseconds = 0) {
        if (capture) {
            capture->work.push_back(std::move(work));
            capture->milliseconds += milliseconds;
        } else {
            pending.push_back(std::move(work));
            ++submitted;
            clock += milliseconds;
        }
    }
    std::size_t started() const { return submitted - pending.size(); }
    void run_until(std::size_t count) {
        if (started() < count) {
            const simulator::DeviceAccess access;
            while (started() < count) {
                const simulator::Work work = std::move(pending.front());
                pending.pop_front();
                work();
            }
        }
    }
};

struct CUevent_st {
    bool timed;
    cudaStream_t stream = nullptr;
    std::size_t position = 0;
    double time = 0;

    bool reached() const { return stream == nullptr || stream->started() >= position; }
    void reach() const {
        if (!reached()) {
            stream->run_until(position);
        }
    }
};

namespace simulator {
namespace {

struct Runtime {
    std::recursive_mutex mutex;
    Controls controls;
    std::set<cudaStream_t> streams;
};

Runtime& runtime() {
    static auto* const instance = new Runtime;
    return *instance;
}

constexpr int device_count = 2;

thread_local int chosen_device = 0;
thread_local cudaStream_t own_capture = nullptr;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

/// Ruins the stream's capture, if it has one.
bool interrupts_capture(cudaStream_t stream) { return stream->ruined = stream->capture != nullptr; }

/// As 90 for 9.0.
int capability() {
    const char* given = std::getenv("FLUXNN_SIMULATE_CAPABILITY");
    return given != nullptr ? std::stoi(given) : 90;
}

/// A branch's work runs as late as it may, when the capture's own stream waits for it.
cudaError_t wait_in_capture(cudaStream_t stream, cudaStream_t other) {
    if (other == own_capture && (!stream->capture || stream == other->branch)) {
        ++controls().branches;
        stream->capture = stream->capture ? std::move(stream->capture) : std::make_unique<CUgraph_st>();
        other->branch = stream;
    } else if (stream == own_capture && other == stream->branch) {
        std::ranges::move(std::exchange(other->capture->work, {}), std::back_inserter(stream->capture->work));
    } else {
        interrupts_capture(stream);
        return cudaErrorStreamCaptureIsolation;
    }
    return cudaSuccess;
}

}  // namespace

Controls& controls() { return runtime().controls; }

std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(runtime().mutex); }

bool fails(std::string_view call) {
    return controls().failing_call == call && !std::exchange(controls().failing_call, "").empty();
}

void submit(cudaStream_t stream, Work work, Addresses memory, float milliseconds, bool runs_when_counting) {
    stream->queue(
        [work = std::move(work), memory = std::move(memory), runs_when_counting, device = stream->device] {
            ++controls().operations;
            const auto opens = [&](const void* at) {
                return at == nullptr || open_memory(std::bit_cast<std::uint64_t>(at), device).history != nullptr;
            };
            if (!std::ranges::all_of(memory, opens)) {
                controls().sticky_error = cudaErrorIllegalAddress;
            }
            if (controls().sticky_error == cudaSuccess && (runs_when_counting || !controls().only_counts)) {
                work();
            }
        },
        milliseconds);
}

int current_device() { return chosen_device; }
bool is_capturing(cudaStream_t stream) { return stream->capture != nullptr; }

cudaError_t launch_status(cudaStream_t stream) {
    return stream->ruined                    ? cudaErrorStreamCaptureInvalidated
           : lacks_memory()                  ? cudaErrorMemoryAllocation
           : stream->device != chosen_device ? cudaErrorInvalidResourceHandle
                                             : controls().sticky_error;
}

bool lacks_memory() { return controls().free_bytes < controls().own_bytes; }

bool may_make_unsafe_call() {
    return own_capture == nullptr || capture_mode == cudaStreamCaptureModeRelaxed || !interrupts_capture(own_capture);
}

}  // namespace simulator

using namespace simulator;

const char* cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorLaunchFailure ? controls().kernel_fault.c_str() : "a failure of the simulated GPU";
}
const char* cudaGetErrorName(cudaError_t error) {
    thread_local std::string name;
    return (name = "error " + std::to_string(error)).c_str();
}
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* driverVersion) {
    *driverVersion = is_missing("libcuda.so.1") ? 0 : CUDART_VERSION;
    return cudaSuccess;
}
cudaError_t cudaGetDeviceCount(int* count) { return *count = device_count, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = chosen_device, cudaSuccess; }
cudaError_t cudaSetDevice(int device) {
    const auto held = lock();
    if (device < 0 || device >= device_count) {
        return cudaErrorInvalidDevice;
    }
    controls().contexts.insert(chosen_device = device);
    return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int /*device*/) {
    const bool is_major = attr == cudaDevAttrComputeCapabilityMajor;
    *value = is_major ? capability() / 10 : capability() % 10;
    return is_major || attr == cudaDevAttrComputeCapabilityMinor ? cudaSuccess : cudaErrorInvalidValue;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int /*device*/) {
    *prop = {};
    std::ranges::copy(std::string_view("a SIMULATED GPU"), prop->name);
    prop->major = capability() / 10;
    prop->minor = capability() % 10;
    prop->totalGlobalMem = Controls().free_bytes;
    return cudaSuccess;
}
/// A simulated card of another kind cannot translate the kernels' code.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* /*func*/) {
    *attr = {};
    attr->ptxVersion = 90;
    return capability() == 90 ? cudaSuccess : cudaErrorNoKernelImageForDevice;
}

cudaError_t cudaDeviceSynchronize() {
    const auto held = lock();
    ++controls().waits;
    for (cudaStream_t stream : runtime().streams) {
        if (stream->device == chosen_device && interrupts_capture(stream)) {
            return cudaErrorStreamCaptureUnsupported;
        }
        stream->run_until(stream->device == chosen_device ? stream->submitted : 0);
    }
    return controls().sticky_error;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) {
    const auto held = lock();
    runtime().streams.insert(*pStream = new CUstream_st);
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    const auto held = lock();
    ++controls().waits;
    if (interrupts_capture(stream) || !may_make_unsafe_call()) {
        return cudaErrorStreamCaptureUnsupported;
    }
    stream->run_until(stream->submitted);
    return fails("cudaStreamSynchronize") ? cudaErrorInvalidResourceHandle : controls().sticky_error;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    const auto held = lock();
    if (stream->capture || (event->stream != nullptr && event->stream->capture)) {
        return wait_in_capture(stream, event->stream);
    }
    stream->queue([then = *event] { then.reach(); });
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
    *event = new CUevent_st{(flags & cudaEventDisableTiming) == 0};
    return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    const auto held = lock();
    if (event->timed && stream->last_graph == stream->submitted && !stream->pending.empty()) {
        stream->pending.back() = [] {};  // a graph that is only being timed need not run, which spares most of a trial
    }
    *event = {event->timed, stream, stream->submitted, stream->clock};
    return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    const auto held = lock();
    return event->reached() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    const auto held = lock();
    controls().waits += event->reached() ? 0 : 1;
    event->reach();
    return may_make_unsafe_call() ? controls().sticky_error : cudaErrorStreamCaptureUnsupported;
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
    const auto held = lock();
    *ms = static_cast<float>(end->time - start->time);
    return !start->timed || !end->timed ? cudaErrorInvalidResourceHandle : cudaEventQuery(end);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
    std::swap(*mode, capture_mode);
    return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    auto held = lock();
    if (stream->capture || mode != cudaStreamCaptureModeThreadLocal) {
        return cudaErrorIllegalState;
    }
    ++controls().captures;
    stream->capture = std::make_unique<CUgraph_st>();
    own_capture = stream;
    held.unlock();
    if (controls().during_capture) {
        controls().during_capture();
    }
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
    const auto held = lock();
    if (std::exchange(own_capture, nullptr) != stream) {
        return cudaErrorStreamCaptureWrongThread;
    }
    std::unique_ptr<CUgraph_st> graph = std::move(stream->capture);
    cudaError_t status = std::exchange(stream->ruined, false) ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
    if (cudaStream_t branch = std::exchange(stream->branch, nullptr)) {
        const bool is_joined = std::exchange(branch->capture, nullptr)->work.empty();
        status = std::exchange(branch->ruined, false)  ? cudaErrorStreamCaptureInvalidated
                 : status == cudaSuccess && !is_joined ? cudaErrorStreamCaptureUnjoined
                                                       : status;
    }
    *pGraph = status == cudaSuccess ? graph.release() : nullptr;
    return status;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
    const auto held = lock();
    if (fails("cudaGraphInstantiateWithFlags")) {
        return cudaErrorInvalidValue;
    }
    if (lacks_memory()) {
        return cudaErrorMemoryAllocation;
    }
    ++controls().living_graphs;
    *pGraphExec = new CUgraphExec_st{std::make_shared<const CUgraph_st>(*graph)};
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
    const auto held = lock();
    --controls().living_graphs;
    delete graphExec;
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
    const auto held = lock();
    const auto run = [graph = graphExec->graph] {
        for (const Work& work : graph->work) {
            work();
        }
    };
    stream->queue(run, graphExec->graph->milliseconds);
    stream->last_graph = stream->submitted;
    return controls().sticky_error;
}
