// The plain values that select and steer a kernel.
#pragma once

#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/random.hpp>
#include <fluxnn/tensor.hpp>

namespace fluxnn::detail {

enum class UnaryOp : std::uint8_t {
    negate,
    abs,
    sign,
    relu,
    sqrt,  // from here on, for floating types only
    exp,
    expm1,
    log,
    log1p,
    sin,
    cos,
    tan,
    atan,
    erf,
    tanh,
    sigmoid,
    floor,
    ceil,
    round,
    count,
};

enum class BinaryOp : std::uint8_t {
    add,
    subtract,
    multiply,
    maximum,
    minimum,
    divide,  // from here on, for floating types only
    power,
    relu_gradient,  // these three take dy and the activation's result
    tanh_gradient,
    sigmoid_gradient,
    count,
};

enum class CompareOp : std::uint8_t { equal, not_equal, less, less_equal, count };

enum class ReduceOp : std::uint8_t { sum, max, min, count };

/// The activations that kernels apply as they write. Each one's slope follows from its result.
enum class FusedActivation : std::uint8_t { identity, relu, tanh, sigmoid };

/// For any activation but the identity.
constexpr BinaryOp gradient_op(FusedActivation activation) {
    return activation == FusedActivation::relu   ? BinaryOp::relu_gradient
           : activation == FusedActivation::tanh ? BinaryOp::tanh_gradient
                                                 : BinaryOp::sigmoid_gradient;
}

/// What a product or convolution does to each value before storing it.
struct Epilogue {
    Tensor bias{};  ///< dense, one value for each channel or column; or none
    FusedActivation activation = FusedActivation::identity;
};

struct ConvGeometry {
    Geometry window;
    Index groups = 1;

    friend bool operator==(const ConvGeometry&, const ConvGeometry&) = default;
};

enum class PoolKind : std::uint8_t { max, mean_with_padding, mean_without_padding };

/// One axis's factor of a mean's divisor.
FLUXNN_SHARED Index counted_cells(const Cells& cells, PoolKind kind) {
    return kind == PoolKind::mean_with_padding ? cells.with_padding : cells.count;
}

struct PoolGeometry {
    Geometry window;
    PoolKind kind = PoolKind::max;
};

enum class Distribution : std::uint8_t { uniform, normal, integer };

struct RandomDraw {
    Distribution distribution;
    Rng::State state;
    /// For a recorded step: int64 (seed, draws) on the device, which the kernel adds to `state` when it runs.
    Tensor base{};
    Index low = 0;
    Index high = 0;
};

enum class UpdateRule : std::uint8_t { descent, adam };

/// An update's numbers for one array. They live on its device, as float64, so that a step can be replayed.
struct UpdateNumbers {
    double steps = 0;
    double eta = 0;
    double beta1 = 0;
    double beta2 = 0;
    double epsilon = 0;
    double correction1 = 0;  ///< the kernel derives these two from the others, once a step
    double correction2 = 0;
};

/// One array's part in an update. All but `numbers` are row-major and alike; a rule's unused moments are none.
struct UpdateItem {
    Tensor parameter;
    Tensor gradient;
    Tensor first_moment;
    Tensor second_moment;
    Tensor numbers;
};

}  // namespace fluxnn::detail
