#include "writing.hpp"

#include <fluxnn/error.hpp>

#include <algorithm>

namespace fluxnn::detail::os {

void cannot_write(const std::string& name, const std::string& cause) {
    throw FileError(name, "cannot write it: " + cause);
}

void OutputFile::write_at(std::uint64_t offset, std::string_view bytes) {
    if (!write_all(descriptor_, offset, bytes)) {
        cannot_write(name_);
    }
    size_ = std::max<std::uint64_t>(size_, offset + bytes.size());
}

}  // namespace fluxnn::detail::os
