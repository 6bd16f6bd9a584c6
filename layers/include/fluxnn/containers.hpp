// Layers whose children run side by side, and the connections that join their outputs.
#pragma once

#include <fluxnn/layer.hpp>

namespace fluxnn {

/// The connection that sums any number of tensors.
///
/// ```cpp
/// const Parallel branches(Add(), Dense({4, 8}), Dense({4, 8}, relu));
/// const Tensor y = branches(randn({2, 4}));  // {2, 8}
/// ```
struct Add {
    /// The sum of the parts, which broadcast. An empty list is an `ArgumentError`.
    Tensor operator()(const Tensors& parts) const;
    /// The constructor call that the layer prints as.
    std::string describe() const { return "Add()"; }
    FLUXNN_LAYER(Add)
};

/// The connection that joins any number of tensors along an axis.
///
/// ```cpp
/// const Parallel branches(Cat(1), Dense({4, 3}), Dense({4, 5}));
/// const Tensor y = branches(randn({2, 4}));  // {2, 8}
/// ```
struct Cat {
    /// Makes a connection that joins along `axis`. A negative axis counts from the end.
    explicit Cat(Integer axis) : axis(axis.value) {}

    /// Joins the parts along `axis`, as `cat` does.
    Tensor operator()(const Tensors& parts) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(Cat)

    std::int64_t axis;  ///< the axis along which the parts are joined; a negative one counts from the end
};

/// Computes `connection(layers(x), x)`. The connection is any layer of two inputs, and may have parameters.
///
/// ```cpp
/// const SkipConnection residual(Dense({4, 4}, relu));
/// const Tensor y = residual(randn({2, 4}));  // {2, 4}
/// ```
struct SkipConnection {
    /// Makes a shortcut around `layers`. The default connection adds the input to their output.
    explicit SkipConnection(const Layer& layers, const Layer& connection = Add())
        : layers(layers), connection(connection) {}

    /// Returns `connection(layers(x), x)`. Several outputs are an `ArgumentError`: `apply` returns them all.
    Tensor operator()(const Tensor& x) const { return detail::only_output(apply({x})); }
    /// Runs `layers` on any number of inputs. The connection gets all their outputs, then all the inputs.
    Tensors apply(const Tensors& inputs) const;
    FLUXNN_LAYER(SkipConnection, layers, connection)

    Layer layers;      ///< the layer or container that the shortcut goes around
    Layer connection;  ///< joins the output of `layers` with the input, in that order
};

/// Runs layers side by side and connects their outputs. One input goes to every layer, n inputs go to n layers in turn,
/// and a single layer is applied to every input.
///
/// ```cpp
/// const Parallel towers(Add(), Dense({3, 8}), Dense({4, 8}));
/// const Tensor y = towers(randn({2, 3}), randn({2, 4}));  // {2, 8}
/// ```
struct Parallel {
    /// Takes the connection and a vector of layers. An empty one is an `ArgumentError`.
    Parallel(const Layer& connection, std::vector<Layer> layers);
    /// Takes the connection and a braced list of layers. An empty one is an `ArgumentError`.
    Parallel(const Layer& connection, std::initializer_list<Layer> layers)
        : Parallel(connection, std::vector<Layer>(layers)) {}
    /// Takes the connection, and then each layer as an argument of its own.
    template <class... More>
    Parallel(const Layer& connection, const Layer& first, const More&... more)
        : Parallel(connection, std::vector<Layer>{first, Layer(more)...}) {}

    /// Runs the layers and returns the connection's output. Several outputs are an `ArgumentError`: `apply` returns
    /// them all.
    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// Runs the layers and returns all of the connection's outputs. Several layers take one input or one each; another
    /// number is an `ArgumentError`.
    Tensors apply(const Tensors& inputs) const;
    FLUXNN_LAYER(Parallel, connection, layers)

    Layer connection;           ///< gets the outputs of all the layers, in order
    std::vector<Layer> layers;  ///< the branches that run side by side
};

/// Layers in a row, where each but the first takes `connection(the output before, its own input)`. One input serves all
/// the layers, or n inputs serve n layers in turn. It returns every layer's output.
///
/// ```cpp
/// const PairwiseFusion fusion(Add(), Dense({3, 4}), Dense({4, 8}));
/// const Tensors stages = fusion(randn({2, 3}), randn({2, 4}));
/// const Tensor last = stages[1];  // {2, 8}
/// ```
struct PairwiseFusion {
    /// Takes the connection and a vector of layers. An empty one is an `ArgumentError`.
    PairwiseFusion(const Layer& connection, std::vector<Layer> layers);
    /// Takes the connection and a braced list of layers. An empty one is an `ArgumentError`.
    PairwiseFusion(const Layer& connection, std::initializer_list<Layer> layers)
        : PairwiseFusion(connection, std::vector<Layer>(layers)) {}
    /// Takes the connection, and then each layer as an argument of its own.
    template <class... More>
    PairwiseFusion(const Layer& connection, const Layer& first, const More&... more)
        : PairwiseFusion(connection, std::vector<Layer>{first, Layer(more)...}) {}

    /// Returns every layer's output, for one input or one for each layer. Another number is an `ArgumentError`.
    template <std::derived_from<Tensor>... More>
    Tensors operator()(const Tensor& x, const More&... more) const {
        return apply({x, more...});
    }
    /// Returns every layer's output, for a vector of one input or one for each layer.
    Tensors apply(const Tensors& inputs) const;
    FLUXNN_LAYER(PairwiseFusion, connection, layers)

    Layer connection;           ///< joins a layer's output with the next layer's own input, in that order
    std::vector<Layer> layers;  ///< the stages, in the order in which they run
};

/// The element-wise maximum of the layers' outputs, which have one shape.
///
/// ```cpp
/// const Maxout layer([] { return Dense({4, 8}); }, 3);
/// const Tensor y = layer(randn({2, 4}));  // {2, 8}
/// ```
struct Maxout {
    /// Takes a vector of layers. An empty one is an `ArgumentError`.
    explicit Maxout(std::vector<Layer> layers);
    /// Takes a braced list of layers. An empty one is an `ArgumentError`.
    Maxout(std::initializer_list<Layer> layers) : Maxout(std::vector<Layer>(layers)) {}
    /// Takes two or more layers, each as an argument of its own.
    template <std::convertible_to<Layer>... More>
    Maxout(const Layer& first, const Layer& second, const More&... more)
        : Maxout(std::vector<Layer>{first, second, Layer(more)...}) {}
    /// Makes its layers with `count` calls of `make`.
    Maxout(const std::function<Layer()>& make, Integer count);

    /// Gives every layer all the inputs, and returns the maximum. Outputs that differ in shape are a `ShapeError`.
    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// Gives every layer all the inputs, and returns the maximum as a vector of one tensor.
    Tensors apply(const Tensors& inputs) const;
    FLUXNN_LAYER(Maxout, layers)

    std::vector<Layer> layers;  ///< the layers whose outputs compete
};

}  // namespace fluxnn
