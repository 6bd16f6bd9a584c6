// The files in this folder are compiled once for each kind of device, against that device's launch.hpp. So the CPU's
// general path and the GPU's own kernels are the same source.
#pragma once

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/fault.hpp>

#include "launch.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {

/// A plain kernel for every op, geometry and type. Each result is written by one work item, so none needs atomics
/// and all repeat bit for bit.
class GeneralBackend : public Backend {
public:
    void run(const OpCall& call) override;
    Layout window_layout(const Tensor& image) const override { return image.layout(); }

    static void run(const op::Fill& how, const OpCall& call);
    static void run(const op::Copy& how, const OpCall& call);
    static void run(const op::Random& how, const OpCall& call);
    static void run(const op::Shuffle& how, const OpCall& call);
    static void run(const op::IndexMap& how, const OpCall& call);
    static void run(const op::Unary& how, const OpCall& call);
    static void run(const op::Binary& how, const OpCall& call);
    static void run(const op::Compare& how, const OpCall& call);
    static void run(const op::Select& how, const OpCall& call);
    static void run(const op::Reduce& how, const OpCall& call);
    static void run(const op::Cumsum& how, const OpCall& call);
    static void run(const op::ArgExtreme& how, const OpCall& call);
    static void run(const op::Argsort& how, const OpCall& call);
    static void run(const op::Softmax& how, const OpCall& call);
    static void run(const op::Matmul& how, const OpCall& call);  // each device has its own
    static void run(const op::Convolve& how, const OpCall& call);
    static void run(const op::Pool& how, const OpCall& call);
    static void run(const op::PoolGradient& how, const OpCall& call);

    // These can leave a fault.
    void run(const op::Gather& how, const OpCall& call);
    void run(const op::ScatterAdd& how, const OpCall& call);
    void run(const op::Scatter& how, const OpCall& call);
    void run(const op::CrossEntropy& how, const OpCall& call);
    void run(const op::Require& how, const OpCall& call);
    void run(const op::CheckFinite& how, const OpCall& call);
    void run(const op::Update& how, const OpCall& call);

    /// Leaves ClipNorm's norm in each item's numbers: that of its own gradient, or of all of them.
    void measure_norms(std::span<const UpdateItem> items, bool global);

protected:
    /// The calling thread's fault record, in the device's memory.
    virtual Fault* fault_record() = 0;
    /// Called after a kernel that may have left a fault. Throws it if that needs no wait.
    virtual void report_fault() = 0;
};

/// Runs an op's general kernel at once, as a part of another kernel.
template <class Kind>
void run_general(const Kind& how, Operands outputs, Operands inputs = {}) {
    GeneralBackend::run(how, {Kind::facts.name.data(), how, outputs, inputs});
}

/// Applies an epilogue in place, with the bias along `axis`: for after a library's product.
void apply_epilogue(const Tensor& y, const Epilogue& epilogue, Index axis);

}  // namespace fluxnn::detail::FLUXNN_TARGET
