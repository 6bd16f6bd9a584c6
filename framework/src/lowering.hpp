// The ops that a back end with chains does as formulas, which a plan can then fuse with their neighbours.
#pragma once

#include <fluxnn/internal/op.hpp>

namespace fluxnn::detail {

/// Emits chains in place of a norm, an epilogue's gradient or a reduction of scattered axes. False for any other op.
bool lower_to_chains(const OpCall& call);

}  // namespace fluxnn::detail
