#include <fluxnn/internal/os/fork.hpp>

#include <omp.h>

#include <algorithm>
#include <atomic>

#include "cpu/team.hpp"
#include "os/libraries.hpp"

namespace fluxnn::detail::team {
namespace {

/// A child would wait for ever for the team's threads, which a fork leaves behind. The next op starts new ones.
bool end_team_at_forks() noexcept {
    os::on_fork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr);
    return true;
}

[[maybe_unused]] const bool registered = end_team_at_forks();

/// Idle threads go on running OpenMP's code after a plug-in that brought it in is unloaded.
void keep_openmp_loaded() {
    static constinit std::atomic_flag done;
    if (!done.test() && !done.test_and_set()) {
        os::keep_loaded(reinterpret_cast<const void*>(&omp_get_max_threads));
    }
}

}  // namespace

// OpenMP keeps this setting for each thread, and OpenBLAS follows it.
int wanted() { return omp_get_max_threads(); }

void set_wanted(int threads) { omp_set_num_threads(threads); }

int available() { return omp_in_parallel() != 0 ? 1 : std::min(wanted(), omp_get_thread_limit()); }

void run(int workers, FunctionRef<void(int)> body) {
    keep_openmp_loaded();
    // The whole team always starts: libgomp ends and respawns threads when the team's size changes.
#pragma omp parallel for schedule(static, 1)
    for (int worker = 0; worker < workers; ++worker) {
        body(worker);
    }
}

}  // namespace fluxnn::detail::team
