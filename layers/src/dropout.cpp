#include <fluxnn/activations.hpp>
#include <fluxnn/dropout.hpp>
#include <fluxnn/internal/fused.hpp>
#include <fluxnn/internal/random_uses.hpp>

#include <cmath>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

Mode mode_for(std::optional<bool> active) {
    return Mode(!active ? Mode::Setting::automatic : *active ? Mode::Setting::train : Mode::Setting::test);
}

Shape mask_shape(const Tensor& x, const Ints& dims) {
    Shape shape = dims.empty() ? x.shape() : Ints::filled(x.rank(), 1);
    for (const Index axis : checked_axes("dropout", dims, x.rank())) {
        shape[axis] = x.shape()[axis];
    }
    return shape;
}

/// Which elements survive. The draw depends on neither the layout nor the precision of `x`.
Tensor survivors(const Tensor& x, const Shape& shape, double p, const Rng& rng) {
    return dense(rand_for(RandomUse::dropout, shape, {.device = x.device(), .rng = rng}) >= p, x.layout());
}

}  // namespace

Dropout::Dropout(double p, const DropoutOptions& options)
    : p(p), dims(options.dims), mode(mode_for(options.active)), rng(options.rng) {
    check_fraction("Dropout", "p", p);
}

Tensor dropout(const Tensor& x, double p, const DropoutOptions& options) {
    check_fraction("dropout", "p", p);
    check_floating("dropout", x);
    const Shape shape = mask_shape(x, options.dims);
    if (p == 0 || !options.active.value_or(true)) {
        return x;
    }
    return fused("dropout", {x, survivors(x, shape, p, options.rng)},
                 [p](std::span<const Tensor> in) { return where(in[1], p < 1 ? in[0] * (1 / (1 - p)) : in[0], 0); });
}

Tensor Dropout::operator()(const Tensor& x) const {
    return run_layer(*this, [&] { return dropout(x, p, {dims, p > 0 && is_training(mode), rng}); });
}

std::string Dropout::describe() const { return Call("Dropout", p).option("dims", Call::braced(dims), "{}"); }

AlphaDropout::AlphaDropout(double p, const AlphaDropoutOptions& options)
    : p(p), mode(mode_for(options.active)), rng(options.rng) {
    check_fraction("AlphaDropout", "p", p);
}

Tensor AlphaDropout::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        check_fraction("AlphaDropout", "p", p);
        check_floating("AlphaDropout", x);
        if (p == 0 || !is_training(mode)) {
            return x;
        }
        // Dropped elements take selu's lowest value, and an affine map restores the moments (Klambauer et al., 2017).
        constexpr double lowest = -selu_scale * selu_alpha;
        const double scale = p < 1 ? 1 / std::sqrt((1 - p) * (1 + p * lowest * lowest)) : 0;
        return (where(survivors(x, x.shape(), p, rng), x, lowest) - p * lowest) * scale;
    });
}

std::string AlphaDropout::describe() const { return Call("AlphaDropout", p); }

}  // namespace fluxnn
