// Recordings at several shapes, merged into one description that holds for all.
#pragma once

#include "trials.hpp"

namespace fluxnn::detail::onnx_export {

struct Instruction {
    Step step;  ///< at the given shapes
    std::string title;
    Lengths shape;
    /// Where a slice starts, the length that an index map reads, or a fill's value if that varies.
    Length number{};
    bool is_reciprocal = false;  ///< the fill's value is 1 over that
};

struct Program {
    std::vector<Instruction> instructions;
    std::vector<Index> outputs;
};

/// Records the model in each trial. It refuses steps that no op has made, and recordings that differ in more than
/// lengths.
Program traced_program(const Layer& model, const Trials& trials);

/// For a number in the instruction that no formula gives.
[[noreturn]] void refuse_length(const Instruction& instruction, const Trials& trials);

}  // namespace fluxnn::detail::onnx_export
