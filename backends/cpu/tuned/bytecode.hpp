// A formula as instructions for the accumulator machine of simd/interpreter.cpp.
#pragma once

#include "cpu/tuned/simd/simd.hpp"

namespace fluxnn::detail::cpu::FLUXNN_REAL {

/// The slots are the formula's inputs, then its results, then the temporaries.
struct Bytecode {
    static constexpr int max_slots = Formula::max_inputs + Formula::max_results + Formula::max_terms;

    explicit Bytecode(const Formula& formula);

    std::span<const simd::Instruction> instructions() const { return std::span(code).first(length); }

    std::array<simd::Instruction, 3 * Formula::max_terms + 4 * Formula::max_results> code;
    int length = 0;
    int temporaries = 0;
    /// For each result that is reduced, the slot that holds the span of its term: its own, another's or an input's.
    std::array<std::uint8_t, Formula::max_results> reduced_slots{};
};

}  // namespace fluxnn::detail::cpu::FLUXNN_REAL
