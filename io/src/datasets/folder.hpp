// Where a data set's files are looked for.
#pragma once

#include <fluxnn/datasets.hpp>

#include <cstdlib>

namespace fluxnn::detail {

inline bool is_present(const std::filesystem::path& path) {
    std::error_code ignored;
    return exists(path, ignored);
}

inline std::filesystem::path dataset_folder(const DatasetOptions& options, std::string_view name) {
    using Path = std::filesystem::path;
    if (!options.folder.empty()) {
        return options.folder;
    }
    if (const char* chosen = std::getenv("FLUXNN_DATA"); chosen != nullptr && *chosen != '\0') {
        return chosen;
    }
    const Path debian = Path("/usr/share/datasets") / name;
    const char* home = std::getenv("HOME");
    return is_present(debian) || home == nullptr ? debian : Path(home) / ".cache/fluxnn" / name;
}

}  // namespace fluxnn::detail
