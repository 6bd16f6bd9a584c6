#include <fluxnn/error.hpp>
#include <fluxnn/internal/os/thread_number.hpp>

#include <pthread.h>
#include <atomic>
#include <cstdint>

namespace fluxnn::detail::os {
namespace {

constinit pthread_key_t key{};
constinit std::atomic<bool> has_key = false;

/// A plug-in that is loaded again and again must not use up the keys.
struct KeyOwner {
    KeyOwner() {
        if (pthread_key_create(&key, nullptr) != 0) {
            throw DeviceError("threads", "the process has used up its thread-specific keys");
        }
        has_key = true;
    }
    ~KeyOwner() {
        has_key = false;
        pthread_key_delete(key);
    }
};

}  // namespace

int thread_number() {
    return has_key ? static_cast<int>(reinterpret_cast<std::intptr_t>(pthread_getspecific(key))) : 0;
}

void set_thread_number(int number) {
    static const KeyOwner owner;
    if (has_key) {
        pthread_setspecific(key, reinterpret_cast<void*>(std::intptr_t{number}));  // NOLINT(performance-no-int-to-ptr)
    }
}

}  // namespace fluxnn::detail::os
