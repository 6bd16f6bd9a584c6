#pragma once

#include <fluxnn/anomaly.hpp>
#include <fluxnn/internal/op.hpp>

namespace fluxnn::detail {

/// Runs the op at once, and throws if its result holds a NaN.
void emit_and_inspect(const OpCall& call);

}  // namespace fluxnn::detail
