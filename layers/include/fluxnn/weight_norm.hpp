// Weight normalisation (Salimans and Kingma, 2016), which trains a weight's length apart from its direction.
#pragma once

#include <fluxnn/convert.hpp>
#include <fluxnn/layer.hpp>

namespace fluxnn {

/// The options of WeightNorm's constructors.
struct WeightNormOptions {
    /// Each slice of this axis has a length of its own. With `std::nullopt`, the whole weight has one.
    std::optional<std::int64_t> axis = 0;
};

namespace detail {
void fold_weight_norms(ModelRef model);
}  // namespace detail

/// Runs a layer with `g v / norm(v)` as one of its parameters. At first it computes what the layer does. Its paths are
/// the layer's own, with `weight_g` and `weight_v` in place of `weight`, as in PyTorch's `weight_norm`.
///
/// ```cpp
/// const WeightNorm conv(Conv({3}, {8, 8}, relu));
/// const WeightNorm lstm(LSTM({8, 8}), "weight_hh_l0");
/// const Tensor y = conv(randn({2, 8, 10}));  // {2, 8, 8}
/// ```
class WeightNorm {
public:
    /// Normalises the layer's `weight`, which becomes v and stays shared with the layer. A layer without one is an
    /// `ArgumentError`.
    explicit WeightNorm(const Layer& layer, const WeightNormOptions& options = {})
        : WeightNorm(layer, "weight", options) {}
    /// Normalises the parameter whose path in the layer is `field`. That parameter becomes v, and stays shared with the
    /// layer. An unknown path is an `ArgumentError`.
    WeightNorm(const Layer& layer, std::string field, const WeightNormOptions& options = {});

    /// Runs the layer with its weight worked out. Several outputs are an `ArgumentError`: `apply` returns them all.
    template <std::derived_from<Tensor>... More>
    Tensor operator()(const Tensor& x, const More&... more) const {
        return detail::only_output(apply({x, more...}));
    }
    /// Runs the layer with its weight worked out on any number of inputs, and returns all its outputs.
    Tensors apply(const Tensors& inputs) const;
    /// The layer with its weight worked out, through which gradients reach g and v. It serves for calls with options:
    /// `lstm.plain().as<LSTM>()(x, {.lengths = n})`.
    Layer plain() const;

    /// The constructor call that the layer prints as.
    std::string describe() const;
    /// Shows `walker` the wrapped layer's parameters and state, with g and v in place of the normalised one.
    void fluxnn_walk(Walker& walker);

private:
    friend void detail::fold_weight_norms(ModelRef model);

    Layer layer_;  ///< its field holds v
    std::string field_;
    std::size_t position_ = 0;  ///< of the field, among the layer's `named_tensors`
    std::optional<std::int64_t> axis_;
    Tensor g_;  ///< none once the norm has been removed; then the field holds the weight itself
};

/// An independent model that computes the same with plain weights. It prints and is saved as if it had no WeightNorm.
template <Model M>
[[nodiscard]] M remove_weight_norms(const M& model) {
    M copy = deepcopy(model);
    detail::fold_weight_norms(copy);
    return copy;
}

}  // namespace fluxnn
