#pragma once

#include <fluxnn/activation.hpp>
#include <fluxnn/init.hpp>
#include <fluxnn/walk.hpp>

namespace fluxnn {

/// How many features or channels go in and come out: Flux's `in => out`.
struct InOut {
    InOut(Integer from, Integer to) : in(from.value), out(to.value) {}

    std::int64_t in;
    std::int64_t out;
};

struct DenseOptions {
    bool bias = true;
    Init init = glorot_uniform;
};

/// activation(x weightᵀ + bias), on the last axis.
struct Dense {
    explicit Dense(InOut size, const DenseOptions& options = {}) : Dense(size, identity, options) {}
    Dense(InOut size, Activation activation, const DenseOptions& options = {});
    /// From a given weight (out, in) and bias (out), which may be none.
    explicit Dense(Tensor weight, Tensor bias = {}, Activation activation = identity);

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    FLUXNN_LAYER(Dense, weight, bias)

    Tensor weight;
    Tensor bias;
    Activation activation;
};

}  // namespace fluxnn
