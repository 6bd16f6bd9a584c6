#pragma once

#include "cuda/conv_plan.hpp"
#include "cuda/device_backend.hpp"
#include "cuda/engine_checks.hpp"

namespace fluxnn::detail::cuda {

/// Fused formulas and the kernels of cuda/kernels/, and NVIDIA's libraries wherever they have been seen to give the
/// general path's result.
class TunedBackend : public DeviceBackend {
public:
    TunedBackend(Device device, DeviceBackend& general) : DeviceBackend(device), general_(general) {}

    bool lower(const OpCall& call) override;
    bool fuses() const override { return true; }
    std::unique_ptr<Kernel> prepare_formula(FusedFormula fused, std::unique_ptr<Kernel> head) override;
    void run_plain(const OpCall& call) override;

    Layout window_layout(const Tensor& /*image*/) const override { return Layout::channels_last; }
    Tensor room_for_argmax(const Tensor& pooled, const Geometry& geometry) const override;

    void matmul(const Tensor& out, const Tensor& a, const Tensor& b, const Epilogue& epilogue) override;
    void conv_forward(const Tensor& y, const Tensor& x, const Tensor& weight, const ConvGeometry& geometry,
                      const Epilogue& epilogue) override;
    void conv_backward_data(const Tensor& dx, const Tensor& dy, const Tensor& weight, const ConvGeometry& geometry,
                            const Epilogue& epilogue) override;
    void conv_backward_filter(const Tensor& dweight, const Tensor& x, const Tensor& dy,
                              const ConvGeometry& geometry) override;
    void pool_forward(const Tensor& y, const Tensor& values, const Tensor& x, const PoolGeometry& geometry) override;
    void pool_backward(const Tensor& dx, const Tensor& dy, const Tensor& x, const PoolGeometry& geometry) override;
    void update(UpdateRule rule, std::span<const UpdateItem> items) override;

private:
    /// The epilogue is for a forward pass only.
    void convolve(const ConvCall& call, const Epilogue& epilogue = {});
    std::shared_ptr<const ConvPlan> plan_for(const ConvCall& call, Layout layout, bool has_bias_and_relu);
    /// Writes `y`, or for the `backward` pass `x`. False, with nothing done, where cuDNN would give another result.
    bool try_pooling(const Tensor& x, const Tensor& y, const PoolGeometry& geometry, bool backward);

    DeviceBackend& general_;
    EngineChecks<std::shared_ptr<const ConvPlan>> plans_;  ///< null where no engine passed
    EngineChecks<ConvEngine> winners_;                     ///< of the searches, for inputs of about the same size
    EngineChecks<bool> poolings_;
    EngineChecks<std::optional<cublasLtMatmulAlgo_t>> products_;  ///< with an epilogue
};

}  // namespace fluxnn::detail::cuda
