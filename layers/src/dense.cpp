#include <fluxnn/dense.hpp>
#include <fluxnn/internal/layer_support.hpp>
#include <fluxnn/products.hpp>

namespace fluxnn {

using namespace detail;

Dense::Dense(InOut size, Activation activation, const DenseOptions& options) : activation(std::move(activation)) {
    check_at_least("Dense", "the number of features", std::min(size.in, size.out), 1);
    weight = options.init({size.out, size.in});
    bias = initial_bias(options.bias, size.out, weight);
}

Dense::Dense(Tensor weight, Tensor bias, Activation activation)
    : weight(std::move(weight)), bias(std::move(bias)), activation(std::move(activation)) {
    if (this->weight.rank() != 2 || this->weight.size() == 0) {
        throw ShapeError("Dense", text("expected a weight (out, in), got shape ", this->weight.shape()));
    }
    check_bias("Dense", this->weight, this->bias, this->weight.shape()[0]);
}

Tensor Dense::operator()(const Tensor& x) const {
    return run_layer(*this, [&] { return linear(x, weight, bias, activation); });
}

std::string Dense::describe() const {
    return Call("Dense").list({weight.shape()[-1], weight.shape()[0]}).activation(activation).bias(bias);
}

}  // namespace fluxnn
