// Capturing a thread's kernels as a CUDA graph.
#include <fluxnn/internal/backends.hpp>

#include "cuda/memory.hpp"
#include "cuda/stream.hpp"

namespace fluxnn::detail {
namespace cuda {
namespace {

Owned<cudaGraph_t> capture_work(Stream& stream, StreamCapture& capture, FunctionRef<void()> work) {
    const PostponeFrees postponed;
    stream.begin_capture(capture);
    std::exception_ptr failure;
    const auto attempt = [&](FunctionRef<void()> part) {
        try {
            part();
        } catch (...) {
            failure = failure ? failure : std::current_exception();
        }
    };
    attempt(work);
    attempt([&] { stream.join_branch(); });  // even after a failure: CUDA ends only a capture whose streams have met
    cudaGraph_t captured = nullptr;
    const cudaError_t status = stream.end_capture(captured);
    Owned<cudaGraph_t> graph(status == cudaSuccess ? captured : nullptr, cudaGraphDestroy);
    if (status == cudaErrorStreamCaptureInvalidated) {
        // A library's call can do this, or any thread's wait for the whole device. Nothing has run.
        cudaGetLastError();
        throw CannotCapture("CUDA gave up the capture");
    }
    if (failure) {
        cudaGetLastError();
        std::rethrow_exception(failure);
    }
    check(status, "cudaStreamEndCapture");
    return graph;
}

class CapturedGraph final : public CudaGraph {
public:
    CapturedGraph(Device device, FunctionRef<void()> work)
        : device_(device), capture_{make_allocator(device, false), make_allocator(device, false)} {
        const Owned<cudaGraph_t> graph = capture_work(Stream::of(device), capture_, work);
        cudaGraphExec_t executable = nullptr;
        FLUXNN_CUDA(cudaGraphInstantiateWithFlags, &executable, graph.get(), 0);
        executable_.reset(executable);
    }

    void launch() override {
        Stream& stream = Stream::of(device_);
        for (const std::shared_ptr<Storage>& storage : capture_.outside) {
            stream.claim(storage);
        }
        FLUXNN_CUDA(cudaGraphLaunch, executable_.get(), stream.handle());
        stream.note_work();
    }

private:
    Device device_;
    StreamCapture capture_;
    Owned<cudaGraphExec_t> executable_{nullptr, cudaGraphExecDestroy};
};

}  // namespace
}  // namespace cuda

std::unique_ptr<CudaGraph> capture_graph(Device device, FunctionRef<void()> work) {
    return std::make_unique<cuda::CapturedGraph>(device, work);
}

void run_on_branch(Device device, FunctionRef<void()> work) { cuda::Stream::of(device).run_on_branch(work); }
void join_branch(Device device) { cuda::Stream::of(device).join_branch(); }

}  // namespace fluxnn::detail
