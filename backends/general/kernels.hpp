// The files in this folder are compiled once for each kind of device, against that device's launch.hpp. So the CPU's
// general path and the GPU's own kernels are the same source.
#pragma once

#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/fault.hpp>

#include "launch.hpp"

namespace fluxnn::detail::FLUXNN_TARGET {

// A plain kernel for every op, geometry and type. Each result is written by one work item, so none needs atomics and
// all repeat bit for bit.
void run_plain(const op::Fill& how, const OpCall& call);
void run_plain(const op::Copy& how, const OpCall& call);
void run_plain(const op::Random& how, const OpCall& call);
void run_plain(const op::Shuffle& how, const OpCall& call);
void run_plain(const op::IndexMap& how, const OpCall& call);
void run_plain(const op::Unary& how, const OpCall& call);
void run_plain(const op::Binary& how, const OpCall& call);
void run_plain(const op::Bitwise& how, const OpCall& call);
void run_plain(const op::Compare& how, const OpCall& call);
void run_plain(const op::Select& how, const OpCall& call);
void run_plain(const op::Reduce& how, const OpCall& call);
void run_plain(const op::Cumsum& how, const OpCall& call);
void run_plain(const op::Cumprod& how, const OpCall& call);
void run_plain(const op::SearchSorted& how, const OpCall& call);
void run_plain(const op::ArgExtreme& how, const OpCall& call);
void run_plain(const op::Argsort& how, const OpCall& call);
void run_plain(const op::Softmax& how, const OpCall& call);
void run_plain(const op::Matmul& how, const OpCall& call);  // each device has its own
void run_plain(const op::Convolve& how, const OpCall& call);
void run_plain(const op::Pool& how, const OpCall& call);
void run_plain(const op::PoolGradient& how, const OpCall& call);
inline void run_plain(const op::HostCall& how, const OpCall& call) { how.kernel(call); }

// These can leave a fault, in a record in the device's memory.
void run_plain(const op::Gather& how, const OpCall& call, Fault* fault);
void run_plain(const op::ScatterAdd& how, const OpCall& call, Fault* fault);
void run_plain(const op::Scatter& how, const OpCall& call, Fault* fault);
void run_plain(const op::CrossEntropy& how, const OpCall& call, Fault* fault);
void run_plain(const op::Require& how, const OpCall& call, Fault* fault);
void run_plain(const op::CheckFinite& how, const OpCall& call, Fault* fault);
void run_plain(const op::Update& how, const OpCall& call, Fault* fault);

/// Runs whichever of those the op has.
void run_plain(const OpCall& call, Fault* fault);

/// Leaves ClipNorm's norm in each item's numbers: that of its own gradient, or of all of them.
void measure_norms(std::span<const UpdateItem> items, bool global, Fault* fault);

/// Runs an op's general kernel at once, as a part of another kernel.
template <class Kind>
void run_general(const Kind& how, Operands outputs, Operands inputs = {}) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the name is a literal
    run_plain(how, {Kind::facts.name.data(), how, outputs, inputs});
}

/// Applies an epilogue in place, with the bias along `axis`: for after a library's product.
void apply_epilogue(const Tensor& y, const Epilogue& epilogue, Index axis);

/// Over the lines of a cross-entropy's logits, derivatives, losses and classes.
inline StridedLoop<4> class_lines(const op::CrossEntropy& how, const OpCall& call) {
    const Tensor& logits = call.inputs[op::CrossEntropy::logits];
    const Tensor& classes = call.inputs[op::CrossEntropy::classes];
    const Tensor& derivatives = call.outputs[op::CrossEntropy::derivatives];
    return line_loop(how.axis, logits, derivatives.is_none() ? logits : derivatives,
                     reshaped(call.outputs[op::CrossEntropy::loss], classes.shape()), classes);
}

/// How far apart the elements of a line are, or 0 for none.
inline Index step_along(const Tensor& x, Index axis) { return x.is_none() ? 0 : x.strides()[axis]; }

}  // namespace fluxnn::detail::FLUXNN_TARGET
