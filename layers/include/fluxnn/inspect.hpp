// Looking at a model without running it.
#pragma once

#include <fluxnn/layer.hpp>

#include <iosfwd>

namespace fluxnn {
namespace detail {

std::ostream& print_model(std::ostream& out, ModelRef model);

/// The addresses of a model's layers of this type. Copies that share all their tensors count once.
std::vector<const void*> layers_of_type(ModelRef model, const std::type_info& type,
                                        ModelRef (*as_model)(const void* layer));

}  // namespace detail

/// The shapes of a model's inputs: one, as `{1, 28}`, or several, as `{{1, 28}, {1, 4}}`, `{x.shape(), y.shape()}` or a
/// vector.
struct InputShapes {
    /// One input without axes, which is what `{}` means.
    InputShapes() : shapes(1) {}
    /// One input with these lengths. It is a template, so that `{{3}, {4}}` is two shapes.
    template <class = void>
    InputShapes(std::initializer_list<Integer> shape) : shapes(1, shape) {}
    /// One input for each braced list of lengths.
    InputShapes(std::initializer_list<std::initializer_list<Integer>> all) : shapes(all.begin(), all.end()) {}
    /// One input for each Shape.
    template <std::convertible_to<Shape> First, std::same_as<Shape>... More>
    InputShapes(const First& first, const More&... more) : shapes{Shape(first), more...} {}
    /// One input for each element of the vector.
    InputShapes(std::vector<Shape> all) : shapes(std::move(all)) {}

    std::vector<Shape> shapes;  ///< the shape of each input, in the order of the model's arguments
};

/// Prints each layer as its constructor call, with its resolved padding and parameter count.
template <DeclaredLayer M>
std::ostream& operator<<(std::ostream& out, const M& model) {
    return detail::print_model(out, model);
}

/// A model's layers of type L, at any depth, as copies that share their parameters. A tied layer appears once.
///
/// ```cpp
/// const Chain model{Dense({4, 8}, relu), Dense({8, 2})};
/// Tensor penalty = zeros({});
/// for (const Dense& layer : modules<Dense>(model)) {
///     penalty = penalty + sum(square(layer.weight));
/// }
/// ```
template <DeclaredLayer L>
std::vector<L> modules(ModelRef model) {
    const auto as_model = [](const void* layer) { return ModelRef(*static_cast<const L*>(layer)); };
    std::vector<L> layers;
    for (const void* layer : detail::layers_of_type(model, typeid(L), as_model)) {
        layers.push_back(*static_cast<const L*>(layer));
    }
    return layers;
}

/// The element types of inputs that are given only as shapes. Giving both fields is an `ArgumentError`.
struct InputOptions {
    std::optional<DType> dtype{};  ///< the type of every input; that of the model's parameters, unless given
    std::vector<DType> dtypes{};   ///< a type for each input, where they differ
};

/// The shape that the model returns in test mode for inputs of these shapes. Nothing is computed. Of several outputs,
/// it is the first one's.
///
/// ```cpp
/// const Shape image = outputsize(Conv({3, 3}, {1, 8}), {32, 1, 28, 28});                // {32, 8, 26, 26}
/// const Shape attended = outputsize(MultiHeadAttention(16), {{8, 5, 16}, {8, 9, 16}});  // {8, 5, 16}
/// ```
Shape outputsize(const Layer& model, const InputShapes& inputs, const InputOptions& options = {});

/// Prints the model to standard output, with each layer's output shape and parameters. Nothing is computed.
void summary(const Layer& model, const InputShapes& inputs, const InputOptions& options = {});
/// Prints the model to `out`, with each layer's output shape and parameters. Nothing is computed.
void summary(std::ostream& out, const Layer& model, const InputShapes& inputs, const InputOptions& options = {});

}  // namespace fluxnn
