#include "cpu/parallel.hpp"

#include <fluxnn/device.hpp>
#include <fluxnn/error.hpp>
#include <fluxnn/internal/text.hpp>

#include <omp.h>

namespace fluxnn {

// OpenMP keeps this setting for each thread, and OpenBLAS follows it.
int thread_count() { return omp_in_parallel() != 0 ? 1 : omp_get_max_threads(); }

ThreadLimit::ThreadLimit(int threads) : previous_(omp_get_max_threads()) {
    if (threads < 1) {
        throw ArgumentError("ThreadLimit", detail::text("expected at least 1 thread, got ", threads));
    }
    omp_set_num_threads(std::min(threads, previous_));
}

ThreadLimit::~ThreadLimit() { omp_set_num_threads(previous_); }

int detail::workers_for(Index count, Index cost) {
    constexpr double least_work = 16384;  // a few microseconds: about what it costs to start and join a thread
    const double wanted = static_cast<double>(count) * std::max(static_cast<double>(cost) / least_work, 0.0);
    if (wanted < 2 || count < 2) {
        return 1;
    }
    return static_cast<int>(std::min({wanted, static_cast<double>(count), static_cast<double>(thread_count())}));
}

void detail::run_workers(int workers, FunctionRef<void(int)> body) {
    if (workers == 1) {
        body(0);
        return;
    }
    // The whole team always starts: libgomp ends and respawns threads when the team's size changes.
#pragma omp parallel for schedule(static, 1)
    for (int worker = 0; worker < workers; ++worker) {
        body(worker);
    }
}

}  // namespace fluxnn
