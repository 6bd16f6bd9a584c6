// A formula with the memory that it reads and writes: what element-wise ops and reductions become, alone or fused.
#pragma once

#include <fluxnn/internal/formula.hpp>
#include <fluxnn/internal/op.hpp>
#include <fluxnn/internal/strides.hpp>

namespace fluxnn::detail {

/// A fused formula's elements as (outer, length, inner), of which a reduction removes the middle.
struct Reduced {
    Index outer = 0;
    Index length = 0;  ///< 0 where nothing is reduced
    Index inner = 0;

    friend bool operator==(const Reduced&, const Reduced&) = default;
};

/// One of a fused formula's inputs or results.
struct StridedOperand {
    Tensor tensor;
    Strides strides;  ///< for a reduction's output, over its outer * inner elements
    Reduced reduced{};
};

struct FusedFormula {
    Formula formula;
    DType dtype;  ///< what it computes in: float32, float64, int64, or bool if any would do
    Index count;
    std::vector<StridedOperand> operands;  ///< the formula's inputs, then its results

    std::span<const StridedOperand> inputs() const { return std::span(operands).first(formula.inputs()); }
    std::span<const StridedOperand> outputs() const { return std::span(operands).subspan(formula.inputs()); }
};

/// The most elements that a fused formula's kernel holds at once.
inline constexpr Index max_span = 2048;

/// Whether one pass can do both reductions, and add in the order that each would alone.
bool can_reduce_together(const Reduced& a, const Reduced& b);

/// The axes of `x` that are longer than 1, innermost first.
Ints memory_order(const Tensor& x);

/// Whether one pass can reduce these axes of `x`.
bool are_neighbours_in_memory(const Tensor& x, AxisSet axes);

/// The op as a fused formula, if it is element-wise on floats, masks or a CPU's int64, or reduces axes that are
/// neighbours in memory.
std::optional<FusedFormula> as_fused_formula(const OpCall& call);

}  // namespace fluxnn::detail
