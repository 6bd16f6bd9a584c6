#pragma once

#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/mpi.hpp>
#include <fluxnn/update.hpp>

namespace fluxnn::detail {

// world.cpp has the only code that calls MPI. Everything is sent from the host's memory.

/// This process's place among the ranks.
struct World {
    int rank = 0;
    int size = 1;
    int local_rank = 0;
    int local_size = 1;
};

/// An ArgumentError outside `mpi::run`, or on another thread.
const World& world(std::string_view caller);

/// In place, on a dense host tensor. A mean is left as the sum.
void reduce_across_ranks(const Tensor& x, mpi::Reduction reduction);
/// Overwrites tensors, which may have any strides and device, with those of rank `root`.
void copy_from_rank(const std::vector<Tensor>& tensors, int root);

// meeting.cpp has the ranks agree on what comes next. Each collective call starts with an exchange of a few integers,
// which turns mismatched calls into errors, and lets a rank that has run out of batches keep the others' steps from
// hanging.

/// A tensor's type and shape, as a part of `arguments`.
inline std::string outline_of(const Tensor& x) { return text(x.dtype(), x.shape()); }

/// Returns once every rank has come here, having sat out any steps that others took meanwhile. `arguments` spells what
/// must be the same on every rank.
void meet(std::string_view caller, std::string arguments = {});

/// Gives a new state the number by which all ranks know it.
void enrol(const OptimiserState& state);
/// Lets go of every state, at the end of a run.
void forget_states();

/// Sums a step's `message`, a dense host tensor, over the ranks that are still taking steps.
void sum_step(const OptimiserState& state, const Tensor& message, const std::string& settings);

}  // namespace fluxnn::detail
