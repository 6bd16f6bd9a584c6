#include "sleeping_thread.hpp"

#include <fluxnn/internal/flush_denormals.hpp>

#include "windows/win32.hpp"

namespace fluxnn::detail::os {
namespace {

void CALLBACK run_in_pool(PTP_CALLBACK_INSTANCE /*instance*/, void* work) {
    const cpu::FloatMode mode = cpu::float_mode();  // the thread goes on to serve others
    (*static_cast<std::function<void()>*>(work))();
    cpu::set_float_mode(mode);
}

}  // namespace

SleepingThread::SleepingThread(std::function<void()> work) : work_(std::move(work)) {}

void SleepingThread::wake() {
    TP_CALLBACK_ENVIRON environment;
    ::InitializeThreadpoolEnvironment(&environment);
    ::SetThreadpoolCallbackLibrary(&environment, module_of(reinterpret_cast<const void*>(&run_in_pool)));
    ::TrySubmitThreadpoolCallback(run_in_pool, &work_, &environment);
}

}  // namespace fluxnn::detail::os
