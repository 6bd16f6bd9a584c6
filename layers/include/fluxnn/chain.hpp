#pragma once

#include <fluxnn/layer.hpp>
#include <fluxnn/shapes.hpp>

namespace fluxnn {

/// A Chain's child, with the name that it has in paths and checkpoints.
struct NamedLayer {
    std::string name;
    Layer layer;
};

/// For `Chain{named("encoder", a), named("decoder", b)}`. A name cannot be empty, start with a digit or hold a dot.
NamedLayer named(std::string name, const Layer& layer);

/// Layers in a row. A layer's several outputs are the next one's inputs.
class Chain {
public:
    Chain() = default;
    Chain(std::initializer_list<Layer> layers);
    Chain(std::vector<Layer> layers);
    Chain(std::initializer_list<NamedLayer> layers);
    Chain(const std::vector<NamedLayer>& layers);

    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// For any number of inputs and outputs.
    Tensors apply(Tensors values) const;
    /// The output of each layer in turn.
    Tensors activations(const Tensor& x) const;

    std::int64_t size() const { return std::ssize(layers_); }
    auto begin() const { return layers_.begin(); }
    auto end() const { return layers_.end(); }
    /// A negative index counts from the end.
    template <WholeNumber T>
    const Layer& operator[](T index) const {
        return layers_[position(Integer(index).value)];
    }
    template <WholeNumber T>
    Layer& operator[](T index) {
        return layers_[position(Integer(index).value)];
    }
    const Layer& operator[](std::string_view name) const { return layers_[position(name)]; }
    Layer& operator[](std::string_view name) { return layers_[position(name)]; }
    /// The layers [begin, end), sharing their parameters. Negative bounds count from the end.
    Chain slice(std::int64_t begin, std::int64_t end = to_end) const;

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
