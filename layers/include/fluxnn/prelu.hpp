#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn {

/// The options of PReLU's constructor.
struct PReLUOptions {
    double init = 0.25;  ///< the value at which every slope starts
};

/// Gives x if it is positive, else a learned slope times x. There is one slope, or one for each channel of (N, C, ...).
///
/// ```cpp
/// const PReLU activation(16);
/// const Tensor y = activation(randn({2, 16, 5}));  // {2, 16, 5}
/// ```
struct PReLU {
    /// Makes a layer with one slope for all elements, which starts at 0.25.
    PReLU() : PReLU(1) {}
    /// Makes a layer with a slope for each of this many channels. With 1, the slope serves any input.
    explicit PReLU(Integer channels, const PReLUOptions& options = {});

    /// Scales the negative elements of `x`. With several slopes, another length of axis 1 is a `ShapeError`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(PReLU, weight)

    Tensor weight;  ///< the slopes: (channels)
};

}  // namespace fluxnn
