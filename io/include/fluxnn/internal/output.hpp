// What writers make their bytes with.
#pragma once

#include <fluxnn/internal/os/files.hpp>
#include <fluxnn/tensor.hpp>

namespace fluxnn::detail {

void append_little_endian(std::string& bytes, std::uint64_t value, std::size_t count);

/// The CRC-32C of some bytes. `before` is that of the bytes which they follow.
std::uint32_t crc32c(std::string_view bytes, std::uint32_t before = 0);

/// A tensor's elements on the host in row-major order. They are copied only if they do not already lie so.
class HostBytes {
public:
    HostBytes(std::string_view caller, const Tensor& x);
    std::string_view view() const;

private:
    Tensor values_;
};

}  // namespace fluxnn::detail
