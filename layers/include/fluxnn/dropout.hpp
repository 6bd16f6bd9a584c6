#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn {

/// The options of Dropout and `dropout`.
struct DropoutOptions {
    /// The axes along which the mask varies: all by default, and {0, 1} to drop whole channels.
    Ints dims{};
    std::optional<bool> active{};  ///< fixes the mode: true as `trainmode` would, and false as `testmode` would
    Rng rng{};                     ///< the generator to draw from; the default one unless given
};

/// The options of AlphaDropout's constructor.
struct AlphaDropoutOptions {
    std::optional<bool> active{};  ///< fixes the mode: true as `trainmode` would, and false as `testmode` would
    Rng rng{};                     ///< the generator to draw from; the default one unless given
};

/// Zeroes each element with probability `p` and divides the others by 1 - p. Unlike the layer it does so in any mode,
/// unless `.active` is false.
Tensor dropout(const Tensor& x, double p, const DropoutOptions& options = {});

/// In training, zeroes each element with probability `p` and divides the others by 1 - p. In test mode, the identity.
///
/// ```cpp
/// const Dropout layer(0.5, {.active = true});  // drops even outside a gradient call
/// const Tensor y = layer(ones({2, 8}));        // {2, 8}
/// ```
struct Dropout {
    /// Makes a layer that drops with probability `p`. A value outside [0, 1] is an `ArgumentError`.
    explicit Dropout(double p, const DropoutOptions& options = {});

    /// Returns the floating `x` with a new random mask applied in training, and unchanged in test mode.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(Dropout, mode, rng)

    double p;   ///< the probability that an element is zeroed
    Ints dims;  ///< the axes along which the mask varies; all if empty
    Mode mode;  ///< whether the layer is fixed in training or test mode, or follows the gradient call
    Rng rng;    ///< the generator that draws the masks
};

/// The dropout that goes with `selu`: it keeps a mean of 0 and a variance of 1. In test mode, the identity.
///
/// ```cpp
/// const Chain block{Dense({4, 8}, selu), AlphaDropout(0.1)};
/// const Tensor y = block(randn({2, 4}));  // {2, 8}
/// ```
struct AlphaDropout {
    /// Makes a layer that drops with probability `p`. A value outside [0, 1] is an `ArgumentError`.
    explicit AlphaDropout(double p, const AlphaDropoutOptions& options = {});

    /// In training, sets dropped elements to `selu`'s lowest value, then scales and shifts. In test mode, returns `x`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(AlphaDropout, mode, rng)

    double p;   ///< the probability that an element is dropped
    Mode mode;  ///< whether the layer is fixed in training or test mode, or follows the gradient call
    Rng rng;    ///< the generator that draws the masks
};

}  // namespace fluxnn
