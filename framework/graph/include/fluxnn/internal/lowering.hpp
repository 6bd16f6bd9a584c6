// Lowering: an op that its device has no kernel for becomes ops that it has kernels for.
#pragma once

#include <fluxnn/internal/op.hpp>

namespace fluxnn::detail {

/// Emits other ops in place of this one, or gives false if its back end takes it as it is. It reads no values.
bool lower(const OpCall& call);

/// The lowering that back ends with fused formulas share: they expand all but the formulas that take one pass.
bool lower_to_formulas(const OpCall& call);

}  // namespace fluxnn::detail
