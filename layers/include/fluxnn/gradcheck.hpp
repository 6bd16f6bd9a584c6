#pragma once

#include <fluxnn/layer.hpp>

namespace fluxnn {

/// The options of `gradcheck`.
struct GradcheckOptions {
    double step = 1e-6;         ///< how far the central differences move an element each way
    double tolerance = 1e-5;    ///< the largest `|analytic - numeric| / (1 + |numeric|)` that passes
    std::int64_t samples = 64;  ///< how many elements of each tensor to try; a larger one is sampled at random
};

/// The worst disagreement that `gradcheck` found. It converts to true if that is within the tolerance.
struct GradcheckReport {
    bool passed = true;      ///< whether every error was within the tolerance, and no tensor was unnamed
    double error = 0;        ///< the largest `|analytic - numeric| / (1 + |numeric|)`
    std::string where{};     ///< the tensor with the largest error: a parameter's path, or "input 0"
    std::int64_t index = 0;  ///< the element with the largest error, in row-major order
    double analytic = 0;     ///< the worst element's gradient, as the layer gives it
    double numeric = 0;      ///< the worst element's gradient, by finite differences
    /// A floating tensor that the layer uses, but that no FLUXNN_LAYER names. If there is one, nothing was compared.
    std::string unnamed{};

    /// Whether the check passed.
    explicit operator bool() const { return passed; }
};

/// Prints whether the check passed, with the largest error and its place, or with the tensor that is not named.
std::ostream& operator<<(std::ostream& out, const GradcheckReport& report);

/// Compares the gradients of a layer's parameters and floating inputs with finite differences. It works on a float64
/// copy, with the same random masks and buffers for every call, and in training mode unless `testmode` has fixed it. It
/// also fails for a layer that uses a tensor which its FLUXNN_LAYER does not name.
///
/// ```cpp
/// if (const GradcheckReport report = gradcheck(Dense({4, 2}, tanh), randn({3, 4})); !report) {
///     std::cout << report << '\n';
/// }
/// ```
GradcheckReport gradcheck(const Layer& layer, const Tensors& inputs, const GradcheckOptions& options = {});

/// Compares the gradients of a layer of one input with finite differences, on a float64 copy. It covers the parameters
/// and a floating `x`, and fails for a layer that uses a tensor which its FLUXNN_LAYER does not name.
template <std::derived_from<Tensor> T>
GradcheckReport gradcheck(const Layer& layer, const T& x, const GradcheckOptions& options = {}) {
    return gradcheck(layer, Tensors{x}, options);
}

}  // namespace fluxnn
