#include <fluxnn/internal/os/cores.hpp>

#include <algorithm>
#include <bit>

#include "windows/win32.hpp"

namespace fluxnn::detail::os {

int cores_in_affinity() {
    DWORD_PTR allowed = 0;
    DWORD_PTR all = 0;
    ::GetProcessAffinityMask(::GetCurrentProcess(), &allowed, &all);
    // The mask is empty if the process runs in several groups of 64.
    return allowed != 0 ? std::popcount(allowed)
                        : std::max(1, static_cast<int>(::GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)));
}

std::optional<int> cpu_quota(const std::filesystem::path& /*root*/) { return std::nullopt; }

}  // namespace fluxnn::detail::os
