// Plans share routines, since an unrolled loop has the same few formulas many times over.
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/on_exit.hpp>

#include <atomic>
#include <string>

#include "cpu/generated/routine.hpp"

namespace fluxnn::detail::cpu {
namespace {

/// Whoever finds an entry in use, as after a fork, does without it.
struct CacheEntry {
    std::atomic_flag in_use;
    std::string key;
    std::shared_ptr<const Routine> routine;
};

using Cache = std::array<CacheEntry, 1024>;

Cache& cache() {
    static const Lasting<Cache> entries;
    /// So that a plug-in that is unloaded leaves no pages behind.
    static const struct Closing {
        ~Closing() {
            for (CacheEntry& entry : *entries) {
                if (!entry.in_use.test_and_set()) {
                    std::string().swap(entry.key);
                    entry.routine = nullptr;
                }
            }
        }
    } closing;
    return *entries;
}

std::shared_ptr<const Routine> make_routine(FunctionRef<VectorProgram()> trace) {
    std::shared_ptr<const Routine> routine = assemble(trace());
    return routine && routine->can_run() ? routine : nullptr;
}

}  // namespace

std::shared_ptr<const Routine> routine_for(std::string_view key, FunctionRef<VectorProgram()> trace) {
    constexpr std::size_t ways = 4;
    const std::size_t hash = std::hash<std::string_view>()(key);
    for (std::size_t way = 0; way < ways; ++way) {
        CacheEntry& entry = cache()[(hash + way) % cache().size()];
        if (entry.in_use.test_and_set(std::memory_order_acquire)) {
            break;
        }
        const OnExit release([&] { entry.in_use.clear(std::memory_order_release); });
        if (entry.key != key && (entry.key.empty() || way + 1 == ways)) {
            entry.key.clear();
            entry.routine = make_routine(trace);
            entry.key = key;
        }
        if (entry.key == key) {
            return entry.routine;
        }
    }
    return make_routine(trace);
}

}  // namespace fluxnn::detail::cpu
