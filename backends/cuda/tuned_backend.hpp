#pragma once

#include "cuda/conv_plan.hpp"
#include "cuda/device_backend.hpp"
#include "cuda/engine_checks.hpp"

namespace fluxnn::detail::cuda {

/// cuDNN's only epilogue is a bias and a relu together, after the forward pass.
inline bool cudnn_can_fuse(const op::Convolve& how, const OpCall& call) {
    return how.pass == ConvPass::forward && how.relu && !call.inputs[op::Convolve::bias].is_none();
}

/// Fused formulas and the kernels of cuda/kernels/, and NVIDIA's libraries wherever they have been seen to give the
/// general path's result.
class TunedBackend : public DeviceBackend {
public:
    using DeviceBackend::DeviceBackend;

    bool lower(const OpCall& call) override;
    bool fuses() const override { return true; }
    std::unique_ptr<Kernel> prepare_formula(FusedFormula fused, std::unique_ptr<Kernel> head) override;
    std::unique_ptr<Kernel> prepare_series(std::span<const FusedFormula* const> series) override;
    void run(const OpCall& call) override;

    Layout window_layout(const Tensor& /*image*/) const override { return Layout::channels_last; }
    Tensor room_for_argmax(const Tensor& pooled, const Geometry& geometry) const override;

private:
    void run(const op::Matmul& how, const OpCall& call);
    void run(const op::Convolve& how, const OpCall& given);
    void run(const op::Pool& how, const OpCall& call);
    void run(const op::PoolGradient& how, const OpCall& call);

    std::shared_ptr<const ConvPlan> plan_for(const ConvCall& call, Layout layout, bool has_bias_and_relu);
    /// Writes `y`, or for the `backward` pass `x`. False, with nothing done, where cuDNN would give another result.
    bool try_pooling(const Tensor& x, const Tensor& y, const PoolGeometry& geometry, bool backward);

    EngineChecks<std::shared_ptr<const ConvPlan>> plans_;  ///< null where no engine passed
    EngineChecks<ConvEngine> best_engines_;                ///< of the searches, for inputs of about the same size
    EngineChecks<bool> poolings_;
    EngineChecks<std::optional<cublasLtMatmulAlgo_t>> products_;  ///< with an epilogue
};

}  // namespace fluxnn::detail::cuda
