#include <fluxnn/internal/os/libraries.hpp>

#include "system_cause.hpp"
#include "windows/win32.hpp"

namespace fluxnn::detail::os {

void* load_library(const std::string& file) { return ::LoadLibraryA(file.c_str()); }

std::string library_failure() { return system_cause(); }

void* find_symbol(void* library, const char* name) {
    return reinterpret_cast<void*>(::GetProcAddress(static_cast<HMODULE>(library), name));
}

std::optional<std::filesystem::path> file_of(const void* address) {
    constexpr DWORD longest_path = 32768;
    const HMODULE found = module_of(address);
    if (found == nullptr) {
        return std::nullopt;
    }
    std::wstring file(longest_path, L'\0');
    file.resize(::GetModuleFileNameW(found, file.data(), longest_path));
    return file;
}

}  // namespace fluxnn::detail::os
