#include "sleeping_thread.hpp"

#include <fluxnn/internal/flush_denormals.hpp>

#include "windows/win32.hpp"

namespace fluxnn::detail::os {
namespace {

void CALLBACK run_in_pool(PTP_CALLBACK_INSTANCE instance, void* work) {
    ::FreeLibraryWhenCallbackReturns(instance, module_of(reinterpret_cast<const void*>(&run_in_pool)));
    const cpu::FloatMode mode = cpu::float_mode();  // the thread goes on to serve others
    (*static_cast<std::function<void()>*>(work))();
    cpu::set_float_mode(mode);
}

}  // namespace

SleepingThread::SleepingThread(std::function<void()> work) : work_(std::move(work)) {}

void SleepingThread::wake() {
    // Counts as a user of the DLL from now on, since a host may unload it before the pool has started the work.
    HMODULE own = nullptr;
    if (::GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, reinterpret_cast<const wchar_t*>(&run_in_pool),
                             &own) != 0 &&
        ::TrySubmitThreadpoolCallback(run_in_pool, &work_, nullptr) == 0) {
        ::FreeLibrary(own);
    }
}

}  // namespace fluxnn::detail::os
