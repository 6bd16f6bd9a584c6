#pragma once

#include <fluxnn/dense.hpp>

namespace fluxnn {

/// The sizes of a Bilinear: Flux's `(in1, in2) => out` as `{{in1, in2}, out}`, or `{in, out}` for inputs of one size.
struct BilinearSize {
    /// Takes one or two input sizes, and the size of the output.
    BilinearSize(const Ints& from, Integer to) : in(from), out(to.value) {}

    Ints in;           ///< the features of the two inputs, or one number for both
    std::int64_t out;  ///< the features of the output
};

/// Computes `activation(xᵀ weight[k] y + bias[k])` for each output k, on the last axes of `x` and `y`.
///
/// ```cpp
/// const Bilinear layer({{3, 4}, 8}, tanh);
/// const Tensor z = layer(randn({2, 3}), randn({2, 4}));  // {2, 8}
/// ```
struct Bilinear {
    /// Makes a layer of the sizes `{{in1, in2}, out}`, without an activation.
    explicit Bilinear(const BilinearSize& size, const DenseOptions& options = {}) : Bilinear(size, identity, options) {}
    /// Makes a layer of the sizes `{{in1, in2}, out}` that ends in `activation`.
    Bilinear(const BilinearSize& size, Activation activation, const DenseOptions& options = {});
    /// Makes a layer from a given weight (out, in1, in2) and bias (out), which may be none.
    explicit Bilinear(Tensor weight, Tensor bias = {}, Activation activation = identity);

    /// Maps (..., in1) and (..., in2) to (..., out). Leading axes that differ are a `ShapeError`.
    Tensor operator()(const Tensor& x, const Tensor& y) const;
    /// Maps (..., in) to (..., out), with `x` as both inputs.
    Tensor operator()(const Tensor& x) const { return (*this)(x, x); }
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(Bilinear, weight, bias)

    Tensor weight;          ///< a matrix for each output: (out, in1, in2)
    Tensor bias;            ///< added to the products: (out), or none
    Activation activation;  ///< the function that is applied last, after the bias
};

}  // namespace fluxnn
