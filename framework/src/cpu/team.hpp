// The threads that share the calling thread's work: OpenMP's in openmp.cpp, or none in no_openmp.cpp.
#pragma once

#include <fluxnn/internal/function_ref.hpp>

namespace fluxnn::detail::team {

/// How many threads the calling thread asks for.
int wanted();
void set_wanted(int threads);

/// How many of them it may have now.
int available();

/// Calls `body(worker)` for each worker.
void run(int workers, FunctionRef<void(int)> body);

}  // namespace fluxnn::detail::team
