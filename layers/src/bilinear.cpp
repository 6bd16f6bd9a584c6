#include <fluxnn/bilinear.hpp>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

Bilinear::Bilinear(const BilinearSize& size, Activation activation, const DenseOptions& options)
    : activation(std::move(activation)) {
    if (size.in.empty() || size.in.size() > 2) {
        throw ArgumentError("Bilinear", text("expected one or two input sizes, got ", size.in));
    }
    const Shape shape{size.out, size.in[0], size.in[-1]};
    check_sizes("Bilinear", shape);
    weight = options.init(shape);
    bias = initial_bias(options.bias, size.out, weight);
}

Bilinear::Bilinear(Tensor weight, Tensor bias, Activation activation)
    : weight(std::move(weight)), bias(std::move(bias)), activation(std::move(activation)) {
    if (this->weight.rank() != 3) {
        throw ShapeError("Bilinear", text("expected a weight (out, in1, in2), got shape ", this->weight.shape()));
    }
    check_bias("Bilinear", this->weight, this->bias, this->weight.shape()[0]);
}

Tensor Bilinear::operator()(const Tensor& x, const Tensor& y) const {
    return run_layer(*this, [&] {
        const Index out = weight.shape()[0];
        const Index first = weight.shape()[1];
        const Index second = weight.shape()[2];
        if (x.rank() == 0 || x.shape()[-1] != first || y.shape() != with_length(x.shape(), -1, second)) {
            throw ShapeError("Bilinear", text("expected shapes (..., ", first, ") and (..., ", second,
                                              ") with the same leading axes, got ", x.shape(), " and ", y.shape()));
        }
        Shape unfolded = with_length(x.shape(), -1, out);
        unfolded.push_back(first);
        const Tensor weighted = reshape(linear(y, reshape(weight, {out * first, second})), unfolded);
        const Tensor z = sum(weighted * unsqueeze(x, x.rank() - 1), -1);
        return activation(bias.is_none() ? z : z + bias);
    });
}

std::string Bilinear::describe() const {
    const Shape& shape = weight.shape();
    const std::string in = sizes_text(shape[1] == shape[2] ? Ints(shape[1]) : shape.from(1));
    return Call("Bilinear", text('{', in, ", ", shape[0], '}')).activation(activation).bias(bias);
}

}  // namespace fluxnn
