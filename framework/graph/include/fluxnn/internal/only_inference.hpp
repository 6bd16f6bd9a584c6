// fluxnn::runtime is compiled with FLUXNN_ONLY_INFERENCE. Nothing then calls what only training needs, and so the
// linker leaves it out.
#pragma once

#include <fluxnn/internal/op_kinds.hpp>

namespace fluxnn::detail {

#ifdef FLUXNN_ONLY_INFERENCE
inline constexpr bool can_train = false;
#else
inline constexpr bool can_train = true;
#endif

template <class Kind, class... Others>
inline constexpr bool is_among = (std::is_same_v<Kind, Others> || ...);

/// A saved model can hold none of the listed ops.
template <class Kind>
inline constexpr bool has_kernels =
    can_train ||
    !is_among<Kind, op::Shuffle, op::SumRows, op::CrossEntropy, op::PoolGradient, op::BatchNorm, op::BatchNormGradient,
              op::RecurGradient, op::AttendGradient, op::CheckFinite, op::Update, op::Fourier>;

}  // namespace fluxnn::detail
