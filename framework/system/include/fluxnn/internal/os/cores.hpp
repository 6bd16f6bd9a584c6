#pragma once

#include <filesystem>
#include <optional>

namespace fluxnn::detail::os {

/// How many cores the process may run on.
int cores_in_affinity();

/// The tightest CPU quota among the process's control group and those above it, in cores, rounded up. A container's
/// limit is one. `root` is where /proc and /sys are.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace fluxnn::detail::os
