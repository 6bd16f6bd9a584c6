// ONNX's element types, and those of ours that hold them.
#pragma once

#include <fluxnn/internal/elements.hpp>

namespace fluxnn::detail::onnx_import {

/// With the numbers that files use. A file may hold any other number too.
enum class ElementType : std::int64_t {
    unknown = 0,
    float32 = 1,
    uint8 = 2,
    int8 = 3,
    uint16 = 4,
    int16 = 5,
    int32 = 6,
    int64 = 7,
    boolean = 9,
    float16 = 10,
    float64 = 11,
    uint32 = 12,
    uint64 = 13,
    bfloat16 = 16,
};

/// An ArgumentError that names the type, if no tensor can hold it.
StoredType stored_as(ElementType type);

inline DType widened(ElementType type) { return natural_dtype(stored_as(type)); }

}  // namespace fluxnn::detail::onnx_import
