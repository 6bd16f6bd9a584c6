// The largest fused formula that a GPU runs. Its description is a kernel's argument, and its values lie on each
// thread's stack.
#pragma once

namespace fluxnn::detail::gpu_limits {

inline constexpr int most_terms = 64;
/// All are over the same elements. A mean and its variance count as two.
inline constexpr int most_reductions = 4;
/// In the walks of all its element-wise operands, those aside that are dense or a single number.
inline constexpr int most_axes = 32;

}  // namespace fluxnn::detail::gpu_limits
