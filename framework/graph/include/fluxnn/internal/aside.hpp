#pragma once

#include <fluxnn/internal/function_ref.hpp>

namespace fluxnn::detail {

/// Runs the ops of `work` at once, even while the calling thread's are being recorded. They may use no tensor that a
/// recorded op makes or writes.
void run_aside(FunctionRef<void()> work);

}  // namespace fluxnn::detail
