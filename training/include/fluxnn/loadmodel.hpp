#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn {

/// How far `loadmodel` moves the destination towards the source.
struct LoadModelOptions {
    /// The source's share, in [0, 1]. A small one gives a slowly moving average, as for a target network.
    double mix = 1;
};

/// Sets each parameter and statistic of `destination` to (1 - mix) destination + mix source, in place. Paths and shapes
/// must match; devices and floating types may differ. Integer buffers are copied. If it throws, nothing changed.
/// With a mix below 0.001, float32 is rounded at random, from the default generator, so that the average never stalls.
void loadmodel(ModelRef destination, ModelRef source, const LoadModelOptions& options = {});

}  // namespace fluxnn
