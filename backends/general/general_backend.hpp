// The files in this folder are compiled once for each kind of device, against that device's launch.hpp. So the CPU's
// general path and the GPU's own kernels are the same source.
#pragma once

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/fault.hpp>

#include "launch.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {

/// `y` with length 1 on these axes of `x`, whether or not it had them.
inline Tensor with_kept_axes(const Tensor& y, const Tensor& x, AxisSet axes) {
    Shape shape = x.shape();
    for (const Index axis : axes.list()) {
        shape[axis] = 1;
    }
    return y.shape() == shape ? y : reshaped(y, shape);
}

/// A plain kernel for every op, geometry and type. Each result is written by one work item, so none needs atomics
/// and all repeat bit for bit.
class GeneralBackend : public Backend {
public:
    void run_plain(const OpCall& call) override;
    /// The kernel of an op that has no function below. Each is a specialisation in one of this folder's files.
    template <class Kind>
    void run(const Kind& how, const OpCall& call);

    void fill(const Tensor& out, Scalar value) override;
    void copy(const Tensor& out, const Tensor& x) override;
    void random(const Tensor& out, const RandomDraw& draw, const Tensor& base) override;
    void shuffle(const Tensor& out, const Tensor& uniform) override;

    void binary(const Tensor& out, BinaryOp op, const Tensor& a, const Tensor& b) override;
    void reduce(const Tensor& out, ReduceOp op, const Tensor& x) override;

    void argsort(const Tensor& out, const Tensor& x, Index axis, bool descending) override;

    Layout window_layout(const Tensor& image) const override { return image.layout(); }
    void conv_forward(const Tensor& y, const Tensor& x, const Tensor& weight, const ConvGeometry& geometry,
                      const Epilogue& epilogue) override;
    void conv_backward_data(const Tensor& dx, const Tensor& dy, const Tensor& weight, const ConvGeometry& geometry,
                            const Epilogue& epilogue) override;
    void conv_backward_filter(const Tensor& dweight, const Tensor& x, const Tensor& dy,
                              const ConvGeometry& geometry) override;
    void pool_forward(const Tensor& y, const Tensor& values, const Tensor& x, const PoolGeometry& geometry) override;
    void pool_backward(const Tensor& dx, const Tensor& dy, const Tensor& x, const PoolGeometry& geometry) override;

    void normalise(const Tensor& y, const Tensor& x, const Normalisation& norm) override;
    void batch_norm(const Tensor& y, const Tensor& x, const Normalisation& norm) override;
    void batch_norm_backward(const NormGradients& out, const Tensor& dy, const Tensor& x, const Tensor& y,
                             const Normalisation& norm) override;

    void update(UpdateRule rule, std::span<const UpdateItem> items) override;
    /// Leaves ClipNorm's norm in each item's numbers: that of its own gradient, or of all of them.
    void measure_norms(std::span<const UpdateItem> items, bool global);

protected:
    /// Applies an epilogue in place, with the bias along `axis`: for after a library's product.
    static void apply_epilogue(const Tensor& y, const Epilogue& epilogue, Index axis);

    /// The calling thread's fault record, in the device's memory.
    virtual Fault* fault_record() = 0;
    /// Called after a kernel that may have left a fault. Throws it if that needs no wait.
    virtual void report_fault() = 0;
};

}  // namespace fluxnn::detail::FLUXNN_TARGET
