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
    Init(Tensor (*function)(const Shape&));
    template <class F>
        requires(std::is_class_v<F> && !std::same_as<F, Init> && std::is_invocable_r_v<Tensor, const F&, const Shape&>)
    Init(F function) : function_(std::move(function)) {}

    /// Throws unless the result is floating and has this shape.
    Tensor operator()(const Shape& shape) const;

private:
    std::function<Tensor(const Shape&)> function_;
};

// The generator comes first, as in Flux. That also keeps a braced shape from being read as options.

struct GainOptions {
    Rng rng{};
    std::optional<double> gain{};  ///< 1, but sqrt(2) for the two Kaiming rules
};

struct TruncatedNormalOptions {
    Rng rng{};
    double mean = 0;
    double std = 1;
    double lo = -2;  ///< these two are values, not multiples of `std`
    double hi = 2;
};

struct SparseOptions {
    Rng rng{};
    std::optional<double> sparsity{};  ///< required: the fraction of each column that is zero
    double std = 0.01;
};

struct IdentityOptions {
    Rng rng{};  ///< unused, as in Flux
    double gain = 1;
    Ints shift{};  ///< how far to rotate each axis, from the first on
};

/// Uniform within gain sqrt(6 / (fan in + fan out)).
Tensor glorot_uniform(const Shape& shape, const GainOptions& options);
Init glorot_uniform(const GainOptions& options);
/// Normal with deviation gain sqrt(2 / (fan in + fan out)).
Tensor glorot_normal(const Shape& shape, const GainOptions& options);
Init glorot_normal(const GainOptions& options);
/// Uniform within gain sqrt(3 / fan in).
Tensor kaiming_uniform(const Shape& shape, const GainOptions& options);
Init kaiming_uniform(const GainOptions& options);
/// Normal with deviation gain / sqrt(fan in).
Tensor kaiming_normal(const Shape& shape, const GainOptions& options);
Init kaiming_normal(const GainOptions& options);
/// Normal, given that it lies in [lo, hi].
Tensor truncated_normal(const Shape& shape, const TruncatedNormalOptions& options);
Init truncated_normal(const TruncatedNormalOptions& options);
/// `truncated_normal` with deviation gain / sqrt(fan in).
Tensor lecun_normal(const Shape& shape, const GainOptions& options);
Init lecun_normal(const GainOptions& options);
/// As a matrix (out, the rest), it has orthonormal rows or columns, whichever are fewer, times the gain.
Tensor orthogonal(const Shape& shape, const GainOptions& options);
Init orthogonal(const GainOptions& options);
/// A normal matrix with ceil(sparsity rows) zeros in each column.
Tensor sparse_init(const Shape& shape, const SparseOptions& options);
Init sparse_init(const SparseOptions& options);
/// Makes a Dense, or a Conv under SamePad, pass its input on. A vector gives zeros.
Tensor identity_init(const Shape& shape, const IdentityOptions& options);
Init identity_init(const IdentityOptions& options);

Tensor ones32(const Shape& shape);
Tensor zeros32(const Shape& shape);
/// Uniform in [0, 1).
Tensor rand32(const Shape& shape);
/// Standard normal.
Tensor randn32(const Shape& shape);

// The same with default options. They are templates so that they lose a tie: g++ 12 also reads `{.gain = 2}` as a
// shape.
template <class = void>
Tensor glorot_uniform(const Shape& shape) {
    return glorot_uniform(shape, {});
}
template <class = void>
Tensor glorot_normal(const Shape& shape) {
    return glorot_normal(shape, {});
}
template <class = void>
Tensor kaiming_uniform(const Shape& shape) {
    return kaiming_uniform(shape, {});
}
template <class = void>
Tensor kaiming_normal(const Shape& shape) {
    return kaiming_normal(shape, {});
}
template <class = void>
Tensor truncated_normal(const Shape& shape) {
    return truncated_normal(shape, {});
}
template <class = void>
Tensor lecun_normal(const Shape& shape) {
    return lecun_normal(shape, {});
}
template <class = void>
Tensor orthogonal(const Shape& shape) {
    return orthogonal(shape, {});
}
template <class = void>
Tensor identity_init(const Shape& shape) {
    return identity_init(shape, {});
}

}  // namespace fluxnn
