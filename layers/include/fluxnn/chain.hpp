#pragma once

#include <fluxnn/layer.hpp>
#include <fluxnn/shapes.hpp>

namespace fluxnn {

/// A Chain's child, with the name that it has in paths and checkpoints.
struct NamedLayer {
    std::string name;  ///< stands in paths in place of the child's position
    Layer layer;       ///< the child that has the name
};

/// Names a Chain's child, as in `Chain{named("encoder", a), named("decoder", b)}`. The Chain refuses a name that is
/// empty, starts with a digit or holds a dot.
NamedLayer named(std::string name, const Layer& layer);

/// Layers in a row. A layer's several outputs are the next one's inputs.
///
/// ```cpp
/// const Chain model{Dense({4, 8}, relu), Dropout(0.1), Dense({8, 3})};
/// const Tensor y = model(randn({2, 4}));  // {2, 3}
/// ```
class Chain {
public:
    /// Makes a Chain without layers, which returns its inputs.
    Chain() = default;
    /// Makes a Chain of the listed layers, whose paths are their positions. A lone Chain is copied, not nested.
    Chain(std::initializer_list<Layer> layers);
    /// Makes a Chain of a vector's layers, whose paths are their positions. A lone Chain is copied, not nested.
    Chain(std::vector<Layer> layers);
    /// Makes a Chain of the listed `named` layers. A bad or repeated name is an `ArgumentError`.
    Chain(std::initializer_list<NamedLayer> layers);
    /// Makes a Chain of a vector of `named` layers. A bad or repeated name is an `ArgumentError`.
    Chain(const std::vector<NamedLayer>& layers);

    /// Runs the layers in turn and returns the last one's output. Several outputs are an `ArgumentError`: `apply`
    /// returns them all.
    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// Runs the layers in turn on any number of inputs, and returns all of the last one's outputs.
    Tensors apply(Tensors values) const;
    /// Runs the layers in turn on `x`, and returns the output of each.
    Tensors activations(const Tensor& x) const;

    /// The number of children. A nested container counts as one.
    std::int64_t size() const { return std::ssize(layers_); }
    /// A read-only iterator to the first layer.
    auto begin() const { return layers_.begin(); }
    /// A read-only iterator past the last layer.
    auto end() const { return layers_.end(); }
    /// The layer at a position. A negative index counts from the end, and one out of range is an `ArgumentError`.
    template <WholeNumber T>
    const Layer& operator[](T index) const {
        return layers_[position(Integer(index).value)];
    }
    /// The layer at a position, to change or replace. A negative index counts from the end, and one out of range is an
    /// `ArgumentError`.
    template <WholeNumber T>
    Layer& operator[](T index) {
        return layers_[position(Integer(index).value)];
    }
    /// The layer with this name, or an `ArgumentError`.
    const Layer& operator[](std::string_view name) const { return layers_[position(name)]; }
    /// The layer with this name, to change or replace. An unknown name is an `ArgumentError`.
    Layer& operator[](std::string_view name) { return layers_[position(name)]; }
    /// A Chain of the layers [begin, end), sharing their parameters. Negative bounds count from the end, and bounds out
    /// of range are an `ArgumentError`.
    Chain slice(std::int64_t begin, std::int64_t end = to_end) const;

    /// Shows `walker` each child under its name or position, as `FLUXNN_LAYER` would show fields.
    void fluxnn_walk(Walker& walker);

private:
    std::size_t position(std::int64_t index) const;
    std::size_t position(std::string_view name) const;
    void sort_names();

    std::vector<Layer> layers_;
    std::vector<std::string> names_;    ///< one for each layer, or none
    std::vector<std::size_t> by_name_;  ///< the positions, in the order of their names
    detail::Replaceable replaceable_;
};

}  // namespace fluxnn
