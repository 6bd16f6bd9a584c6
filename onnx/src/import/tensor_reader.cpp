#include "import/tensor_reader.hpp"

#include <fluxnn/internal/output.hpp>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

namespace fs = std::filesystem;

/// Tied weights may share their bytes, but a small file must not fill the memory by naming them again and again.
constexpr std::uint64_t most_rereads = 4;

void check_bytes(std::uint64_t bytes, StoredType type, const Shape& shape) {
    const std::uint64_t needed = element_count(shape) * type.bytes;
    require(bytes == needed, "shape ", shape, " needs ", needed, " bytes, and the file has ", bytes);
}

template <class Range>
Tensor from_bytes(const Range& values, StoredType type, const Shape& shape) {
    const auto bytes = std::as_bytes(std::span(values.data(), values.size()));
    check_bytes(bytes.size(), type, shape);
    return read_elements(Input(bytes), 0, type, shape);
}

/// Narrow types lie one to an entry of a wider list.
template <class List>
std::string narrowed(const List& values, StoredType type) {
    std::string bytes;
    for (const auto value : values) {
        append_little_endian(bytes, static_cast<std::uint64_t>(value), type.bytes);
    }
    return bytes;
}

std::uint64_t count_in(const proto::StringStringEntryProto& entry) {
    const auto count = parse_number<std::uint64_t>(entry.value());
    require(count.has_value(), "the ", entry.key(), " of its external data is ", quote(entry.value()),
            ", which is not a count of bytes");
    return *count;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
    return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

Tensor TensorReader::read(const proto::TensorProto& tensor) {
    const auto element = static_cast<ElementType>(tensor.data_type());
    const StoredType type = stored_as(element);
    const Shape shape(std::vector(tensor.dims().begin(), tensor.dims().end()));
    if (tensor.data_location() == proto::TensorProto::EXTERNAL) {
        return read_external(tensor, type, shape);
    }
    if (tensor.has_raw_data()) {
        return from_bytes(tensor.raw_data(), type, shape);
    }
    switch (element) {
        case ElementType::float32: return from_bytes(tensor.float_data(), type, shape);
        case ElementType::float64: return from_bytes(tensor.double_data(), type, shape);
        case ElementType::int64: return from_bytes(tensor.int64_data(), type, shape);
        case ElementType::uint32:
        case ElementType::uint64: return from_bytes(narrowed(tensor.uint64_data(), type), type, shape);
        default: return from_bytes(narrowed(tensor.int32_data(), type), type, shape);
    }
}

Tensor TensorReader::read_external(const proto::TensorProto& tensor, StoredType type, const Shape& shape) {
    std::string location;
    std::uint64_t offset = 0;
    for (const proto::StringStringEntryProto& entry : tensor.external_data()) {
        if (entry.key() == "location") {
            location = entry.value();
        } else if (entry.key() == "offset") {
            offset = count_in(entry);
        } else if (entry.key() == "length") {
            check_bytes(count_in(entry), type, shape);
        }
    }
    const fs::path path = beside_model(location);
    const Input input(path);
    Tensor values = read_elements(input, offset, type, shape);
    std::uint64_t& total = bytes_read_[path];
    total += values.size() * type.bytes;
    require(total <= most_rereads * input.size(), "the tensors in ", quote(location), " add up to more than ",
            most_rereads, " times its size");
    return values;
}

fs::path TensorReader::beside_model(const std::string& location) const {
    require(!model_.empty(), "its values are in another file, ", quote(location), ". Import the model from its path.");
    const fs::path relative = fs::path(location).lexically_normal();
    if (!relative.empty() && relative.is_relative() && *relative.begin() != ".." &&
        location.find('\0') == location.npos) {
        std::error_code error;
        const fs::path folder = fs::canonical(fs::absolute(model_, error).parent_path(), error);
        fs::path file = fs::canonical(folder / relative, error);
        require(!error, "its external data, ", quote(location),
                ", cannot be opened beside the model: ", error.message());
        // In Hugging Face's cache, the model and its data are both links into one other folder.
        if (lies_in(file, folder) || file.parent_path() == fs::canonical(model_, error).parent_path()) {
            return file;
        }
    }
    throw ArgumentError("", text("its external data, ", quote(location), ", lies outside the model's folder"));
}

StoredType stored_as(ElementType type) {
    using Kind = StoredType::Kind;
    switch (type) {
        case ElementType::boolean: return {Kind::boolean, 1};
        case ElementType::uint8: return {Kind::unsigned_integer, 1};
        case ElementType::uint16: return {Kind::unsigned_integer, 2};
        case ElementType::uint32: return {Kind::unsigned_integer, 4};
        case ElementType::uint64: return {Kind::unsigned_integer, 8};
        case ElementType::int8: return {Kind::signed_integer, 1};
        case ElementType::int16: return {Kind::signed_integer, 2};
        case ElementType::int32: return {Kind::signed_integer, 4};
        case ElementType::int64: return {Kind::signed_integer, 8};
        case ElementType::bfloat16: return {Kind::bfloat, 2};
        case ElementType::float16: return {Kind::floating, 2};
        case ElementType::float32: return {Kind::floating, 4};
        case ElementType::float64: return {Kind::floating, 8};
        case ElementType::unknown: break;
    }
    const auto code = static_cast<std::int64_t>(type);
    const char* kind = code == 8                  ? " (strings)"
                       : code == 14 || code == 15 ? " (complex numbers)"
                       : code >= 17 && code <= 26 ? " (floats of 8 bits or fewer, or integers of 4 or fewer)"
                                                  : "";
    throw ArgumentError("import_onnx", text("element type ", code, kind, " is not supported"));
}

}  // namespace fluxnn::detail::onnx_import
