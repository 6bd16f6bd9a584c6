#include <fluxnn/error.hpp>
#include <fluxnn/internal/os/thread_number.hpp>

#include <atomic>
#include <cstdint>

#include "windows/win32.hpp"

namespace fluxnn::detail::os {
namespace {

constinit std::atomic<DWORD> slot = TLS_OUT_OF_INDEXES;

/// A plug-in that is loaded again and again must not use up the slots.
struct SlotOwner {
    SlotOwner() {
        slot = ::TlsAlloc();
        if (slot == TLS_OUT_OF_INDEXES) {
            throw DeviceError("threads", "the process has used up its thread-local slots");
        }
    }
    ~SlotOwner() { ::TlsFree(slot.exchange(TLS_OUT_OF_INDEXES)); }
};

}  // namespace

// Without a slot, reading gives 0 and writing does nothing.
int thread_number() { return static_cast<int>(reinterpret_cast<std::intptr_t>(::TlsGetValue(slot))); }

void set_thread_number(int number) {
    static const SlotOwner owner;
    ::TlsSetValue(slot, reinterpret_cast<void*>(std::intptr_t{number}));
}

}  // namespace fluxnn::detail::os
