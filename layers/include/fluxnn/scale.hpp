#pragma once

#include <fluxnn/activation.hpp>
#include <fluxnn/init.hpp>
#include <fluxnn/walk.hpp>

namespace fluxnn {

/// The options of Scale's constructors.
struct ScaleOptions {
    bool bias = true;    ///< whether the layer learns a `bias`, which starts as zeros
    Init init = ones32;  ///< makes the first values of `scale`
};

/// Computes `activation(x * scale + bias)`, element-wise. `sizes` broadcast against the last axes: `{C, 1, 1}` scales
/// channels.
///
/// ```cpp
/// const Scale layer({3, 1, 1});
/// const Tensor y = layer(randn({2, 3, 8, 8}));  // {2, 3, 8, 8}
/// ```
struct Scale {
    /// Makes a layer whose parameters have the shape `sizes`, without an activation.
    explicit Scale(const Ints& sizes, const ScaleOptions& options = {}) : Scale(sizes, identity, options) {}
    /// Makes a layer with default options whose parameters have the braced shape, as in `Scale({3, 1, 1})`.
    explicit Scale(std::initializer_list<Integer> sizes) : Scale(Ints(sizes)) {}
    /// Makes a layer whose parameters have the shape `sizes`, and that ends in `activation`.
    Scale(const Ints& sizes, Activation activation, const ScaleOptions& options = {});
    /// Makes a layer from a given scale, and a bias of the same shape or none.
    explicit Scale(Tensor scale, Tensor bias = {}, Activation activation = identity);

    /// Returns `activation(x * scale + bias)`, with the parameters broadcast against the last axes of `x`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(Scale, scale, bias)

    Tensor scale;           ///< the learned factors, which broadcast against the input's last axes
    Tensor bias;            ///< added to the product: shaped like `scale`, or none
    Activation activation;  ///< the function that is applied last, after the bias
};

}  // namespace fluxnn
