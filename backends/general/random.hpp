// What a random draw gives at each place, for kernels that make its numbers as they need them.
#pragma once

#include <fluxnn/internal/kernel_options.hpp>
#include <fluxnn/internal/philox.hpp>

#include <limits>

namespace fluxnn::detail {

/// The bits of values 2 `block` and 2 `block` + 1. `base` may be null, or is a state to add to the draw's own.
FLUXNN_SHARED RandomBits draw_block(const RandomDraw& draw, const std::uint64_t* base, Index block) {
    return philox(draw.state.seed + (base != nullptr ? base[0] : 0), draw.state.draws + (base != nullptr ? base[1] : 0),
                  draw.first_block + block);
}

/// Dropping the digits that do not fit, not rounding them, keeps the value below 1.
template <class T>
FLUXNN_SHARED T uniform(std::uint64_t bits) {
    constexpr int digits = std::numeric_limits<T>::digits;
    return static_cast<T>(static_cast<Index>(bits >> (64 - digits))) * (T(1) / (Index{1} << digits));
}

}  // namespace fluxnn::detail
