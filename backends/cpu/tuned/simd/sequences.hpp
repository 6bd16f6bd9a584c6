// The inner loops of recurrent cells and of attention.
#pragma once

#include "cpu/tuned/simd/simd.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL::simd {

/// One sample's step. Gates lie one after another, `width` floats each.
struct CellStep {
    CellKind cell;
    Index width;
    const Real* inputs;     ///< the input's share of the gates
    const Real* recurrent;  ///< the state's share
    Real* hidden;           ///< this and the memory are replaced
    Real* memory;
    Real* output;
    Real* saved;  ///< what the derivatives need, or null
};

void step_cell(const CellStep& step);

struct CellGradient {
    CellKind cell;
    Index width;
    const Real* saved;
    const Real* previous;  ///< the hidden state before the step
    const Real* d_output;
    Real* d_hidden;  ///< left with the part that does not pass through the weight
    Real* d_memory;
    Real* d_inputs;
    Real* d_recurrent;  ///< for a GRU
};

void step_cell_back(const CellGradient& step);

/// Turns the gradient of a row of probabilities into that of their logits, times `scale`.
void softmax_row_back(Real* gradient, const Real* probabilities, Index length, Real scale);

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL::simd
