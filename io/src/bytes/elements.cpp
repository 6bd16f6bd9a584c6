#include <fluxnn/internal/dispatch.hpp>
#include <fluxnn/internal/elements.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace fluxnn::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "the file formats assume a little-endian machine");

using Kind = StoredType::Kind;

float from_half(std::uint16_t bits) {
    const std::uint32_t sign = std::uint32_t{bits} >> 15 << 31;
    const std::uint32_t exponent = bits >> 10 & 0x1F;
    const std::uint32_t fraction = bits & 0x3FF;
    if (exponent == 0) {
        return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(static_cast<float>(fraction) * 0x1p-24F));
    }
    return std::bit_cast<float>(sign | (exponent == 0x1F ? 0xFF : exponent + 127 - 15) << 23 | fraction << 13);
}

template <class Stored, class T, class Decode = std::identity>
void convert_each(std::span<T> out, const char* bytes, Decode decode = {}) {
    for (T& element : out) {
        Stored value;
        std::memcpy(&value, bytes, sizeof value);
        element = static_cast<T>(decode(value));
        bytes += sizeof value;
    }
}

template <class T>
void convert(std::span<T> out, const char* bytes, StoredType type, const Input& input) {
    const auto in_range = [&](std::uint64_t value) {
        if (std::is_integral_v<T> && !std::in_range<std::int64_t>(value)) {
            input.fail("it holds the number ", value, ", which is too large for int64");
        }
        return value;
    };
    switch (type.kind) {
        case Kind::boolean:
            return convert_each<std::uint8_t>(out, bytes, [](std::uint8_t value) { return value != 0; });
        case Kind::bfloat:
            return convert_each<std::uint16_t>(out, bytes,
                                               [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
        case Kind::floating:
            return type.bytes == 2   ? convert_each<std::uint16_t>(out, bytes, from_half)
                   : type.bytes == 4 ? convert_each<float>(out, bytes)
                                     : convert_each<double>(out, bytes);
        case Kind::unsigned_integer:
            return type.bytes == 1   ? convert_each<std::uint8_t>(out, bytes)
                   : type.bytes == 2 ? convert_each<std::uint16_t>(out, bytes)
                   : type.bytes == 4 ? convert_each<std::uint32_t>(out, bytes)
                                     : convert_each<std::uint64_t>(out, bytes, in_range);
        case Kind::signed_integer:
            return type.bytes == 1   ? convert_each<std::int8_t>(out, bytes, [](std::int8_t value) { return +value; })
                   : type.bytes == 2 ? convert_each<std::int16_t>(out, bytes)
                   : type.bytes == 4 ? convert_each<std::int32_t>(out, bytes)
                                     : convert_each<std::int64_t>(out, bytes);
    }
}

template <class T>
void read_converted(const Tensor& result, Stream& stream, StoredType type) {
    constexpr std::size_t piece = 1 << 14;
    for (std::span<T> left(elements<T>(result), result.size()); !left.empty();) {
        const std::size_t count = std::min(left.size(), piece);
        std::string bytes = stream.read(count * type.bytes);
        for (auto next = bytes.begin(); type.big_endian && next != bytes.end(); next += type.bytes) {
            std::reverse(next, next + type.bytes);
        }
        convert(left.first(count), bytes.data(), type, stream.input);
        left = left.subspan(count);
    }
}

}  // namespace

StoredType stored_type(DType dtype) {
    const Kind kind = is_floating(dtype)      ? Kind::floating
                      : dtype == DType::int64 ? Kind::signed_integer
                      : dtype == DType::uint8 ? Kind::unsigned_integer
                                              : Kind::boolean;
    return {kind, element_bytes(dtype)};
}

DType natural_dtype(StoredType type) {
    if (type.kind == Kind::floating || type.kind == Kind::bfloat) {
        return type.bytes == 8 ? DType::float64 : DType::float32;
    }
    if (type.kind == Kind::boolean) {
        return DType::boolean;
    }
    return type.kind == Kind::unsigned_integer && type.bytes == 1 ? DType::uint8 : DType::int64;
}

Shape checked_shape(const Input& input, std::span<const std::uint64_t> lengths) {
    if (std::ssize(lengths) > max_rank) {
        input.fail("it declares an array with ", lengths.size(), " axes, but the limit is ", max_rank);
    }
    const Shape shape(std::vector(lengths.begin(), lengths.end()));
    try {
        element_count(shape);
    } catch (const ShapeError&) {
        input.fail("it declares the shape ", shape, ", but the limit is 2^48 elements");
    }
    return shape;
}

Tensor read_elements(Stream& stream, StoredType type, const Shape& shape, DType dtype) {
    stream.require(element_count(shape) * type.bytes);
    Tensor result = empty(shape, dtype, Device::cpu());
    if (type == stored_type(dtype) && dtype != DType::boolean) {
        stream.read(memory_of(result), byte_count(result));
    } else {
        with_type(dtype, [&]<class T>(T /*zero*/) { read_converted<T>(result, stream, type); });
    }
    return result;
}

Tensor read_elements(const Input& input, std::uint64_t offset, StoredType type, const Shape& shape) {
    Stream stream(input, std::min(offset, input.size()));
    return read_elements(stream, type, shape, natural_dtype(type));
}

}  // namespace fluxnn::detail
