// Gradient checkpointing, which trades time for memory.
#pragma once

#include <fluxnn/layer.hpp>

namespace fluxnn {

/// Gives what its layer gives, but keeps only the inputs for the gradient, and runs the layer again in the backward
/// pass. That run has the same random draws and modes, and running statistics move only once. It adds nothing to the
/// paths, so it loads the plain layer's checkpoints.
///
///     const Recomputed block(Chain{Dense({64, 256}, gelu), Dropout(0.1), Dense({256, 64})});
struct Recomputed {
    explicit Recomputed(const Layer& layer) : layer(layer) {}

    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// For any number of inputs and outputs.
    Tensors apply(const Tensors& inputs) const;
    void fluxnn_walk(Walker& walker);

    Layer layer;  ///< what it runs
};

}  // namespace fluxnn
