#pragma once

#include <fluxnn/array_files.hpp>
#include <fluxnn/internal/elements.hpp>
#include <fluxnn/internal/function_ref.hpp>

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
/// For a reader that has the arrays' bytes anyway. If there is a checksum, it is asked for each one's CRC-32C, once.
bool has_right_checksum(const SafetensorsHeader& header,
                        FunctionRef<std::uint32_t(const std::string& name, const SafetensorsEntry& entry)> crc_of);
/// The entry must have a `type`.
Tensor read_entry(const Input& input, const SafetensorsEntry& entry);

/// An array whose type no tensor need have, and whose bytes are made only when they are needed.
struct ArrayToWrite {
    std::string name;
    StoredType type;
    Shape shape;
    std::function<Tensor()> bytes;
};

ArrayToWrite array_to_write(std::string name, const Tensor& x);
void write_arrays(const std::filesystem::path& path, std::vector<ArrayToWrite> arrays, const Metadata& metadata);

}  // namespace fluxnn::detail
