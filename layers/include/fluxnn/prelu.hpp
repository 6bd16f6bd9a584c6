#pragma once

#include <fluxnn/walk.hpp>

namespace fluxnn {

struct PReLUOptions {
    double init = 0.25;  ///< the first slope
};

/// x if positive, else a learned slope times x. There is one slope, or one for each channel of (N, C, ...).
///
///     const PReLU activation(16);
struct PReLU {
    PReLU() : PReLU(1) {}
    explicit PReLU(Integer channels, const PReLUOptions& options = {});

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    FLUXNN_LAYER(PReLU, weight)

    Tensor weight;  ///< the slopes
};

}  // namespace fluxnn
