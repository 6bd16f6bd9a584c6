#include "import/types.hpp"

namespace fluxnn::detail::onnx_import {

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
        case ElementType::float16: return {Kind::real, 2};
        case ElementType::float32: return {Kind::real, 4};
        case ElementType::float64: return {Kind::real, 8};
        case ElementType::unknown: break;
    }
    const auto code = static_cast<std::int64_t>(type);
    const char* kind = code == 8                  ? " (strings)"
                       : code == 14 || code == 15 ? " (complex numbers)"
                       : code >= 17 && code <= 26 ? " (reals of 8 bits or fewer, or integers of 4 or fewer)"
                                                  : "";
    throw ArgumentError("import_onnx", text("element type ", code, kind, " is not supported"));
}

}  // namespace fluxnn::detail::onnx_import
