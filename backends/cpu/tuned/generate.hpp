// A formula as machine code, which gives the interpreter's very bits.
#pragma once

#include <bitset>

#include "cpu/generated/routine.hpp"
#include "cpu/tuned/bytecode.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

inline constexpr int max_operands = Formula::max_inputs + Formula::max_results;

/// Whether the processor, and the formula's functions, are among those that the generator knows.
bool can_generate(const Formula& formula);

/// Its operands are the bytecode's inputs and results. The `broadcast` inputs have one element for each row. Null if
/// the system forbids it.
std::shared_ptr<const Routine> generate(const Formula& formula, const Bytecode& code,
                                        std::bitset<Formula::max_inputs> broadcast);

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
