#include "cpu/tuned_backend.hpp"

#include <fluxnn/internal/backends.hpp>
#include <fluxnn/internal/lasting.hpp>
#include <fluxnn/internal/only_inference.hpp>

#include "cpu/strided_copy.hpp"
#include "cpu/tuned/packing.hpp"

namespace fluxnn::detail {
namespace cpu {

std::unique_ptr<Kernel> TunedBackend::prepare(const OpCall& call) {
    if (const auto* sort = call.as<op::Argsort>()) {
        return prepare_argsort(*sort, call);
    }
    if (can_train && call.as<op::Shuffle>() != nullptr) {
        return prepare_shuffle(call);
    }
    if (const auto* reduce = call.as<op::Reduce>();
        reduce != nullptr && reduce->kind == ReduceOp::sum && call.result().dtype() == DType::int64) {
        return prepare_integer_sum(call);
    }
    // On its own, logic is faster on bytes than on a fused formula's floats, and one op on int64 needs no buffers.
    const bool is_logic = call.as<op::Binary>() != nullptr && call.result().dtype() == DType::boolean;
    if (std::optional<FusedFormula> fused = is_logic ? std::nullopt : as_fused_formula(call)) {
        const bool is_plain = fused->dtype == DType::int64 &&
                              std::ranges::none_of(fused->operands, has_short_rows, &StridedOperand::strides);
        return is_plain ? nullptr : prepare_formula(std::move(*fused), nullptr);
    }
    const DType dtype = call.result().dtype();
    return dtype == DType::float32   ? float32::prepare(call)
           : dtype == DType::float64 ? float64::prepare(call)
                                     : nullptr;
}

std::unique_ptr<Kernel> TunedBackend::prepare_formula(FusedFormula fused, std::unique_ptr<Kernel> head) {
    const auto prepare = fused.dtype == DType::int64     ? prepare_integer_formula
                         : fused.dtype == DType::float64 ? float64::prepare_formula
                                                         : float32::prepare_formula;
    return prepare(std::move(fused), std::move(head));
}

bool TunedBackend::convolves_bytes(bool are_rectified) const {
    using enum float32::simd::Arithmetic;
    const auto own = float32::simd::arithmetic_for_bytes();
    return own == int8 || (own == int16 && are_rectified);
}

Index TunedBackend::setting() {
    // The target is one bit, and the rest go below its number.
    const Index target = std::countr_zero(static_cast<std::uint64_t>(float32::simd::target()));
    return target << 3 | static_cast<Index>(float32::allowed_arithmetic()) << 1 |
           (context.overrides.interprets ? 1 : 0);
}

Tensor TunedBackend::room_for_argmax(const Tensor& pooled, const Geometry& geometry) const {
    Index pixels = 1;
    for (const AxisGeometry& axis : geometry.axes) {
        pixels *= std::min<Index>(axis.adaptive ? ceil_div(axis.input, axis.output) + 1 : axis.kernel, 257);
    }
    // Each window gets whole vectors of channels.
    const Shape shape{pooled.shape()[0] * geometry.output_pixels(), round_up(pooled.shape()[1], argmax_lanes)};
    return pixels <= 256 ? empty(shape, DType::uint8, pooled.device()) : Tensor();
}

}  // namespace cpu

Backend& tuned_cpu_backend() {
    static const Lasting<cpu::TunedBackend> instance;
    return *instance;
}

}  // namespace fluxnn::detail
