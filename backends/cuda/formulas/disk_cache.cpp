// A file is named by its key's hash. It holds the hash of the rest, the whole key, and the bytes. It appears by a
// rename, so processes that share the folder need no lock.
#include "cuda/formulas/disk_cache.hpp"

#include <fluxnn/error.hpp>
#include <fluxnn/internal/os/files.hpp>
#include <fluxnn/internal/text.hpp>

#include <cstdlib>
#include <iomanip>
#include <optional>

namespace fluxnn::detail::cuda {
namespace {

constexpr int hash_digits = 16;

std::string hash_of(std::string_view bytes) {
    return text(std::hex, std::setfill('0'), std::setw(hash_digits), std::hash<std::string_view>()(bytes));
}

/// Empty for no cache.
std::filesystem::path cache_folder() {
    if (const char* chosen = std::getenv("FLUXNN_KERNEL_CACHE")) {
        return chosen;
    }
    const std::filesystem::path caches = os::user_cache_folder();
    return caches.empty() ? caches : caches / "fluxnn" / "kernels";
}

std::optional<std::string> stored(const std::filesystem::path& path, std::string_view key) try {
    constexpr std::uint64_t most_bytes = 64 << 20;
    const os::InputFile file(path);
    std::string bytes(std::min(file.size(), most_bytes), '\0');
    file.read(0, bytes.data(), bytes.size());
    const std::string_view rest = std::string_view(bytes).substr(std::min<std::size_t>(hash_digits, bytes.size()));
    return bytes.starts_with(hash_of(rest)) && rest.starts_with(key)
               ? std::optional<std::string>(rest.substr(key.size()))
               : std::nullopt;
} catch (const FileError&) {
    return std::nullopt;
}

/// Gives whether it could.
bool store(const std::filesystem::path& path, const std::string& rest) try {
    std::error_code ignored;  // the file then fails too
    if (std::filesystem::create_directories(path.parent_path(), ignored)) {
        std::filesystem::permissions(path.parent_path(), std::filesystem::perms::owner_all, ignored);  // it holds code
    }
    os::OutputFile file(path);
    file.write(hash_of(rest) + rest);
    file.commit();
    return true;
} catch (const FileError&) {
    return false;
}

}  // namespace

std::string through_disk_cache(const std::string& key, FunctionRef<std::string()> make) {
    const std::filesystem::path folder = cache_folder();
    if (folder.empty()) {
        return make();
    }
    const std::filesystem::path path = folder / hash_of(key);
    const std::string ended_key = key + '\0';  // so that no key is the start of another
    if (std::optional<std::string> bytes = stored(path, ended_key)) {
        return *std::move(bytes);
    }
    std::string bytes = make();
    store(path, ended_key + bytes);
    return bytes;
}

}  // namespace fluxnn::detail::cuda
