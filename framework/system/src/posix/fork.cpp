#include <fluxnn/internal/os/fork.hpp>

#include <pthread.h>

namespace fluxnn::detail::os {
namespace {

constinit std::mutex counters;
constinit std::uint64_t forks = 0;

void unlock_in_child() {
    ++forks;
    counters.unlock();
}

int hold_across_forks() noexcept {
    return pthread_atfork([] { counters.lock(); }, [] { counters.unlock(); }, unlock_in_child);
}

[[maybe_unused]] const int registered = hold_across_forks();

}  // namespace

void on_fork(void (*before)(), void (*after)()) { pthread_atfork(before, after, after); }

std::uint64_t fork_count() { return forks; }

std::mutex& counter_mutex() { return counters; }

}  // namespace fluxnn::detail::os
