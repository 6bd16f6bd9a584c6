#pragma once

#include <filesystem>
#include <string>

namespace fluxnn {

/// How `read_text` decodes a file.
struct TextOptions {
    /// A name that iconv knows, such as "windows-1252". By default, UTF-8 or what a byte-order mark says.
    std::string encoding{};
};

/// A whole text file as valid UTF-8, without a byte-order mark, and with "\n" for every kind of line end.
std::string read_text(const std::filesystem::path& path, const TextOptions& options = {});

}  // namespace fluxnn
