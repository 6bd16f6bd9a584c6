// Fused formulas on their way to a GPU. In a graph, those that come one after another share a launch where they can:
// side by side if they are independent, and otherwise, if they are small, in turn after the rest.
#pragma once

#include <fluxnn/internal/fused_formula.hpp>

#include "cuda/formula_program.hpp"

namespace fluxnn::detail::cuda {

class FormulaBatch {
public:
    explicit FormulaBatch(Device device) : device_(device) {}

    /// False, with nothing changed, if the fused formula needs a launch of its own.
    bool add(const FusedFormula& fused);
    void launch() const;

private:
    /// Bytes that a fused formula reads or writes.
    struct Touch {
        std::uintptr_t begin;
        std::uintptr_t end;
        bool writes;
    };

    // Each of these gives false, and leaves the batch spoilt, if there is no room.
    bool append(const FusedFormula& fused);
    bool schedule(const FusedFormula& fused, const FormulaProgram::Job& job);
    bool add_place(const StridedOperand& operand, Index run);
    bool add_code(const Formula& formula, int first_place, FormulaProgram::Job& job);

    int pack_size() const { return pack_bytes / static_cast<int>(element_bytes(dtype_)); }

    Device device_;
    DType dtype_ = DType::float32;
    FormulaProgram program_{};
    // How much of each of the program's tables is taken.
    std::size_t axes_ = 0;
    std::size_t places_ = 0;
    std::size_t instructions_ = 0;
    std::size_t results_ = 0;
    int tickets_ = 1;
    Index serial_elements_ = 0;  ///< the most that any thread takes
    std::vector<Touch> touches_;
    std::vector<Tensor> partials_;
};

/// Launches the fused formula, or during a capture lets it wait for more.
void run_formula(const FusedFormula& fused);

}  // namespace fluxnn::detail::cuda
