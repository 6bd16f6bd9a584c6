#include <fluxnn/scale.hpp>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

Scale::Scale(const Ints& sizes, Activation activation, const ScaleOptions& options)
    : activation(std::move(activation)) {
    check_sizes("Scale", sizes);
    scale = options.init(sizes);
    bias = options.bias ? zeros_like(scale) : Tensor();
}

Scale::Scale(Tensor scale, Tensor bias, Activation activation)
    : scale(std::move(scale)), bias(std::move(bias)), activation(std::move(activation)) {
    check_bias("Scale", this->scale, this->bias, this->scale.shape());
}

Tensor Scale::operator()(const Tensor& x) const {
    return run_layer(*this, [&] { return activation(bias.is_none() ? x * scale : x * scale + bias); });
}

std::string Scale::describe() const {
    return Call("Scale", sizes_text(scale.shape())).activation(activation).bias(bias);
}

}  // namespace fluxnn
