#pragma once

#include <atomic>
#include <cfenv>
#include <functional>
#include <thread>

namespace fluxnn::detail::os {

/// A thread that calls `work` once each time it is woken. It never outlives its code when a plug-in is unloaded.
class SleepingThread {
public:
    explicit SleepingThread(std::function<void()> work);

    /// Not again until `work` is about to return.
    void wake();

#ifdef _WIN32
    /// Windows unloads a DLL under a lock that an ending thread needs, so waiting for one would hang. Instead `work`
    /// runs in the system's pool, which keeps the DLL loaded meanwhile, and this object is never destroyed.
    static constexpr bool is_joined = false;

private:
    std::function<void()> work_;
    std::fenv_t wakers_{};  ///< MinGW's maths runs on the x87, whose precision differs from thread to thread
#else
    static constexpr bool is_joined = true;
    /// Waits for `work` to return.
    ~SleepingThread();

private:
    enum Call : int { none, to_work, to_end };

    std::function<void()> work_;
    std::atomic<int> call_ = none;
    std::thread thread_;
#endif
};

}  // namespace fluxnn::detail::os
