#pragma once

#include <fluxnn/activation.hpp>
#include <fluxnn/init.hpp>
#include <fluxnn/walk.hpp>

namespace fluxnn {

struct ScaleOptions {
    bool bias = true;
    Init init = ones32;
};

/// activation(x * scale + bias), element-wise. `sizes` broadcast against the last axes: {C, 1, 1} scales channels.
struct Scale {
    explicit Scale(const Ints& sizes, const ScaleOptions& options = {}) : Scale(sizes, identity, options) {}
    explicit Scale(std::initializer_list<Integer> sizes) : Scale(Ints(sizes)) {}
    Scale(const Ints& sizes, Activation activation, const ScaleOptions& options = {});
    /// From a given scale, and a bias of the same shape or none.
    explicit Scale(Tensor scale, Tensor bias = {}, Activation activation = identity);

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    FLUXNN_LAYER(Scale, scale, bias)

    Tensor scale;
    Tensor bias;
    Activation activation;
};

}  // namespace fluxnn
