#pragma once

#include <fluxnn/chain.hpp>
#include <fluxnn/inspect.hpp>

namespace fluxnn {

/// An entry of `autosize`: a layer, or a function that makes one for the shape of its input.
struct LayerOrMaker {
    /// Takes a function of a tensor, such as `relu` or `flatten`, as the layer.
    LayerOrMaker(TensorFunction function) : LayerOrMaker(Layer(function)) {}
    /// Takes a callable from a Shape to a layer, or else a layer that is used as it is.
    template <class F>
    LayerOrMaker(const F& given) {
        if constexpr (std::is_invocable_v<const F&, const Shape&>) {
            make = given;
        } else {
            make = [layer = Layer(given)](const Shape& /*input*/) { return layer; };
        }
    }

    std::function<Layer(const Shape&)> make;  ///< gives the layer for an input of this shape
};

/// A Chain for inputs of the given shape, as Flux's `@autosize` makes. In place of a layer there may be a function from
/// the shape that arrives there to the layer; of several tensors, it gets the first one's. Nothing is computed. The
/// inputs are float32 unless the options say otherwise.
///
/// ```cpp
/// const Chain model = autosize({1, 1, 28, 28}, {
///     Conv({5, 5}, {1, 8}, relu), MaxPool({2, 2}), flatten,
///     [](const Shape& in) { return Dense({in[1], 10}); }});
/// const Tensor y = model(rand({2, 1, 28, 28}));  // {2, 10}
/// ```
Chain autosize(const InputShapes& inputs, std::initializer_list<LayerOrMaker> layers, const InputOptions& options = {});

}  // namespace fluxnn
