// Gradient checkpointing, which trades time for memory.
#pragma once

#include <fluxnn/layer.hpp>

namespace fluxnn {

/// Gives what its layer gives, but keeps only the inputs for the gradient, and runs the layer again in the backward
/// pass. That run has the same random draws and modes, and running statistics move only once. It adds nothing to the
/// paths, so it loads the plain layer's checkpoints.
///
/// ```cpp
/// const Recomputed block(Chain{Dense({64, 256}, gelu), Dropout(0.1), Dense({256, 64})});
/// const Tensor y = block(randn({2, 64}));  // {2, 64}
/// ```
struct Recomputed {
    /// Wraps a layer, sharing its parameters. The layer must do the same in both of its runs.
    explicit Recomputed(const Layer& layer) : layer(layer) {}

    /// Runs the layer and returns its output. Several outputs are an `ArgumentError`: `apply` returns them all.
    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// Runs the layer on any number of inputs, and returns all its outputs.
    Tensors apply(const Tensors& inputs) const;
    /// Shows `walker` the wrapped layer's parameters and state, adding nothing to their paths.
    void fluxnn_walk(Walker& walker);

    Layer layer;  ///< the layer that runs again in the backward pass
};

}  // namespace fluxnn
