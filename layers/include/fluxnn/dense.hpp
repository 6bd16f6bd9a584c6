#pragma once

#include <fluxnn/activation.hpp>
#include <fluxnn/init.hpp>
#include <fluxnn/walk.hpp>

namespace fluxnn {

/// How many features or channels go in and come out, as `{in, out}`: Flux's `in => out`.
struct InOut {
    /// Takes the number that goes in, then the number that comes out.
    InOut(Integer from, Integer to) : in(from.value), out(to.value) {}

    std::int64_t in;   ///< the features or channels of the input
    std::int64_t out;  ///< the features or channels of the output
};

/// The options of the constructors of Dense and Bilinear.
struct DenseOptions {
    bool bias = true;            ///< whether the layer learns a `bias`, which starts as zeros
    Init init = glorot_uniform;  ///< makes the first values of `weight`
};

/// A fully connected layer: `activation(x weightᵀ + bias)`, on the last axis.
///
/// ```cpp
/// const Dense layer({4, 8}, relu);
/// const Tensor y = layer(randn({2, 4}));  // {2, 8}
/// ```
struct Dense {
    /// Makes a layer with `{in, out}` features, without an activation.
    explicit Dense(InOut size, const DenseOptions& options = {}) : Dense(size, identity, options) {}
    /// Makes a layer with `{in, out}` features that ends in `activation`.
    Dense(InOut size, Activation activation, const DenseOptions& options = {});
    /// Makes a layer from a given weight (out, in) and bias (out), which may be none.
    explicit Dense(Tensor weight, Tensor bias = {}, Activation activation = identity);

    /// Maps (..., in) to (..., out). Another length of the last axis is a `ShapeError`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(Dense, weight, bias)

    Tensor weight;          ///< a row for each output: (out, in)
    Tensor bias;            ///< added to the product: (out), or none
    Activation activation;  ///< the function that is applied last, after the bias
};

}  // namespace fluxnn
