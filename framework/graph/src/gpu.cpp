#include <fluxnn/gpu.hpp>
#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/planner.hpp>

#include <atomic>
#include <map>

namespace fluxnn {
namespace {

std::atomic<bool> tf32 = false;
std::atomic<bool> bf16 = false;
std::atomic<bool> determinism = false;

struct Fallbacks {
    std::mutex mutex;
    std::map<std::pair<std::string, std::string>, std::int64_t> calls;  ///< by op and cause
};

Fallbacks& fallbacks() {
    static const detail::Lasting<Fallbacks> instance;
    return *instance;
}

}  // namespace

void allow_tf32(bool allowed) {
    detail::stop_capturing();
    tf32 = allowed;
}

bool tf32_allowed() { return tf32; }

void allow_bf16(bool allowed) {
    detail::stop_capturing();
    bf16 = allowed;
}

bool bf16_allowed() { return bf16; }

void require_determinism(bool required) {
    detail::stop_capturing();
    determinism = required;
}

bool determinism_required() { return determinism; }

std::string gpu_description(int index) {
    return gpu_available() ? detail::describe_gpu(Device::cuda(index).index()) : "no GPU: " + detail::gpu_obstacle();
}

void detail::note_fallback(const std::string& op, const std::string& cause) {
    constexpr std::size_t most_listed = 1000;  // inputs of ever new lengths must not fill the memory
    const std::lock_guard lock(fallbacks().mutex);
    auto& calls = fallbacks().calls;
    ++calls[{calls.size() < most_listed || calls.contains({op, cause}) ? op : "other shapes", cause}];
}

std::vector<GpuFallback> gpu_fallbacks() {
    std::vector<GpuFallback> all;
    const std::lock_guard lock(fallbacks().mutex);
    for (const auto& [key, calls] : fallbacks().calls) {
        all.push_back({key.first, key.second, calls});
    }
    std::ranges::sort(all, std::greater(), &GpuFallback::calls);
    return all;
}

}  // namespace fluxnn
