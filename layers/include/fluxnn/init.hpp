// Initialisers: functions from a weight's shape to its first values, float32 and on the CPU.
//
// A weight is (out, in / groups, kernel...), so its fan in is the product of all axes but the first, and its fan out
// that of all but the second. Options alone give an Init: `{.init = kaiming_normal({.gain = 1})}`.
#pragma once

#include <fluxnn/creation.hpp>

#include <functional>

namespace fluxnn {

/// A layer's `init` option: an initialiser's name, or any callable from a Shape to a Tensor.
class Init {
public:
    /// Takes a function from a shape to a tensor, such as `glorot_uniform`. A null one is an `ArgumentError`.
    Init(Tensor (*function)(const Shape&));
    /// Takes a lambda or other callable object from a shape to a tensor.
    template <class F>
        requires(std::is_class_v<F> && !std::same_as<F, Init> && std::is_invocable_r_v<Tensor, const F&, const Shape&>)
    Init(F function) : function_(std::move(function)) {}

    /// Makes a weight's first values. It throws unless the result is floating and has this shape.
    Tensor operator()(const Shape& shape) const;

private:
    std::function<Tensor(const Shape&)> function_;
};

// The generator comes first, as in Flux. That also keeps a braced shape from being read as options.

/// The options of the Glorot, Kaiming, LeCun and orthogonal initialisers.
struct GainOptions {
    Rng rng{};                     ///< the generator to draw from; the default one unless given
    std::optional<double> gain{};  ///< scales the values: 1 unless given, but sqrt(2) for the two Kaiming rules
};

/// The options of `truncated_normal`.
struct TruncatedNormalOptions {
    Rng rng{};        ///< the generator to draw from; the default one unless given
    double mean = 0;  ///< the mean of the normal, before it is truncated
    double std = 1;   ///< the standard deviation of the normal, before it is truncated
    double lo = -2;   ///< the lower bound: a value, not a multiple of `std`
    double hi = 2;    ///< the upper bound: a value, not a multiple of `std`
};

/// The options of `sparse_init`.
struct SparseOptions {
    Rng rng{};                         ///< the generator to draw from; the default one unless given
    std::optional<double> sparsity{};  ///< required: the fraction of each column that is zero
    double std = 0.01;                 ///< the standard deviation of the elements that are not zeroed
};

/// The options of `identity_init`.
struct IdentityOptions {
    Rng rng{};        ///< a generator that is accepted but unused, as in Flux
    double gain = 1;  ///< the value on the diagonal
    Ints shift{};     ///< how far to rotate each axis, from the first on
};

/// Draws float32 weights, uniform within `gain sqrt(6 / (fan in + fan out))`. Fan in is the product of all axes but the
/// first, and fan out that of all but the second.
Tensor glorot_uniform(const Shape& shape, const GainOptions& options);
/// An `init` option that draws uniformly within `gain sqrt(6 / (fan in + fan out))`.
Init glorot_uniform(const GainOptions& options);
/// Draws float32 weights, normal with deviation `gain sqrt(2 / (fan in + fan out))`. Fan in is the product of all axes
/// but the first, and fan out that of all but the second.
Tensor glorot_normal(const Shape& shape, const GainOptions& options);
/// An `init` option that draws from a normal with deviation `gain sqrt(2 / (fan in + fan out))`.
Init glorot_normal(const GainOptions& options);
/// Draws float32 weights, uniform within `gain sqrt(3 / fan in)`. Fan in is the product of all axes but the first.
Tensor kaiming_uniform(const Shape& shape, const GainOptions& options);
/// An `init` option that draws uniformly within `gain sqrt(3 / fan in)`.
Init kaiming_uniform(const GainOptions& options);
/// Draws float32 weights, normal with deviation `gain / sqrt(fan in)`. Fan in is the product of all axes but the first.
Tensor kaiming_normal(const Shape& shape, const GainOptions& options);
/// An `init` option that draws from a normal with deviation `gain / sqrt(fan in)`.
Init kaiming_normal(const GainOptions& options);
/// Draws float32 weights from a normal, given that they lie in [lo, hi]. Bounds without mass are an `ArgumentError`.
Tensor truncated_normal(const Shape& shape, const TruncatedNormalOptions& options);
/// An `init` option that draws from a normal, given that the values lie in [lo, hi].
Init truncated_normal(const TruncatedNormalOptions& options);
/// Draws float32 weights, normal with deviation `gain / sqrt(fan in)` and truncated to [-2, 2]. Fan in is the product
/// of all axes but the first.
Tensor lecun_normal(const Shape& shape, const GainOptions& options);
/// An `init` option that draws from a normal with deviation `gain / sqrt(fan in)`, truncated to [-2, 2].
Init lecun_normal(const GainOptions& options);
/// Draws float32 weights that, as a matrix (out, the rest), have orthonormal rows or columns, whichever are fewer,
/// times the gain. Fewer than two axes are a `ShapeError`.
Tensor orthogonal(const Shape& shape, const GainOptions& options);
/// An `init` option that draws a matrix (out, the rest) with orthonormal rows or columns, times the gain.
Init orthogonal(const GainOptions& options);
/// Draws a normal float32 matrix with `ceil(sparsity rows)` zeros in each column. Another rank is a `ShapeError`.
Tensor sparse_init(const Shape& shape, const SparseOptions& options);
/// An `init` option that draws a normal matrix with `ceil(sparsity rows)` zeros in each column.
Init sparse_init(const SparseOptions& options);
/// The float32 weights that make a Dense, or a Conv under SamePad, pass its input on, times the gain. A vector gives
/// zeros.
Tensor identity_init(const Shape& shape, const IdentityOptions& options);
/// An `init` option that makes a Dense, or a Conv under SamePad, pass its input on, times the gain.
Init identity_init(const IdentityOptions& options);

/// The initialiser that gives float32 ones.
Tensor ones32(const Shape& shape);
/// The initialiser that gives float32 zeros.
Tensor zeros32(const Shape& shape);
/// The initialiser that draws float32 values, uniform in [0, 1), from the default generator.
Tensor rand32(const Shape& shape);
/// The initialiser that draws standard normal float32 values from the default generator.
Tensor randn32(const Shape& shape);

// The overloads without options are templates so that they lose a tie: g++ 12 also reads `{.gain = 2}` as a shape.

/// Draws float32 weights, uniform within `sqrt(6 / (fan in + fan out))`, from the default generator.
template <class = void>
Tensor glorot_uniform(const Shape& shape) {
    return glorot_uniform(shape, {});
}
/// Draws float32 weights, normal with deviation `sqrt(2 / (fan in + fan out))`, from the default generator.
template <class = void>
Tensor glorot_normal(const Shape& shape) {
    return glorot_normal(shape, {});
}
/// Draws float32 weights, uniform within `sqrt(6 / fan in)`, from the default generator.
template <class = void>
Tensor kaiming_uniform(const Shape& shape) {
    return kaiming_uniform(shape, {});
}
/// Draws float32 weights, normal with deviation `sqrt(2 / fan in)`, from the default generator.
template <class = void>
Tensor kaiming_normal(const Shape& shape) {
    return kaiming_normal(shape, {});
}
/// Draws float32 weights, standard normal but truncated to [-2, 2], from the default generator.
template <class = void>
Tensor truncated_normal(const Shape& shape) {
    return truncated_normal(shape, {});
}
/// Draws float32 weights, normal with deviation `1 / sqrt(fan in)` and truncated to [-2, 2].
template <class = void>
Tensor lecun_normal(const Shape& shape) {
    return lecun_normal(shape, {});
}
/// Draws float32 weights that, as a matrix (out, the rest), have orthonormal rows or columns, whichever are fewer.
template <class = void>
Tensor orthogonal(const Shape& shape) {
    return orthogonal(shape, {});
}
/// The float32 weights that make a Dense, or a Conv under SamePad, pass its input on. A vector gives zeros.
template <class = void>
Tensor identity_init(const Shape& shape) {
    return identity_init(shape, {});
}

}  // namespace fluxnn
