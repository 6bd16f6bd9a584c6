// The checksum of a safetensors file. It covers what the file holds and not where, so it outlasts another program's
// reading and writing of the file.
#pragma once

#include <fluxnn/array_files.hpp>

namespace fluxnn::detail {

class Checksum {
public:
    /// Starts with all the metadata but the checksum itself.
    explicit Checksum(const Metadata& metadata);

    /// Call it in the order of the names. `elements` is the CRC-32C of the tensor's bytes.
    void add_tensor(std::string_view name, std::string_view dtype, const Shape& shape, std::uint32_t elements);
    /// As the metadata holds it.
    std::string value() const;

private:
    void add(std::string_view field);

    std::uint32_t crc_ = 0;
};

}  // namespace fluxnn::detail
