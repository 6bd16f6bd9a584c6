// Takes the place of gzip.cpp and zip.cpp in a build without zlib and libzip.
#include "bytes/compressed.hpp"

namespace fluxnn::detail {
namespace {

constexpr const char* cause =
    "fluxnn was built without .npz and .gz files. Install zlib and libzip (Debian: zlib1g-dev libzip-dev), and build "
    "it again with -DFLUXNN_ZIP=ON.";

}  // namespace

Stream inflated(const Input& input) { input.fail(cause); }

std::vector<ZipEntry> read_zip(const Input& input) { input.fail(cause); }

void write_zip(os::OutputFile& /*file*/, const std::map<std::string, std::vector<std::string_view>>& /*entries*/) {
    throw ArgumentError("write_npz", cause);
}

}  // namespace fluxnn::detail
