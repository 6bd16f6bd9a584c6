#pragma once

#include <fluxnn/internal/function_ref.hpp>
#include <fluxnn/internal/geometry.hpp>

namespace fluxnn::detail {

/// While one lives, the calling thread's kernels use at most this many threads. Unlike a ThreadLimit, it leaves
/// a capture alone, and so never allocates, even on a plug-in's first call from a thread.
class WorkerLimit {
public:
    explicit WorkerLimit(int threads);
    ~WorkerLimit();
    WorkerLimit(const WorkerLimit&) = delete;
    WorkerLimit& operator=(const WorkerLimit&) = delete;

private:
    int previous_;
};

/// How many threads are worth waking for `count` items, each costing about `cost` simple operations.
int workers_for(Index count, Index cost);

/// Calls `body(worker)` for each of as many workers as `workers_for` gave, in parallel if there are threads.
/// It must neither throw nor wait for another worker.
void run_workers(int workers, FunctionRef<void(int)> body);

/// How many parts to cut `count` items into, if each part has `own_values` of partial sums.
int parts_for(Index count, int workers, Index own_values = 0);

/// Calls `body(worker, part)` for each part. A worker does its share, then helps those on slower or busier cores.
/// So that results repeat, they must depend only on the part.
void run_parts(int workers, int parts, FunctionRef<void(int, int)> body);

/// A worker's part of `count` items. Work is divided by this fixed rule, so that results repeat.
inline IndexRange share_of(Index count, int worker, int workers) {
    return {count * worker / workers, count * (worker + 1) / workers};
}

template <class Body>
void parallel_for(Index count, Index cost, const Body& body) {
    const int workers = workers_for(count, cost);
    run_workers(workers, [&](int worker) { body(share_of(count, worker, workers)); });
}

}  // namespace fluxnn::detail
