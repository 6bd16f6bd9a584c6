// How an op calls its kernel.
#pragma once

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/trace.hpp>

#include <chrono>

namespace fluxnn::detail {

/// Reports the time that it lives to the calling thread's Profiler, if there is one.
class Timed {
public:
    Timed(const char* op, const Tensor& result, double flops = 0);
    /// Call after the kernel. A kernel that throws is not reported.
    void stop() const;

private:
    const char* op_;
    const Tensor& result_;
    double flops_;
    std::chrono::steady_clock::time_point start_;
};

/// A Profiler waits for every kernel, so a step cannot be recorded while one lives.
bool is_profiling();
/// Whether a tape is being walked on this thread.
bool in_backward_pass();

/// Calls `kernel(backend, result)` unless the result is empty or only a shape, and returns the result.
template <class Kernel>
Tensor compute(const char* op, Tensor result, const Kernel& kernel, double flops = 0) {
    if (has_data(result)) {
        const Timed timed(op, result, flops);
        kernel(backend_of(result), result);
        timed.stop();
    } else {
        trace_name(op, result);
    }
    return result;
}

}  // namespace fluxnn::detail
