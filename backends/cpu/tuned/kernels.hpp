// How each op gets its tuned kernel. A null one leaves the op to the general path.
#pragma once

#include "cpu/tuned/simd/simd.hpp"
#include "cpu/tuned_backend.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

using Prepared = std::unique_ptr<Kernel>;

Prepared kernel_for(const op::Copy& how, const OpCall& call);
Prepared kernel_for(const op::Random& how, const OpCall& call);
Prepared kernel_for(const op::Gather& how, const OpCall& call);
Prepared kernel_for(const op::ScatterAdd& how, const OpCall& call);
Prepared kernel_for(const op::Scatter& how, const OpCall& call);
Prepared kernel_for(const op::SumRows& how, const OpCall& call);
Prepared kernel_for(const op::Softmax& how, const OpCall& call);
Prepared kernel_for(const op::CrossEntropy& how, const OpCall& call);
Prepared kernel_for(const op::Matmul& how, const OpCall& call);
Prepared kernel_for(const op::Convolve& how, const OpCall& call);
Prepared kernel_for(const op::Pool& how, const OpCall& call);
Prepared kernel_for(const op::PoolGradient& how, const OpCall& call);
Prepared kernel_for(const op::Recur& how, const OpCall& call);
Prepared kernel_for(const op::RecurGradient& how, const OpCall& call);
Prepared kernel_for(const op::Attend& how, const OpCall& call);
Prepared kernel_for(const op::AttendGradient& how, const OpCall& call);
Prepared kernel_for(const op::Fourier& how, const OpCall& call);
Prepared kernel_for(const op::WeightProduct& how, const OpCall& call);
Prepared kernel_for(const op::WeightRows& how, const OpCall& call);
Prepared kernel_for(const op::ShortCopy& how, const OpCall& call);
Prepared kernel_for(const op::CheckFinite& how, const OpCall& call);
Prepared kernel_for(const op::Update& how, const OpCall& call);

/// Whether a vector load may run past the end of `x`.
inline bool has_slack(const Tensor& x) { return !x.data().storage->is_borrowed(); }

inline bool is_real(const Tensor& x) { return x.dtype() == dtype_of<Real>; }

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
