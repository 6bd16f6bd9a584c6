#include <fluxnn/arithmetic.hpp>
#include <fluxnn/scale.hpp>

#include "option_checks.hpp"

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
    check_floating("Scale", this->scale);
    check_alike("Scale", this->scale, this->bias);
    check_shape("Scale", "the bias", this->bias, this->scale.shape());
}

Tensor Scale::operator()(const Tensor& x) const {
    return run_layer(*this, [&] { return activation(bias.is_none() ? x * scale : x * scale + bias); });
}

std::string Scale::describe() const {
    return Call("Scale")
        .argument(sizes_text(scale.shape()))
        .activation(activation)
        .option("bias", !bias.is_none(), true);
}

}  // namespace fluxnn
