#pragma once

#include <fluxnn/layer.hpp>

namespace fluxnn {

struct GradcheckOptions {
    double step = 1e-6;         ///< of the central differences
    double tolerance = 1e-5;    ///< on the error below
    std::int64_t samples = 64;  ///< how many elements of each tensor to try; a larger one is sampled at random
};

/// The worst disagreement that `gradcheck` found. It converts to true if that is within the tolerance.
struct GradcheckReport {
    bool passed = true;
    double error = 0;        ///< |analytic - numeric| / (1 + |numeric|)
    std::string where{};     ///< a parameter's path, or "input 0"
    std::int64_t index = 0;  ///< the element, in row-major order
    double analytic = 0;
    double numeric = 0;
    /// A floating tensor that the layer uses, but that no FLUXNN_LAYER names. If there is one, nothing was compared.
    std::string unnamed{};

    explicit operator bool() const { return passed; }
};

std::ostream& operator<<(std::ostream& out, const GradcheckReport& report);

/// Compares the gradients of a layer's parameters and floating inputs with finite differences. It works on a float64
/// copy, with the same random masks and buffers for every call, and in training mode unless `testmode` has fixed it.
/// It also fails for a layer that uses a tensor which its FLUXNN_LAYER does not name.
///
///     if (const GradcheckReport report = gradcheck(layer, randn({3, 4})); !report) {
///         std::cout << report << '\n';
///     }
GradcheckReport gradcheck(const Layer& layer, const Tensors& inputs, const GradcheckOptions& options = {});

template <std::derived_from<Tensor> T>
GradcheckReport gradcheck(const Layer& layer, const T& x, const GradcheckOptions& options = {}) {
    return gradcheck(layer, Tensors{x}, options);
}

}  // namespace fluxnn
