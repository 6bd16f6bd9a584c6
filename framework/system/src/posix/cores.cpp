#include <fluxnn/internal/os/cores.hpp>
#include <fluxnn/internal/shared_code.hpp>

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>
#include <thread>

namespace fluxnn::detail::os {
namespace {

/// A group without a quota has "max" or -1 in its place.
std::optional<int> quota_of_group(const std::filesystem::path& group) {
    Index quota = 0;
    Index period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {  // then perhaps it has cgroup v1's files
        std::ifstream(group / "cpu.cfs_quota_us") >> quota;
        std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    return quota > 0 && period > 0 ? std::optional(static_cast<int>(ceil_div(quota, period))) : std::nullopt;
}

}  // namespace

int cores_in_affinity() {
#ifdef __linux__
    std::array<cpu_set_t, 8> cores{};  // of 1,024 each
    return ::sched_getaffinity(::getpid(), sizeof cores, cores.data()) == 0 ? CPU_COUNT_S(sizeof cores, cores.data())
                                                                            : 1;
#else
    return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
#endif
}

std::optional<int> cpu_quota(const std::filesystem::path& root) {
    std::optional<int> tightest;
    std::ifstream groups(root / "proc/self/cgroup");
    // A line is "4:cpu,cpuacct:/docker/name", or in cgroup v2 "0::/docker/name".
    for (std::string id, controllers, path;
         std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
        if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
            continue;
        }
        std::filesystem::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
        for (const std::filesystem::path& name : std::filesystem::path(path)) {
            group /= name.relative_path();
            if (const std::optional<int> quota = quota_of_group(group)) {
                tightest = std::min(*quota, tightest.value_or(*quota));
            }
        }
    }
    return tightest;
}

}  // namespace fluxnn::detail::os
