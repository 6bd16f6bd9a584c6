// The plain values that select and steer a kernel.
#pragma once

#include <fluxnn/internal/element_ops.hpp>
#include <fluxnn/internal/geometry.hpp>
#include <fluxnn/random.hpp>
#include <fluxnn/tensor.hpp>

#include <bit>

namespace fluxnn::detail {

/// Some of a tensor's axes.
class AxisSet {
public:
    AxisSet() = default;
    static AxisSet of(const Ints& axes) {
        AxisSet set;
        std::ranges::for_each(axes, [&](Index axis) { set = set.with(axis); });
        return set;
    }
    static AxisSet below(Index rank) { return AxisSet((1U << rank) - 1); }

    AxisSet with(Index axis) const { return AxisSet(bits_ | 1U << axis); }
    AxisSet without(Index axis) const { return AxisSet(bits_ & ~(1U << axis)); }
    bool empty() const { return bits_ == 0; }
    bool contains(Index axis) const { return (bits_ >> axis & 1) != 0; }
    Index count_before(Index axis) const { return std::popcount(bits_ & below(axis).bits_); }
    Ints list() const {
        Ints axes;
        for (unsigned rest = bits_; rest != 0; rest &= rest - 1) {
            axes.push_back(std::countr_zero(rest));
        }
        return axes;
    }

    friend bool operator==(AxisSet, AxisSet) = default;

private:
    explicit AxisSet(unsigned bits) : bits_(bits) {}

    unsigned bits_ = 0;
};

enum class BitwiseOp : std::uint8_t { bit_and, bit_or, bit_xor, shift_left, shift_right };

enum class ReduceOp : std::uint8_t { sum, max, min, count };

/// The formulas that an `op::Evaluate` can name. builtin_formulas.cpp has each, with its operands.
enum class BuiltinFormula : std::uint8_t {
    moments,
    largest_magnitude,
    relu_gradient_and_sum,
    scale_and_shift,
    norm_scale,
    normalise,
    norm_gradient_sums,
    norm_gradient_coefficients,
    norm_gradient,
    count,
};

/// What a product or convolution does to each value before storing it.
struct Epilogue {
    Tensor bias{};  ///< dense, one value for each channel or column; or none
    bool relu = false;
};

/// Whether each window on this axis is the one input at its own position.
inline bool is_pointwise(const AxisGeometry& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.input == axis.output;
}

struct ConvGeometry {
    Geometry window;
    Index groups = 1;

    friend bool operator==(const ConvGeometry&, const ConvGeometry&) = default;
};

enum class PoolKind : std::uint8_t { max, mean_with_padding, mean_without_padding };

/// One axis's factor of a mean's divisor.
FLUXNN_SHARED Index counted_pixels(const AxisPixels& pixels, PoolKind kind) {
    return kind == PoolKind::mean_with_padding ? pixels.with_padding : pixels.count;
}

struct PoolGeometry {
    Geometry window;
    PoolKind kind = PoolKind::max;

    friend bool operator==(const PoolGeometry&, const PoolGeometry&) = default;
};

/// The first two are a plain recurrent cell with that activation.
enum class CellKind : std::uint8_t { tanh, relu, lstm, gru };

/// How many arrays of the state's size a step leaves for its gradient.
constexpr Index saved_gates(CellKind cell) { return cell == CellKind::lstm ? 6 : cell == CellKind::gru ? 4 : 1; }

enum class Distribution : std::uint8_t { uniform, normal, integer };

struct RandomDraw {
    Distribution distribution;
    Rng::State state;
    Index low = 0;
    Index high = 0;
    std::uint64_t first_block = 0;  ///< of the stream

    friend bool operator==(const RandomDraw&, const RandomDraw&) = default;
};

/// What `op::Require` can ask of values, each with its own message.
enum class Requirement : std::uint8_t {
    scores_are_numbers,
    logits_are_a_distribution,
    divisor_is_not_zero,
    function_repeats,
    fits_int64,
    windows_overlap,
};

/// One stage of an optimiser. Each turns a gradient into a change, which is the next stage's gradient.
enum class UpdateRule : std::uint8_t {
    descent,
    momentum,
    nesterov,
    rmsprop,
    centred_rmsprop,
    adam,  // AdamW too. From here to AdaBelief, rules count steps and correct their bias
    radam,
    adamax,
    nadam,
    oadam,
    adabelief,
    amsgrad,
    adagrad,
    adadelta,
    lion,
    rprop,
    weight_decay,
    sign_decay,
    clip_grad,
    clip_norm,
    clip_global_norm,
    accum_grad,
    pass,  // the change is the gradient
    count,
};

}  // namespace fluxnn::detail
