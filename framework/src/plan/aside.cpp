#include <fluxnn/internal/aside.hpp>

#include "plan/recording.hpp"

namespace fluxnn::detail {

void run_aside(FunctionRef<void()> work) { Recorder::aside(work); }

}  // namespace fluxnn::detail
