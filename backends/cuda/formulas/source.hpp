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
