// Changes of element type. A value is held in a wide type, but a cast leaves only what the narrow one would hold.
#include <fluxnn/internal/op.hpp>

#include <cmath>
#include <numbers>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

using Kind = StoredType::Kind;

/// To the nearest float with this many digits, in a range that begins and ends at these powers of two. The gradient
/// passes as if nothing had changed.
Tensor rounded(const Tensor& x, int digits, int least_exponent, int end_exponent) {
    const Tensor wide = f64(ignore_derivatives(x));
    const Tensor exponent = clamp(floor(log(abs(wide)) / std::numbers::ln2), least_exponent, end_exponent);
    const Tensor unit = f64(f32(pow(2, exponent))) * std::ldexp(1, 1 - digits);
    const Tensor near = round(wide / unit) * unit;
    const Tensor y =
        where(abs(wide) >= std::ldexp(1 - std::ldexp(1, -digits - 1), end_exponent), wide * infinity, near);
    return custom_gradient(cast(y, x.dtype()), {x}, [](const Tensor& dy) { return Tensors{dy}; });
}

/// The lowest value of a narrow integer type, and how many it has.
std::pair<Index, Index> range_of(StoredType type) {
    const Index count = Index{1} << (8 * type.bytes);
    return {type.kind == Kind::signed_integer ? -count / 2 : 0, count};
}

Tensor converted(At at, ElementType target) {
    const Tensor x = at[0];
    const StoredType type = stored_as(target);
    const DType dtype = *at.options(natural_dtype(type)).dtype;
    if (type.kind == Kind::boolean) {
        return x.dtype() == dtype ? x : x != 0;
    }
    if (target == ElementType::uint64 && x.dtype() != DType::boolean) {
        emit("check", op::Require{Requirement::fits_int64}, {},
             is_floating(x.dtype()) ? (x > -1) & (x < 0x1p63) : x >= 0);
    }
    if (x.dtype() == DType::boolean || type.bytes == 8 || target == ElementType::float32 ||
        target == at.declared_type(0) || (target == ElementType::uint8 && x.dtype() == dtype)) {
        return cast(x, dtype);
    }
    if (is_floating(dtype)) {
        return type.kind == Kind::bfloat ? rounded(cast(x, dtype), 8, -126, 128) : rounded(cast(x, dtype), 11, -14, 16);
    }
    const auto [lowest, count] = range_of(type);
    const Tensor rest = remainder(cast<Index>(x), count);
    return cast(lowest == 0 ? rest : where(rest < count + lowest, rest, rest - count), dtype);
}

Tensor cast_like(At at) {
    const ElementType type = at.declared_type(1);
    return type != ElementType::unknown ? converted(at, type)
                                        : cast(at[0], *at.options(at.value(1).tensor.dtype()).dtype);
}

/// A scale or a zero point: one number, one for each slice of the axis, or one for each block of it.
Tensor per_element(At at, const Tensor& given) {
    const Index block = at.integer("block_size");
    if (given.size() == 1) {
        return reshape(given, {});
    }
    if (block <= 0) {
        return along_axis(given, at.axis(), at[0]);
    }
    return take(given, at.axis(), trunc_divide(arange(at.shape(0)[at.axis()], at.options(DType::int64)), block));
}

Tensor quantise(At at) {
    const StoredType type = stored_as(at.run.graph.variables[at.node.outputs[0]].type);
    require(type.bytes <= 2 && !is_floating(natural_dtype(type)), "expected a result of 8 or 16 bits");
    const Tensor scale = per_element(at, at[1]);
    const Tensor steps = round(cast(at[0], scale.dtype()) / scale);
    const auto [lowest, count] = range_of(type);
    const Tensor y = at.has(2) ? steps + cast(per_element(at, at[2]), steps.dtype()) : steps;
    return cast(clamp(y, lowest, lowest + count - 1), natural_dtype(type));
}

Tensor dequantise(At at) {
    const Tensor scale = per_element(at, at[1]);
    const Tensor x = cast(at[0], scale.dtype());
    return (at.has(2) ? x - cast(per_element(at, at[2]), x.dtype()) : x) * scale;
}

/// To uint8, with the scale and the zero point that take in all of the values, and 0.
Tensors quantise_dynamically(At at) {
    const Tensor x = at[0];
    const Tensor lowest = x.size() > 0 ? minimum(min(x), 0) : zeros({}, options_of(x));
    const Tensor range = x.size() > 0 ? maximum(max(x), 0) - lowest : lowest;
    const Tensor scale = where(range == 0, 1, range / 255);
    const Tensor zero = round(clamp(-lowest / scale, 0, 255));
    return {cast<std::uint8_t>(clamp(round(x / scale) + zero, 0, 255)), scale, cast<std::uint8_t>(zero)};
}

}  // namespace

Operators cast_operators() {
    return {
        {"Cast", "data", "to:int! saturate:int round_mode:word",
         [](At at) { return converted(at, static_cast<ElementType>(at.integer("to"))); }},
        {"CastLike", "data like", "saturate:int round_mode:word", cast_like},
        {"QuantizeLinear", "data data data?", "axis=1 block_size=0 output_dtype=0 precision=0|1 saturate:int",
         quantise},
        {"DynamicQuantizeLinear", "data", "", quantise_dynamically},
        {"DequantizeLinear", "data data data?", "axis=1 block_size=0 output_dtype=0|1", dequantise},
    };
}

}  // namespace fluxnn::detail::onnx_import
