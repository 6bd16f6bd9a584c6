// The only code that calls MPI. Everything is sent from the host's memory.
#pragma once

#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/mpi.hpp>

namespace fluxnn::detail {

/// MPI, for as long as `mpi::run` lasts. If the program has started MPI itself, it also ends it.
class World {
public:
    World();
    ~World();
    World(const World&) = delete;
    World& operator=(const World&) = delete;

    /// Ends every rank.
    [[noreturn]] void abort() const;

    int rank = 0;
    int size = 1;
    int local_rank = 0;
    int local_size = 1;

private:
    bool started_here_ = false;
};

/// An ArgumentError outside `mpi::run`, or on another thread.
const World& world(std::string_view caller);

/// In place, on a dense host tensor. A mean is left as the sum.
void reduce_across_ranks(const Tensor& x, mpi::Reduction reduction);
/// Overwrites tensors, which may have any strides and device, with those of rank `root`.
void copy_from_rank(const std::vector<Tensor>& tensors, int root);

}  // namespace fluxnn::detail
