#pragma once

#include <cstdint>
#include <string_view>

namespace fluxnn::detail {

/// The CRC-32C of some bytes. `before` is that of the bytes which they follow.
std::uint32_t crc32c(std::string_view bytes, std::uint32_t before = 0);

}  // namespace fluxnn::detail
