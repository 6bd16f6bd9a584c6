// Arrays as files store them, and their conversion to tensors.
#pragma once

#include <fluxnn/internal/input.hpp>
#include <fluxnn/tensor.hpp>

namespace fluxnn::detail {

struct StoredType {
    enum class Kind : std::uint8_t { boolean, unsigned_integer, signed_integer, floating, bfloat };

    Kind kind = Kind::floating;
    std::size_t bytes = 4;
    bool big_endian = false;

    friend bool operator==(const StoredType&, const StoredType&) = default;
};

StoredType stored_type(DType dtype);

/// The type that holds every stored value: float32 for 16-bit floats, int64 for every integer but uint8.
DType natural_dtype(StoredType type);

/// The lengths as a shape. A FileError if no tensor can have it.
Shape checked_shape(const Input& input, std::span<const std::uint64_t> lengths);

/// The stream's next elements as a row-major host tensor, converted piece by piece so that no raw copy is held.
/// `dtype` is the natural one or a wider one.
Tensor read_elements(Stream& stream, StoredType type, const Shape& shape, DType dtype);
/// The elements that lie from `offset` on, as a row-major host tensor of their natural type.
Tensor read_elements(const Input& input, std::uint64_t offset, StoredType type, const Shape& shape);

}  // namespace fluxnn::detail
