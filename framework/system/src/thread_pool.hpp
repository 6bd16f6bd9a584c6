#pragma once

#include <fluxnn/internal/function_ref.hpp>

namespace fluxnn::detail {

/// Calls `body(share)` for each share, on up to `threads` threads. The caller is thread 0, and thread t is offered the
/// shares t, t + threads and so on, so that it meets the same data in every op. The caller takes back what has not
/// started when its own are done, so it never waits for a thread that has no core. `body` must not throw.
void run_on_pool(int shares, int threads, FunctionRef<void(int)> body) noexcept;

}  // namespace fluxnn::detail
