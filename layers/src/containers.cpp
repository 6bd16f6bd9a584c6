#include <fluxnn/containers.hpp>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

void check_input_count(std::string_view caller, const Tensors& inputs, std::size_t layers) {
    if (inputs.size() != 1 && inputs.size() != layers) {
        throw ArgumentError(caller,
                            text("expected 1 input, or one for each of its ", layers, " layers, got ", inputs.size()));
    }
}

}  // namespace

Tensor Add::operator()(const Tensors& parts) const {
    return run_layer(*this, [&] {
        check_at_least("Add", "the number of inputs", std::ssize(parts), 1);
        Tensor total = parts.front();
        for (std::size_t i = 1; i < parts.size(); ++i) {
            total = total + parts[i];
        }
        return total;
    });
}

Tensor Cat::operator()(const Tensors& parts) const {
    return run_layer(*this, [&] { return cat(parts, axis); });
}

std::string Cat::describe() const { return Call("Cat", axis); }

Tensors SkipConnection::apply(const Tensors& inputs) const {
    return run_container(*this, [&] {
        Tensors values = layers.apply(inputs);
        append_outputs(values, inputs);
        return connection.apply(std::move(values));
    });
}

Parallel::Parallel(const Layer& connection, std::vector<Layer> layers)
    : connection(connection), layers(std::move(layers)) {
    check_at_least("Parallel", "the number of layers", std::ssize(this->layers), 1);
}

Tensors Parallel::apply(const Tensors& inputs) const {
    const std::size_t count = layers.size() == 1 ? inputs.size() : layers.size();
    check_input_count("Parallel", inputs, count);
    return run_container(*this, [&] {
        Tensors values;
        for (std::size_t i = 0; i < count; ++i) {
            append_outputs(values, layers[i % layers.size()].apply({inputs[i % inputs.size()]}));
        }
        return connection.apply(std::move(values));
    });
}

PairwiseFusion::PairwiseFusion(const Layer& connection, std::vector<Layer> layers)
    : connection(connection), layers(std::move(layers)) {
    check_at_least("PairwiseFusion", "the number of layers", std::ssize(this->layers), 1);
}

Tensors PairwiseFusion::apply(const Tensors& inputs) const {
    check_input_count("PairwiseFusion", inputs, layers.size());
    return run_container(*this, [&] {
        Tensors outputs;
        for (std::size_t i = 0; i < layers.size(); ++i) {
            const Tensor& x = inputs[i % inputs.size()];
            outputs.push_back(
                only_output(layers[i].apply(i == 0 ? Tensors{x} : connection.apply({outputs.back(), x}))));
        }
        return outputs;
    });
}

Maxout::Maxout(std::vector<Layer> layers) : layers(std::move(layers)) {
    check_at_least("Maxout", "the number of layers", std::ssize(this->layers), 1);
}

Maxout::Maxout(const std::function<Layer()>& make, Integer count) {
    check_at_least("Maxout", "the number of layers", count.value, 1);
    check_can_make("Maxout", count.value, "layers", 1 << 16);
    check_function("Maxout", make);
    for (Index i = 0; i < count.value; ++i) {
        layers.push_back(make());
    }
}

Tensors Maxout::apply(const Tensors& inputs) const {
    return run_container(*this, [&] {
        Tensor largest;
        for (std::size_t i = 0; i < layers.size(); ++i) {
            const Tensor y = only_output(layers[i].apply(inputs));
            if (i > 0) {
                check_shape("Maxout", text("the output of layer ", i), y, largest.shape());
            }
            largest = i == 0 ? y : maximum(largest, y);
        }
        return Tensors{largest};
    });
}

}  // namespace fluxnn
