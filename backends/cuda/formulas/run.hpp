#pragma once

#include <fluxnn/internal/fused_formula.hpp>

namespace fluxnn::detail::cuda {

/// Runs fused formulas as if one after another. Neighbours become one generated kernel if they are independent, or if
/// the later one is small.
void run_formulas(std::span<const FusedFormula> series);

}  // namespace fluxnn::detail::cuda
