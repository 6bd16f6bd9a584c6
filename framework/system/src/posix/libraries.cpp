#include <fluxnn/internal/os/libraries.hpp>

#include <dlfcn.h>

namespace fluxnn::detail::os {

void* load_library(const std::string& file) { return ::dlopen(file.c_str(), RTLD_LAZY); }

std::string library_failure() { return ::dlerror(); }

void* find_symbol(void* library, const char* name) { return ::dlsym(library, name); }

std::optional<std::filesystem::path> file_of(const void* address) {
    Dl_info found{};
    if (::dladdr(address, &found) == 0) {
        return std::nullopt;
    }
    return found.dli_fname;
}

}  // namespace fluxnn::detail::os
