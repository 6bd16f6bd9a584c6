#pragma once

#include "cuda/conv_plan.hpp"
#include "cuda/device_backend.hpp"
#include "cuda/trial.hpp"

namespace fluxnn::detail::cuda {

/// cuDNN wherever it has been seen to give the general path's result, and the general path elsewhere.
class CudnnBackend : public DeviceBackend {
public:
    CudnnBackend(Device device, DeviceBackend& general) : DeviceBackend(device), general_(general) {}

    void conv_forward(const Tensor& y, const Tensor& x, const Tensor& weight, const ConvGeometry& geometry,
                      const Epilogue& epilogue) override;
    void conv_backward_data(const Tensor& dx, const Tensor& dy, const Tensor& weight, const ConvGeometry& geometry,
                            const Epilogue& epilogue) override;
    void conv_backward_filter(const Tensor& dweight, const Tensor& x, const Tensor& dy,
                              const ConvGeometry& geometry) override;
    void pool_forward(const Tensor& y, const Tensor& values, const Tensor& x, const PoolGeometry& geometry) override;
    void pool_backward(const Tensor& dx, const Tensor& dy, const Tensor& x, const PoolGeometry& geometry) override;
    void batch_norm(const Tensor& y, const Tensor& x, const Normalisation& norm) override;
    void batch_norm_backward(const NormGradients& out, const Tensor& dy, const Tensor& x, const Tensor& y,
                             const Normalisation& norm) override;

private:
    void convolve(const ConvCall& call);
    /// Writes `y`, or for the `backward` pass `x`. False, with nothing done, where cuDNN would give another result.
    bool try_pooling(const Tensor& x, const Tensor& y, const PoolGeometry& geometry, bool backward);
    bool cudnn_normalises(const Tensor& x);

    DeviceBackend& general_;
    Trials<std::shared_ptr<const ConvPlan>> plans_;  ///< null where no engine passed
    Trials<bool> poolings_;
    Trials<bool> norms_;
};

}  // namespace fluxnn::detail::cuda
