#pragma once

#include <fluxnn/array_files.hpp>
#include <fluxnn/internal/elements.hpp>

#include <optional>

namespace fluxnn::detail {

struct SafetensorsEntry {
    std::string dtype;               ///< as the file spells it
    std::optional<StoredType> type;  ///< absent for complex numbers and 8-bit floats
    Shape shape;
    std::uint64_t begin = 0;  ///< from the start of the file
    std::uint64_t end = 0;
};

/// A header whose entries tile the rest of the file.
struct SafetensorsHeader {
    std::map<std::string, SafetensorsEntry> entries;
    Metadata metadata;
};

/// The metadata key of a file's checksum. Where it is present, writing fills in its value, and reading checks that.
inline constexpr const char* checksum_key = "__fluxnn__.checksum";

SafetensorsHeader read_safetensors_header(const Input& input);
/// Reads the whole file, if it has a checksum, and fails unless that is right.
void verify_checksum(const Input& input, const SafetensorsHeader& header);
/// The entry must have a `type`.
Tensor read_entry(const Input& input, const SafetensorsEntry& entry);

}  // namespace fluxnn::detail
