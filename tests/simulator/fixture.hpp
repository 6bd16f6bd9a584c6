// What the simulator's own suites share.
#pragma once

#include <fluxnn/gpu.hpp>
#include <fluxnn/internal/backend.hpp>

#include "simulator/simulator.hpp"
#include "support/plans.hpp"

namespace simulator {

using Tensors = std::vector<fluxnn::Tensor>;

/// Each element less the next, with a zero after the end: padding (0, 1). With a bias, a relu follows.
inline fluxnn::Tensor differences(const fluxnn::Tensor& x,
                                  const fluxnn::Tensor& weight = test::values({1, 1, 2}, {1, -1}),
                                  const fluxnn::Tensor& bias = {}) {
    using namespace fluxnn::detail;
    const AxisGeometry axis{.input = x.size(), .output = x.size(), .kernel = 2, .after = 1};
    return emitted("conv", op::Convolve{op::Convolve::Pass::forward, {{1, {axis}}}, !bias.is_none()}, empty_like(x),
                   {x, weight, bias});
}

/// Each length has plans of its own.
inline test::Outcome convolves(std::int64_t length) {
    std::vector<double> expected(length, -1);
    expected.back() = static_cast<double>(length) - 1;
    return test::holds(differences(fluxnn::detail::reshaped(arange(length, test::on_device()), {1, 1, length})),
                       expected);
}

inline fluxnn::Tensor squared(const fluxnn::Tensor& x) {
    using namespace fluxnn::detail;
    return emitted("matmul", op::Matmul{}, empty_like(x), {x, x});
}

/// The calls of the reported fall-backs that mention both.
inline std::int64_t fallbacks(std::string_view op, std::string_view cause = "") {
    std::int64_t calls = 0;
    for (const fluxnn::GpuFallback& fallback : fluxnn::gpu_fallbacks()) {
        calls += test::mentions(fallback.op, op) && test::mentions(fallback.cause, cause) ? fallback.calls : 0;
    }
    return calls;
}

/// Undoes what a test has set. No real process recovers from a sticky error like this.
struct Fixture {
    Controls at_start = controls();

    ~Fixture() {
        fluxnn::allow_tf32(false);
        fluxnn::allow_bf16(false);
        fluxnn::require_determinism(false);
        Controls& now = controls();
        now.has_engines = true;
        now.pooling_is_wrong = now.fused_relu_drops_nan = false;
        now.own_bytes = 0;
        now.bf16_time = Controls().bf16_time;
        now.left_out_barrier.reset();
        now.costs.reset();
        now.cudnn_failure = 0;
        now.crashing_engine = now.uncapturable_engine = engine_count;
        now.sticky_error = cudaSuccess;
        now.during_capture = nullptr;
        now.free_bytes = Controls().free_bytes;
    }
};

}  // namespace simulator
