#pragma once

#include <fluxnn/device.hpp>
#include <fluxnn/internal/op.hpp>

#include <chrono>
#include <string_view>

namespace fluxnn::detail {

/// Times a kernel for the calling thread's Profiler. It is false, and does nothing, if there is none.
class Timed {
public:
    explicit Timed(Device device);

    explicit operator bool() const { return on_; }
    /// Call after the kernel. A kernel that throws is not reported.
    void report(std::string_view op, const Shape& shape, Phase phase, double flops) const;

private:
    Device device_;
    bool on_;
    std::chrono::steady_clock::time_point start_;
};

}  // namespace fluxnn::detail
