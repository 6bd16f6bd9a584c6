#pragma once

#include <fluxnn/dense.hpp>

namespace fluxnn {

/// Flux's `(in1, in2) => out`, as {{in1, in2}, out}; or {in, out} for inputs of one size.
struct BilinearSize {
    BilinearSize(const Ints& from, Integer to) : in(from), out(to.value) {}

    Ints in;
    std::int64_t out;
};

/// activation(xᵀ weight[k] y + bias[k]) for each output k, on the last axes of `x` and `y`.
struct Bilinear {
    explicit Bilinear(const BilinearSize& size, const DenseOptions& options = {}) : Bilinear(size, identity, options) {}
    Bilinear(const BilinearSize& size, Activation activation, const DenseOptions& options = {});
    /// From a given weight (out, in1, in2) and bias (out), which may be none.
    explicit Bilinear(Tensor weight, Tensor bias = {}, Activation activation = identity);

    Tensor operator()(const Tensor& x, const Tensor& y) const;
    Tensor operator()(const Tensor& x) const { return (*this)(x, x); }
    std::string describe() const;
    FLUXNN_LAYER(Bilinear, weight, bias)

    Tensor weight;
    Tensor bias;
    Activation activation;
};

}  // namespace fluxnn
