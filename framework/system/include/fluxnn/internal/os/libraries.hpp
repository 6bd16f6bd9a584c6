// Shared libraries that are loaded while the program runs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace fluxnn::detail::os {

/// Loads it for good. Null if that fails, and then `library_failure` says why.
void* load_library(const std::string& file);
std::string library_failure();

/// Null if the library has no such name.
void* find_symbol(void* library, const char* name);

/// The file that some code was loaded from.
std::optional<std::filesystem::path> file_of(const void* address);

}  // namespace fluxnn::detail::os
