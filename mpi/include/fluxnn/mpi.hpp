/// \file
/// Data-parallel training in several processes, which `mpirun` starts. Link the target fluxnn::mpi.
///
/// Every rank makes the same calls to `broadcast`, `allreduce`, `barrier`, `setup` and `train`, in the same order, but
/// may take its own number of steps in between. A rank that gets to such a call early sits out the others' steps, and
/// then takes over their parameters and optimiser state.
#pragma once

#include <fluxnn/observations.hpp>
#include <fluxnn/optimisers.hpp>

/// Data-parallel training in several processes, which `mpirun` starts. Link the target `fluxnn::mpi`.
namespace fluxnn::mpi {

/// Starts MPI, calls `body`, and returns the exit status for `main`. If `body` throws on any rank, that rank prints the
/// message and all of them end. The rest of this header works only inside `body`, on its thread.
int run(const std::function<void()>& body);

/// This process's number, from 0.
int rank();
/// The number of processes.
int size();
/// This process's number among those on its machine, for choosing a GPU.
int local_rank();

/// Waits until every rank has come this far.
void barrier();

/// Overwrites the parameters and statistics of a model, or a tensor, with those of rank `root`.
void broadcast(ModelRef model, int root = 0);

/// How `allreduce` combines the ranks' values. A NaN on any rank propagates.
enum class Reduction : std::uint8_t {
    sum,   ///< their sum
    mean,  ///< their sum over the number of ranks, for floating types only
    max,   ///< the largest
    min,   ///< the smallest
};

/// Combines a float32, float64 or int64 tensor over the ranks, element by element. The result has no gradient.
Tensor allreduce(const Tensor& x, Reduction reduction = Reduction::sum);
/// Combines one number from each rank, and returns the result on all of them.
double allreduce(double x, Reduction reduction = Reduction::sum);

/// `rule`, on the mean of the ranks' gradients. `setup` with it starts every rank from the parameters of rank 0.
struct DistributedOptimizer : Optimiser {
    /// Applies `rule` to the mean of the ranks' gradients. In an OptimiserChain it must come first.
    explicit DistributedOptimizer(const Optimiser& rule);
};

}  // namespace fluxnn::mpi

namespace fluxnn::detail {

std::vector<Tensor> shard_parts(const std::vector<Tensor>& parts);
std::vector<std::int64_t> shard_indices(std::int64_t count);

}  // namespace fluxnn::detail

namespace fluxnn::mpi {

/// This rank's observations, as views: every size()th one, from rank(). Shards differ in length by at most 1.
template <InMemoryData Data>
auto shard(const Data& data) {
    return detail::from_parts<Data>(detail::shard_parts(detail::to_parts(data)));
}

/// This rank's observations of a Dataset: every size()th one, from rank(). Shards differ in length by at most 1.
template <Dataset Data>
Subset<Data> shard(Data data) {
    auto indices = detail::shard_indices(static_cast<std::int64_t>(data.size()));
    return {std::make_shared<const Data>(std::move(data)), std::move(indices)};
}

}  // namespace fluxnn::mpi
