#include <fluxnn/internal/aside.hpp>
#include <fluxnn/internal/capture.hpp>

namespace fluxnn::detail {

void run_aside(FunctionRef<void()> work) { Capture::aside(work); }

}  // namespace fluxnn::detail
