#include "arrays/idx.hpp"

#include <fluxnn/datasets.hpp>

#include "bytes/stream.hpp"

namespace fluxnn {
namespace detail {
namespace {

std::optional<StoredType> idx_type(char code) {
    using enum StoredType::Kind;
    switch (code) {
        case 0x08: return StoredType{unsigned_integer, 1};
        case 0x09: return StoredType{signed_integer, 1};
        case 0x0B: return StoredType{signed_integer, 2, true};
        case 0x0C: return StoredType{signed_integer, 4, true};
        case 0x0D: return StoredType{floating, 4, true};
        case 0x0E: return StoredType{floating, 8, true};
        default: return std::nullopt;
    }
}

}  // namespace

IdxReader::IdxReader(const Input& input) : stream_(open_plain_or_gzip(input)) {
    const std::string magic = stream_->read(4);
    const std::optional<StoredType> type = idx_type(magic[2]);
    if (magic[0] != 0 || magic[1] != 0 || !type) {
        input.fail("it is not an IDX file: it starts with ", quote(magic));
    }
    type_ = *type;
    std::vector<std::uint64_t> lengths(static_cast<unsigned char>(magic[3]));
    for (std::uint64_t& length : lengths) {
        length = big_endian(stream_->read(4), 0, 4);
    }
    shape_ = checked_shape(input, lengths);
}

Tensor IdxReader::read(DType dtype) {
    Tensor result = read_elements(*stream_, type_, shape_, dtype);
    stream_->finish();
    return result;
}

}  // namespace detail

Tensor read_idx(const std::filesystem::path& path) {
    return detail::read_file(path, [](const detail::Input& input) {
        detail::IdxReader reader(input);
        return reader.read(natural_dtype(reader.type()));
    });
}

}  // namespace fluxnn
