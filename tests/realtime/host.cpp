// Loads a plug-in, uses it from two new threads and unloads it, a hundred times. It counts every allocation and lock on
// those threads, from their first call. This program knows nothing of fluxnn.
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <iostream>
#include <thread>

namespace {

thread_local bool counting = false;
std::atomic<int> allocations = 0;
std::atomic<int> locks = 0;

template <class Function>
Function* symbol(void* library, const char* name) {
    return reinterpret_cast<Function*>(dlsym(library, name));
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
extern "C" {

void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t count, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

void* malloc(std::size_t bytes) noexcept {
    allocations += counting ? 1 : 0;
    return __libc_malloc(bytes);
}

void* calloc(std::size_t count, std::size_t bytes) noexcept {
    allocations += counting ? 1 : 0;
    return __libc_calloc(count, bytes);
}

void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
    allocations += counting ? 1 : 0;
    return __libc_memalign(alignment, bytes);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
    static auto* const original = symbol<int(pthread_mutex_t*)>(RTLD_NEXT, "pthread_mutex_lock");
    locks += counting ? 1 : 0;
    return original(mutex);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)

namespace {

/// Calls one of the plug-in's functions on two instances at once. False if either says that it went wrong.
bool on_two_threads(void* plugin, const char* name) {
    std::atomic<bool> right = true;
    const auto work = [&, function = symbol<bool(int)>(plugin, name)](int instance) {
        counting = true;
        right = function(instance) && right;
        counting = false;
    };
    std::thread first(work, 0);
    std::thread second(work, 1);
    first.join();
    second.join();
    return right;
}

const char* use_and_unload(const char* path, bool is_first) {
    void* plugin = dlopen(path, RTLD_LAZY);
    if (plugin == nullptr) {
        return dlerror();
    }
    symbol<void()>(plugin, "plugin_open")();
    if (!on_two_threads(plugin, "plugin_process")) {
        return "the plug-in gave wrong values";
    }
    if (allocations > 0 || locks > 0) {
        return "real-time calls allocated or locked";
    }
    if (is_first &&
        (!on_two_threads(plugin, "plugin_plain_call") || allocations.exchange(0) == 0 || locks.exchange(0) == 0)) {
        return "the counters missed a plain call's allocations or locks";
    }
    symbol<void()>(plugin, "plugin_close")();
    return dlclose(plugin) != 0 ? dlerror() : nullptr;
}

}  // namespace

int main(int argc, char** argv) {
    for (int round = 0; round < 100; ++round) {
        if (const char* fault =
                argc == 2 ? use_and_unload(argv[1], round == 0) : "usage: fluxnn_realtime_host PLUGIN") {
            std::cerr << fault << " (round " << round << ", " << allocations << " allocations, " << locks
                      << " locks)\n";
            return 1;
        }
    }
}
