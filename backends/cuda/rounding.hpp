#pragma once

#include <fluxnn/dtype.hpp>
#include <fluxnn/gpu.hpp>

namespace fluxnn::detail::cuda {

/// How far a product or a convolution may round its inputs. Each also allows those before it.
enum class Rounding : std::uint8_t { none, tf32, bf16 };

inline Rounding allowed_rounding(DType dtype) {
    return dtype != DType::float32 ? Rounding::none
           : bf16_allowed()        ? Rounding::bf16
           : tf32_allowed()        ? Rounding::tf32
                                   : Rounding::none;
}

}  // namespace fluxnn::detail::cuda
