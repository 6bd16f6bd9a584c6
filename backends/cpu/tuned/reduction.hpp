// One reduction at the end of a fused formula. Units sum in their own precision, and their partial sums meet in
// float64.
#pragma once

#include <fluxnn/internal/kernel.hpp>

#include "cpu/tuned/formula_cut.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

class Reducer {
public:
    /// `outputs` starts with this reduction's, which for a mean is followed by the variance's.
    Reducer(Kernel& kernel, const FormulaCut& cut, Formula::ReductionKind reduction_kind, const StridedOperand* outputs,
            int slot);

    /// Which of the machine's slots holds the values.
    int slot() const { return slot_; }

    void begin();
    void take(const Span& span, const Real* values) const;
    void finish() const;

private:
    void finish_columns(Index outer, Index first, Index count) const;

    Formula::ReductionKind kind_;
    const StridedOperand* outputs_;
    Reduced shape_;
    int slot_;
    bool in_parts_;
    Index parts_;
    Index rows_in_a_part_;
    bool writes_output_;      ///< nothing is left for `finish`
    Scratch<Real> partials_;  ///< by outer, part and inner. Moments have three parts of these: see `fold_moments`
    Real* first_partial_ = nullptr;
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
