#pragma once

#include <filesystem>
#include <optional>

namespace fluxnn::detail::os {

#if defined(__EMSCRIPTEN__) && !defined(__EMSCRIPTEN_PTHREADS__)
inline constexpr bool has_threads = false;
#else
inline constexpr bool has_threads = true;
#endif

/// How many cores the process may run on.
int cores_in_affinity();

/// The tightest CPU quota among the process's control group and those above it, in cores, rounded up. A container's
/// limit is one. `root` is where /proc and /sys are.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace fluxnn::detail::os
