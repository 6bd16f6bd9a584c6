// The ops that a back end with fused formulas does as formulas, which a plan can then fuse with their neighbours.
#pragma once

#include <fluxnn/internal/op.hpp>

namespace fluxnn::detail {

/// Emits fused formulas in place of a norm, an epilogue's gradient or a reduction of scattered axes. False for any
/// other op.
bool lower_to_formulas(const OpCall& call);

}  // namespace fluxnn::detail
