#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <string>
#include <string_view>

namespace fluxnn::detail::os {

/// Half a surrogate pair becomes U+FFFD.
inline std::string to_utf8(std::wstring_view wide) {
    std::string bytes(3 * wide.size(), '\0');
    bytes.resize(::WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), bytes.data(),
                                       static_cast<int>(bytes.size()), nullptr, nullptr));
    return bytes;
}

/// The program or DLL that holds an address, or null.
inline HMODULE module_of(const void* address) {
    HMODULE found = nullptr;
    ::GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                         static_cast<const wchar_t*>(address), &found);
    return found;
}

}  // namespace fluxnn::detail::os
