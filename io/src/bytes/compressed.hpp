// Gzipped files and ZIP archives. Either gzip.cpp and zip.cpp define these functions, or no_codecs/.
#pragma once

#include <fluxnn/internal/input.hpp>

#include <map>
#include <vector>

namespace fluxnn::detail {

inline constexpr std::string_view gzip_magic = "\x1F\x8B";

/// The whole of a gzipped input.
Stream inflated(const Input& input);

struct ZipEntry {
    std::string name;
    std::uint64_t size;            ///< unpacked, as the directory declares it
    std::function<Stream()> open;  ///< the stream must not outlive this entry
};

/// Every entry, folders included.
std::vector<ZipEntry> read_zip(const Input& input);
/// Writes uncompressed entries, each of which holds its pieces one after another.
void write_zip(os::OutputFile& file, const std::map<std::string, std::vector<std::string_view>>& entries);

}  // namespace fluxnn::detail
