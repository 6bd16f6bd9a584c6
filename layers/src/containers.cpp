#include <fluxnn/arithmetic.hpp>
#include <fluxnn/containers.hpp>
#include <fluxnn/internal/layer_support.hpp>
#include <fluxnn/shapes.hpp>

namespace fluxnn {

using namespace detail;

namespace {

/// Runs a child, so that an error says which one it was: the parts of `place`, joined.
template <class... Place>
Tensors run_child(const Layer& child, Tensors inputs, const Place&... place) {
    try {
        return child.apply(std::move(inputs));
    } catch (Error& error) {
        error.locate(text(place...));
        throw;
    }
}

void append(Tensors& values, const Tensors& more) { values.insert(values.end(), more.begin(), more.end()); }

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

std::string Cat::describe() const { return Call("Cat").argument(axis); }

Tensors SkipConnection::apply(const Tensors& inputs) const {
    Tensors values = run_child(layers, inputs, "SkipConnection");
    append(values, inputs);
    return run_child(connection, std::move(values), "SkipConnection");
}

Parallel::Parallel(const Layer& connection, std::vector<Layer> layers)
    : connection(connection), layers(std::move(layers)) {
    check_at_least("Parallel", "the number of layers", std::ssize(this->layers), 1);
}

Tensors Parallel::apply(const Tensors& inputs) const {
    const std::size_t count = layers.size() == 1 ? inputs.size() : layers.size();
    if (inputs.size() != 1 && inputs.size() != count) {
        throw ArgumentError("Parallel", text("expected 1 input, or one for each of its ", layers.size(),
                                             " layers, got ", inputs.size()));
    }
    Tensors values;
    for (std::size_t i = 0; i < count; ++i) {
        const std::size_t branch = i % layers.size();
        append(values, run_child(layers[branch], {inputs[i % inputs.size()]}, "Parallel[", branch, ']'));
    }
    return run_child(connection, std::move(values), "Parallel");
}

Maxout::Maxout(std::vector<Layer> layers) : layers(std::move(layers)) {
    check_at_least("Maxout", "the number of layers", std::ssize(this->layers), 1);
}

Maxout::Maxout(const std::function<Layer()>& make, Integer count) {
    check_at_least("Maxout", "the number of layers", count.value, 1);
    if (constexpr Index most = 1 << 16; count.value > most) {
        throw ArgumentError("Maxout", text("cannot make ", count.value, " layers: the limit is ", most));
    }
    if (!make) {
        throw ArgumentError("Maxout", "the function is empty");
    }
    for (Index i = 0; i < count.value; ++i) {
        layers.push_back(make());
    }
}

Tensors Maxout::apply(const Tensors& inputs) const {
    Tensor largest;
    for (std::size_t i = 0; i < layers.size(); ++i) {
        const Tensor y = only_output(run_child(layers[i], inputs, "Maxout[", i, ']'));
        if (i > 0) {
            check_shape("Maxout", text("the output of layer ", i), y, largest.shape());
        }
        largest = i == 0 ? y : maximum(largest, y);
    }
    return {largest};
}

}  // namespace fluxnn
