// The kernels in cuda/kernels/, which are written for a GPU alone.
#pragma once

#include "general/kernels.hpp"

namespace fluxnn::detail::cuda {

void run_op(const op::Reduce& how, const OpCall& call);
void run_op(const op::Cumsum& how, const OpCall& call);
void run_op(const op::Argsort& how, const OpCall& call);
void run_op(const op::Softmax& how, const OpCall& call);
void run_op(const op::ArgExtreme& how, const OpCall& call);
void run_op(const op::CrossEntropy& how, const OpCall& call, Fault* fault);
void run_op(const op::ScatterAdd& how, const OpCall& call, Fault* fault);
void run_op(const op::Scatter& how, const OpCall& call, Fault* fault);
void run_op(const op::Update& how, const OpCall& call, Fault* fault);
void run_op(const op::PadConstant& how, const OpCall& call);
void run_op(const op::Recur& how, const OpCall& call);
void run_op(const op::RecurGradient& how, const OpCall& call);
void run_op(const op::Attend& how, const OpCall& call);
void run_op(const op::AttendGradient& how, const OpCall& call);

/// As `measure_norms`.
void measure_gradient_norms(std::span<const UpdateItem> items, bool global, Fault* fault);

/// The stable order along an axis of indices from 0 to before `targets`. Any others come first or last.
Tensor order_of_indices(const Tensor& index, Index axis, Index targets);

/// Whether `convolve_depthwise` can do it.
bool has_depthwise_kernel(const op::Convolve& how, const OpCall& call);
/// A depthwise weight with each tap's channels side by side: itself, or an emitted copy.
Tensor with_taps_first(const Tensor& weight);
void convolve_depthwise(const op::Convolve& how, const OpCall& call);

/// Whether the next two can do a max pool with this window and a result of this shape.
bool has_max_pool(const Shape& pooled, const Geometry& window);
/// Of channels-last images. `argmax` may be none.
void max_pool(const Tensor& y, const Tensor& argmax, const Tensor& x, const Geometry& window);
/// With a `y`, the windows at which that is not positive pass nothing back.
void max_pool_gradient(const Tensor& dx, const Tensor& dy, const Tensor& argmax, const Tensor& y,
                       const Geometry& window);

/// Of dense float32 tensors, in the order of their memory. Both sides are aligned.
void narrow_to_bfloat16(std::uint16_t* to, const Tensor& x);
void widen_from_bfloat16(const Tensor& y, const std::uint16_t* from);

/// The compute capabilities that the kernels were compiled for, as 90 for 9.0.
std::vector<int> compiled_architectures();
/// One of the kernels, about which CUDA can be asked.
const void* sample_kernel();

}  // namespace fluxnn::detail::cuda
