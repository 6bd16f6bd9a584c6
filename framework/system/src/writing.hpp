// What writing a file needs from each system, and the error that all of them throw.
#pragma once

#include <fluxnn/internal/os/files.hpp>

#include "system_cause.hpp"

namespace fluxnn::detail::os {

/// The most bytes to read or write in one call. macOS refuses 2 GiB, and Windows counts in 32 bits.
constexpr std::size_t most_at_once = 1 << 30;

/// False if not every byte was written. `system_cause` then says why.
bool write_all(const Descriptor& file, std::uint64_t offset, std::string_view bytes);

[[noreturn]] void cannot_write(const std::string& name, const std::string& cause = system_cause());

}  // namespace fluxnn::detail::os
