#include "saving/weights.hpp"

#include <fluxnn/arithmetic.hpp>
#include <fluxnn/creation.hpp>
#include <fluxnn/internal/perform.hpp>
#include <fluxnn/reductions.hpp>

#include "model_calls.hpp"

namespace fluxnn::detail {
namespace {

template <class Narrow, class Round>
Tensor narrowed(const Tensor& values, const Round& round) {
    const Tensor rows = dense(values);
    Tensor bytes = empty({rows.size() * static_cast<Index>(sizeof(Narrow))}, DType::uint8, Device::cpu());
    std::ranges::transform(std::span(elements<float>(rows), rows.size()), elements<Narrow>(bytes), round);
    return bytes;
}

/// To the nearest, and at a tie to the even one. What is finite stays so.
std::uint16_t as_bfloat16(float x) {
    constexpr float largest = 0x1.fep127F;
    const auto bits = std::bit_cast<std::uint32_t>(std::clamp(x, -largest, largest));
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

std::shared_ptr<const Weight> in_int8(const Tensor& integers, const Tensor& scales) {
    const Tensor bytes = narrowed<std::int8_t>(integers, [](float x) { return static_cast<std::int8_t>(x); });
    return std::make_shared<const Weight>(integers.shape(), Precision::int8, bytes,
                                          copy_of(scales, DType::float32, Layout::channels_first));
}

Shape along_only(const Shape& shape, Index axis) {
    return with_length(Ints::filled(shape.size(), 1), axis, shape[axis]);
}

Tensor largest_along(const Tensor& x, Index axis) {
    return reshaped(max(x, axes_except(x.rank(), axis)), along_only(x.shape(), axis));
}

/// The numbers that a dequantised value was made of, and the scale of each.
std::pair<Tensor, Tensor> factors_of(Known& known) {
    const Shape& shape = known.like.shape();
    if (known.recipe && is_any_of<op::Reshape, op::Permute>(known.recipe->op)) {
        const auto [integers, scales] = factors_of(*known.inputs[0]);
        const auto viewed = [&](const Tensor& x) { return perform("fold", known.recipe->op, {x}, {known.like})[0]; };
        return {viewed(integers), viewed(scales)};
    }
    const auto* binary = known.recipe ? known.recipe->as<op::Binary>() : nullptr;
    if (binary != nullptr && (binary->kind == BinaryOp::multiply || binary->kind == BinaryOp::divide) &&
        known.inputs[0]->is_from_integers && known.inputs[0]->like.shape() == shape) {
        const auto [integers, scales] = factors_of(*known.inputs[0]);
        return {integers, perform("fold", *binary, {scales, known.inputs[1]->values()}, {known.like})[0]};
    }
    return {known.values(), broadcast_view(ones({}), shape)};
}

std::shared_ptr<const Weight> still_quantised(Known& known) {
    const auto [integers, scales] = factors_of(known);
    if (!min((integers == round(integers)) & (integers >= -128) & (integers <= 127)).item<bool>()) {
        return nullptr;
    }
    for (const Index axis : {0, 1}) {
        if (const Tensor own = largest_along(scales, axis); min((own == scales) & isfinite(own)).item<bool>()) {
            return in_int8(integers, own);
        }
    }
    return nullptr;
}

}  // namespace

std::shared_ptr<const Weight> weight_of(Known& known, Precision precision, Index axis) {
    const Shape& shape = known.like.shape();
    if (precision != Precision::exact && known.like.dtype() != DType::float32) {
        throw ArgumentError("precision", text(precision, " takes a float32 model, and this one has ",
                                              known.like.dtype(), " weights. Convert it with f32(model)."));
    }
    if (known.is_from_integers && known.like.dtype() == DType::float32) {
        if (std::shared_ptr<const Weight> weight = still_quantised(known)) {
            return weight;
        }
    }
    const Tensor& values = known.values();
    constexpr Index least_for_a_scale = 4;
    if (precision == Precision::exact || !std::isfinite(known.sizes().second) ||
        (precision == Precision::int8 && values.size() < least_for_a_scale * shape[axis])) {
        return std::make_shared<const Weight>(shape, Precision::exact,
                                              copy_of(values, values.dtype(), Layout::channels_first));
    }
    if (precision == Precision::bfloat16) {
        return std::make_shared<const Weight>(shape, precision, narrowed<std::uint16_t>(values, as_bfloat16));
    }
    const Tensor scales = maximum(largest_along(abs(values), axis) / 127, std::numeric_limits<float>::min());
    return in_int8(round(values / scales), scales);
}

}  // namespace fluxnn::detail
