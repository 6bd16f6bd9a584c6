// Windows cannot fork.
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/os/fork.hpp>

namespace fluxnn::detail::os {

void on_fork(void (* /*before*/)(), void (* /*after*/)()) {}

std::uint64_t fork_count() { return 0; }

std::mutex& counter_mutex() {
    static const Lasting<std::mutex> counters;
    return *counters;
}

}  // namespace fluxnn::detail::os
