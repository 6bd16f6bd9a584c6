#include "arrays/checksum.hpp"

#include <fluxnn/internal/safetensors.hpp>

#include "bytes/crc32c.hpp"

namespace fluxnn::detail {

Checksum::Checksum(const Metadata& metadata) {
    for (const auto& [key, words] : metadata) {
        if (key != checksum_key) {
            add(key);
            add(words);
        }
    }
}

void Checksum::add_tensor(std::string_view name, std::string_view dtype, const Shape& shape, std::uint32_t elements) {
    add(name);
    add(dtype);
    for (const std::int64_t length : shape) {
        add(std::to_string(length));
    }
    add(std::to_string(elements));
}

std::string Checksum::value() const { return std::to_string(crc_); }

void Checksum::add(std::string_view field) { crc_ = crc32c(std::string(field) + '\0', crc_); }

void verify_checksum(const Input& input, const SafetensorsHeader& header) {
    const auto stated = header.metadata.find(checksum_key);
    if (stated == header.metadata.end()) {
        return;
    }
    Checksum checksum(header.metadata);
    std::string piece(1 << 16, '\0');
    for (const auto& [name, entry] : header.entries) {
        std::uint32_t crc = 0;
        for (std::uint64_t at = entry.begin; at < entry.end; at += piece.size()) {
            const std::size_t count = std::min<std::uint64_t>(piece.size(), entry.end - at);
            input.read(at, piece.data(), count);
            crc = crc32c({piece.data(), count}, crc);
        }
        checksum.add_tensor(name, entry.dtype, entry.shape, crc);
    }
    if (checksum.value() != stated->second) {
        input.fail(
            "it is damaged: its checksum does not match its contents. If another program changed it on purpose, "
            "have that program leave ",
            checksum_key, " out of the metadata.");
    }
}

}  // namespace fluxnn::detail
