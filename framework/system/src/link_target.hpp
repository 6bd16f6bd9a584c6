#pragma once

#include <filesystem>
#include <system_error>

namespace fluxnn::detail::os {

/// Where a chain of links ends, whether or not there is a file yet. Throws a `std::system_error`.
inline std::filesystem::path link_target(const std::filesystem::path& path) {
    constexpr int max_links = 40;
    std::filesystem::path target = absolute(path);
    for (int links = 0; is_symlink(target); ++links) {
        if (links == max_links) {
            throw std::system_error(std::make_error_code(std::errc::too_many_symbolic_link_levels));
        }
        target = target.parent_path() / read_symlink(target);
    }
    // So that both names that `commit` uses stay in one folder, even if a link above them changes.
    return canonical(target.parent_path()) / target.filename();
}

}  // namespace fluxnn::detail::os
