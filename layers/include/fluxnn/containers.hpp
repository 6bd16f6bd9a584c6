// Layers whose children run side by side, and the connections that join their outputs.
#pragma once

#include <fluxnn/layer.hpp>

namespace fluxnn {

/// The connection that sums any number of tensors.
struct Add {
    Tensor operator()(const Tensors& parts) const;
    std::string describe() const { return "Add()"; }
    FLUXNN_LAYER(Add)
};

/// The connection that joins any number of tensors along an axis.
struct Cat {
    explicit Cat(Integer axis) : axis(axis.value) {}

    Tensor operator()(const Tensors& parts) const;
    std::string describe() const;
    FLUXNN_LAYER(Cat)

    std::int64_t axis;
};

/// connection(layers(x), x). The connection is any layer of two inputs, and may have parameters.
struct SkipConnection {
    explicit SkipConnection(const Layer& layers, const Layer& connection = Add())
        : layers(layers), connection(connection) {}

    Tensor operator()(const Tensor& x) const { return detail::only_output(apply({x})); }
    /// The connection gets all outputs, then all inputs.
    Tensors apply(const Tensors& inputs) const;
    FLUXNN_LAYER(SkipConnection, layers, connection)

    Layer layers;
    Layer connection;
};

/// The connection of the layers' outputs. One input goes to every layer, n inputs go to n layers in turn, and a
/// single layer is applied to every input.
struct Parallel {
    Parallel(const Layer& connection, std::vector<Layer> layers);
    Parallel(const Layer& connection, std::initializer_list<Layer> layers)
        : Parallel(connection, std::vector<Layer>(layers)) {}
    template <class... More>
    Parallel(const Layer& connection, const Layer& first, const More&... more)
        : Parallel(connection, std::vector<Layer>{first, Layer(more)...}) {}

    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// For any number of inputs and outputs.
    Tensors apply(const Tensors& inputs) const;
    FLUXNN_LAYER(Parallel, connection, layers)

    Layer connection;
    std::vector<Layer> layers;
};

/// Layers in a row, where each but the first takes connection(the output before, its own input). One input serves all
/// the layers, or n inputs serve n layers in turn. It returns every layer's output.
///
///     const Tensors stages = PairwiseFusion(Add(), Dense({4, 4}), Dense({4, 2}))(x1, x2);
struct PairwiseFusion {
    PairwiseFusion(const Layer& connection, std::vector<Layer> layers);
    PairwiseFusion(const Layer& connection, std::initializer_list<Layer> layers)
        : PairwiseFusion(connection, std::vector<Layer>(layers)) {}
    template <class... More>
    PairwiseFusion(const Layer& connection, const Layer& first, const More&... more)
        : PairwiseFusion(connection, std::vector<Layer>{first, Layer(more)...}) {}

    template <std::derived_from<Tensor>... More>
    Tensors operator()(const Tensor& x, const More&... more) const {
        return apply({x, more...});
    }
    Tensors apply(const Tensors& inputs) const;
    FLUXNN_LAYER(PairwiseFusion, connection, layers)

    Layer connection;
    std::vector<Layer> layers;
};

/// The element-wise maximum of the layers' outputs, which have one shape.
struct Maxout {
    explicit Maxout(std::vector<Layer> layers);
    Maxout(std::initializer_list<Layer> layers) : Maxout(std::vector<Layer>(layers)) {}
    template <std::convertible_to<Layer>... More>
    Maxout(const Layer& first, const Layer& second, const More&... more)
        : Maxout(std::vector<Layer>{first, second, Layer(more)...}) {}
    /// From `count` calls of `make`.
    Maxout(const std::function<Layer()>& make, Integer count);

    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// Every layer gets all the inputs.
    Tensors apply(const Tensors& inputs) const;
    FLUXNN_LAYER(Maxout, layers)

    std::vector<Layer> layers;
};

}  // namespace fluxnn
