// How ranks agree on what comes next. Each collective call starts with an exchange of a few integers, which turns
// mismatched calls into errors, and lets a rank that has run out of batches keep the others' steps from hanging.
#pragma once

#include <fluxnn/update.hpp>

#include "world.hpp"

namespace fluxnn::detail {

/// A hash of things that must be the same on every rank.
class Fingerprint {
public:
    Fingerprint& add(std::uint64_t value);
    Fingerprint& add(std::string_view text);
    /// Its shape and type.
    Fingerprint& add(const Tensor& x);
    /// Never negative.
    Index value() const { return static_cast<Index>(hash_ >> 1); }

private:
    std::uint64_t hash_ = 0;
};

/// Returns once every rank has come here, having sat out any steps that others took meanwhile.
void meet(std::string_view caller, Fingerprint arguments = {});

/// Gives a new state the number by which all ranks know it.
void enrol(const OptimiserState& state);
/// Lets go of every state, at the end of a run.
void forget_states();

/// Sums a step's `message`, a dense host tensor, over the ranks that are still taking steps.
void sum_step(const OptimiserState& state, const Tensor& message, Fingerprint settings);

}  // namespace fluxnn::detail
