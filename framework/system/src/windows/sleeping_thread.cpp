#include "sleeping_thread.hpp"

#include "windows/win32.hpp"

namespace fluxnn::detail::os {

SleepingThread::SleepingThread(std::function<void()> work) : work_(std::move(work)) {}

void SleepingThread::wake() {
    struct InPool {
        static void CALLBACK run(PTP_CALLBACK_INSTANCE instance, void* thread) {
            ::FreeLibraryWhenCallbackReturns(instance, module_of(reinterpret_cast<const void*>(&run)));
            const auto& self = *static_cast<const SleepingThread*>(thread);
            std::fenv_t own;  // the thread goes on to serve others
            std::fegetenv(&own);
            std::fesetenv(&self.wakers_);
            self.work_();
            std::fesetenv(&own);
        }
    };
    std::fegetenv(&wakers_);
    // Counts as a user of the DLL from now on, since a host may unload it before the pool has started the work.
    HMODULE dll = nullptr;
    const auto* code = reinterpret_cast<const wchar_t*>(&InPool::run);
    if (::GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, code, &dll) != 0 &&
        ::TrySubmitThreadpoolCallback(InPool::run, this, nullptr) == 0) {
        ::FreeLibrary(dll);
    }
}

}  // namespace fluxnn::detail::os
