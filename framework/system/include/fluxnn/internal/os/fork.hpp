// What keeps the library working in the child of a fork.
#pragma once

#include <cstdint>
#include <mutex>

namespace fluxnn::detail::os {

/// Has every fork call `before`, and then `after` in both processes. `after` may be null.
void on_fork(void (*before)(), void (*after)());

/// Changes in the child of a fork, where only the forking thread is left.
std::uint64_t fork_count();

/// Guards a few shared numbers, with no call made while it is held. A child of a fork never finds it locked.
std::mutex& counter_mutex();

}  // namespace fluxnn::detail::os
