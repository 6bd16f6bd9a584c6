#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn {

struct DropoutOptions {
    /// The axes along which the mask varies: all by default, and {0, 1} to drop whole channels.
    Ints dims{};
    std::optional<bool> active{};  ///< fixes the mode, as `trainmode` or `testmode` would
    Rng rng{};
};

struct AlphaDropoutOptions {
    std::optional<bool> active{};
    Rng rng{};
};

/// Zeroes each element with probability `p` and divides the others by 1 - p. Unlike the layer it does so in any mode,
/// unless `.active` is false.
Tensor dropout(const Tensor& x, double p, const DropoutOptions& options = {});

/// In training, zeroes each element with probability `p` and divides the others by 1 - p. In test mode, the identity.
struct Dropout {
    explicit Dropout(double p, const DropoutOptions& options = {});

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    FLUXNN_LAYER(Dropout, mode, rng)

    double p;
    Ints dims;
    Mode mode;
    Rng rng;
};

/// The dropout that goes with `selu`: it keeps a mean of 0 and a variance of 1.
struct AlphaDropout {
    explicit AlphaDropout(double p, const AlphaDropoutOptions& options = {});

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    FLUXNN_LAYER(AlphaDropout, mode, rng)

    double p;
    Mode mode;
    Rng rng;
};

}  // namespace fluxnn
