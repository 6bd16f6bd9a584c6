#include <fluxnn/device.hpp>
#include <fluxnn/error.hpp>
#include <fluxnn/internal/os/cores.hpp>
#include <fluxnn/internal/os/thread_number.hpp>
#include <fluxnn/internal/parallel.hpp>
#include <fluxnn/internal/planner.hpp>
#include <fluxnn/internal/text.hpp>

#include <atomic>
#include <cstdlib>

#include "thread_pool.hpp"

namespace fluxnn {
namespace {

/// A thread uses the pool only once it has met this much work that could be shared: about half a millisecond.
constexpr double work_before_the_pool = 128;
thread_local double shareable_work = 0;

/// 0 where there is none.
int worker_limit() { return detail::os::thread_number(); }

/// The positive number that an environment variable starts with, if it does.
std::optional<int> count_in_variable(const char* name) {
    constexpr long most_threads = 1024;
    const char* value = std::getenv(name);
    const long count = value == nullptr ? 0 : std::strtol(value, nullptr, 10);
    return count > 0 ? std::optional(static_cast<int>(std::min(count, most_threads))) : std::nullopt;
}

int default_thread_count() {
    const int cores = detail::os::cores_in_affinity();
    const int usable = std::min(cores, detail::os::cpu_quota().value_or(cores));
    const int wanted = count_in_variable("OMP_NUM_THREADS").value_or(usable);
    return std::min(wanted, count_in_variable("OMP_THREAD_LIMIT").value_or(wanted));
}

}  // namespace

int thread_count() {
    if (const int limit = worker_limit(); limit > 0) {
        return limit;
    }
    static const int count = default_thread_count();
    return count;
}

ThreadLimit::ThreadLimit(int threads) : previous_(worker_limit()) {
    if (threads < 1) {
        throw ArgumentError("ThreadLimit", detail::text("expected at least 1 thread, got ", threads));
    }
    detail::stop_capturing();  // a plan has one thread count
    detail::os::set_thread_number(std::min(threads, thread_count()));
}

ThreadLimit::~ThreadLimit() { detail::os::set_thread_number(previous_); }

detail::WorkerLimit::WorkerLimit(int threads) : previous_(worker_limit()) {
    os::set_thread_number(std::min(threads, thread_count()));
}

detail::WorkerLimit::~WorkerLimit() { os::set_thread_number(previous_); }

int detail::workers_for(Index count, Index cost) {
    constexpr double least_work = 16384;  // a few microseconds: about what it costs to start and join a thread
    const double wanted = static_cast<double>(count) * std::max(static_cast<double>(cost) / least_work, 0.0);
    if (wanted < 2 || count < 2 || worker_limit() == 1) {
        return 1;
    }
    shareable_work += wanted;
    return static_cast<int>(std::min({wanted, static_cast<double>(count), static_cast<double>(thread_count())}));
}

void detail::run_workers(int workers, FunctionRef<void(int)> body) {
    if (workers == 1) {
        body(0);  // before any thread_local, whose first use in a plug-in allocates
        return;
    }
    shareable_work += workers - 1;  // a prepared kernel asks for its workers only once
    const int threads = shareable_work >= work_before_the_pool ? thread_count() : 1;
    const WorkerLimit no_nested_threads(1);
    run_on_pool(workers, threads, body);
}

int detail::parts_for(Index count, int workers, Index own_values) {
    const Index affordable = std::min<Index>(16, 8192 / (own_values + 1));
    return workers == 1 ? 1 : workers * static_cast<int>(std::max<Index>(1, std::min(count / workers, affordable)));
}

void detail::run_parts(int workers, int parts, FunctionRef<void(int, int)> body) {
    constexpr int most_counters = 64;
    if (parts == workers || workers > most_counters) {
        run_workers(workers, [&](int worker) {
            const IndexRange share = share_of(parts, worker, workers);
            for (Index part = share.begin; part < share.end; ++part) {
                body(worker, static_cast<int>(part));
            }
        });
        return;
    }
    struct alignas(64) Counter {
        std::atomic<int> taken = 0;
    };
    std::array<Counter, most_counters> counters;
    run_workers(workers, [&](int worker) {
        constexpr int most_helped = 3;  // looking at another core's counter costs a cache miss
        for (int i = 0; i < std::min(workers, 1 + most_helped); ++i) {
            const int owner = (worker + i) % workers;
            const IndexRange share = share_of(parts, owner, workers);
            for (Index part = share.begin + counters[owner].taken++; part < share.end;
                 part = share.begin + counters[owner].taken++) {
                body(worker, static_cast<int>(part));
            }
        }
    });
}

}  // namespace fluxnn
