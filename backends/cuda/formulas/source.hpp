// Fused formulas as the CUDA source of one kernel, and that kernel's argument.
#pragma once

#include <fluxnn/internal/fused_formula.hpp>

#include "cuda/formulas/arguments.hpp"

namespace fluxnn::detail::cuda {

/// A fused formula, and how threads take it.
struct Job {
    const FusedFormula* fused;
    int pack_size;
    Division division;
    /// Whether it waits for the jobs before it. The last block of theirs to end then does it alone.
    bool follows = false;

    Index tiles() const { return division.blocks / division.parts.value(); }
    /// The packs that a group's lanes share among them.
    Index packs_along() const { return division.length / (division.inner == 1 ? pack_size : 1); }
    /// The most packs that a thread takes.
    Index turns() const { return ceil_div(packs_along(), division.lanes.count() * division.parts.value()); }
    /// Whether a thread adds so many values, or so many parts' results, that plain sums would lose digits.
    bool is_long() const { return std::max(turns(), division.parts.value() * pack_size / division.lanes.count()) > 16; }
};

/// The source says nothing of addresses or lengths, only which loads they allow.
struct KernelSource {
    static constexpr const char* entry = "run_formulas";

    std::string text;
    std::vector<std::byte> argument;
    Index blocks = 0;
};

/// `ticket` is for the jobs that follow.
KernelSource write_kernel(std::span<const Job> jobs, unsigned* ticket);

/// At least what the job adds to a kernel's argument.
std::size_t argument_bytes(const Job& job);

}  // namespace fluxnn::detail::cuda
