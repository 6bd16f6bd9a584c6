#pragma once

#include <fluxnn/chain.hpp>
#include <fluxnn/inspect.hpp>

namespace fluxnn {
namespace detail {

/// A layer, or a function that makes one for the shape of its input.
struct LayerMaker {
    LayerMaker(TensorFunction function) : LayerMaker(Layer(function)) {}
    template <class F>
    LayerMaker(const F& given) {
        if constexpr (std::is_invocable_v<const F&, const Shape&>) {
            make = given;
        } else {
            make = [layer = Layer(given)](const Shape& /*input*/) { return layer; };
        }
    }

    std::function<Layer(const Shape&)> make;
};

}  // namespace detail

/// A Chain for inputs of the given shape, as Flux's `@autosize` makes. In place of a layer there may be a function from
/// the shape that arrives there to the layer; of several tensors, it gets the first one's. Nothing is computed.
///
///     const Chain model = autosize({1, 1, 28, 28}, {
///         Conv({5, 5}, {1, 8}, relu), MaxPool({2, 2}), flatten,
///         [](const Shape& in) { return Dense({in[1], 10}); }});
Chain autosize(const detail::InputShapes& inputs, std::initializer_list<detail::LayerMaker> layers,
               const InputOptions& options = {});

}  // namespace fluxnn
