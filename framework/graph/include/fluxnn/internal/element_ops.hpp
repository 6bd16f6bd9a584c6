// The element-wise functions. NVRTC reads this file too.
#pragma once

#include <cstdint>

namespace fluxnn::detail {

enum class UnaryOp : std::uint8_t {
    negate,
    abs,
    sign,
    relu,
    sqrt,
    exp,
    expm1,
    log,
    log1p,
    sin,
    cos,
    tan,
    atan,
    erf,
    erfc,
    lgamma,
    tanh,
    sigmoid,
    floor,
    ceil,
    round,
    count,
};

constexpr bool takes_only_floats(UnaryOp op) { return op >= UnaryOp::sqrt; }
constexpr bool is_transcendental(UnaryOp op) { return op >= UnaryOp::exp && op <= UnaryOp::sigmoid; }

enum class BinaryOp : std::uint8_t {
    add,
    subtract,
    multiply,
    maximum,
    minimum,
    divide,  // these two are C++'s / and % for integers, but give 0 for a divisor of 0
    fmod,
    power,
    atan2,
    relu_gradient,  // these three take dy and the activation's result
    tanh_gradient,
    sigmoid_gradient,
    count,
};

constexpr bool takes_only_floats(BinaryOp op) { return op >= BinaryOp::power; }

enum class CompareOp : std::uint8_t { equal, not_equal, less, less_equal, count };

}  // namespace fluxnn::detail
