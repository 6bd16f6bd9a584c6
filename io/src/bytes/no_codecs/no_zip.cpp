// Takes the place of gzip.cpp and zip.cpp in a build without zlib and libzip.
#include "bytes/stream.hpp"
#include "bytes/zip.hpp"

namespace fluxnn::detail {
namespace {

constexpr const char* cause =
    "fluxnn was built without .npz and .gz files. Install zlib and libzip (Debian: zlib1g-dev libzip-dev), and build "
    "it again with -DFLUXNN_ZIP=ON.";

}  // namespace

std::unique_ptr<Stream> open_plain_or_gzip(const Input& input) {
    if (input.head(2) == "\x1F\x8B") {
        input.fail(cause);
    }
    return std::make_unique<PlainStream>(input);
}

ZipReader::ZipReader(const Input& input) : input_(input), archive_(nullptr, nullptr) { input_.fail(cause); }

std::uint64_t ZipReader::size_of(std::size_t /*entry*/) const { input_.fail(cause); }

std::unique_ptr<Stream> ZipReader::open(std::size_t /*entry*/) const { input_.fail(cause); }

void write_zip(os::OutputFile& /*file*/, const std::map<std::string, std::vector<std::string_view>>& /*entries*/) {
    throw ArgumentError("write_npz", cause);
}

}  // namespace fluxnn::detail
