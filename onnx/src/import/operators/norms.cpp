// Normalisation and Dropout.
#include <fluxnn/batch_norm.hpp>
#include <fluxnn/dropout.hpp>
#include <fluxnn/internal/fused.hpp>
#include <fluxnn/internal/moments.hpp>
#include <fluxnn/normalisation.hpp>
#include <fluxnn/pooling.hpp>

#include "import/operator.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

/// A node whose new statistics are read computes them as ONNX defines. Any other is a BatchNorm layer.
Tensors batch_normalisation(At at) {
    const Tensor x = at[0];
    require<ShapeError>(x.rank() >= 2, "expected (N, C, ...), got shape ", x.shape());
    for (std::size_t i = 1; i < 5; ++i) {
        check_shape("", "each weight and statistic", at[i], {x.shape()[1]});
    }
    const double kept = at.number("momentum");
    if (at.wants(1) || at.wants(2)) {
        const BatchNormalised y = batch_norm(x, at[1], at[2], at.number("epsilon"));
        return {y.output, at[3] * kept + y.mean * (1 - kept), at[4] * kept + y.variance * (1 - kept)};
    }
    BatchNorm layer(x.shape()[1],
                    {.affine = false, .track_stats = false, .eps = at.number("epsilon"), .momentum = 1 - kept});
    layer.weight = at[1];
    layer.bias = at[2];
    // Only the model's own buffers may be written.
    const bool trains = at.is_training() && at.variable(3).is_weight && at.variable(4).is_weight;
    // Before opset 14, a node said that it trains by having further outputs.
    if (!trains && at.file_decides_mode() &&
        (at.node.opset < 14 ? at.node.outputs.size() > 1 : at.flag("training_mode"))) {
        return {batch_norm(x, at[1], at[2], at.number("epsilon")).output};
    }
    static_cast<Tensor&>(layer.running_mean) = at[3];
    static_cast<Tensor&>(layer.running_var) = at[4];
    layer.mode.set(trains ? Mode::Setting::train : Mode::Setting::test);
    return {layer(x)};
}

/// Inputs 1 and 2, where they are given, scale and shift the result.
Tensor standardised(At at, const Ints& axes) {
    check_floating("", at[0]);
    return detail::standardised(at[0], axes, at[1], at[2], at.number("epsilon"));
}

Tensors layer_normalisation(At at) {
    const Ints axes = axes_from(at.axis(), at.rank(0));
    const Tensor y = standardised(at, axes);
    check_shape("", "the result", y, at.shape(0));
    if (!at.wants(1) && !at.wants(2)) {
        return {y};
    }
    const auto [centre, variance] = moments(at[0], axes);
    return {y, centre, 1 / sqrt(variance + at.number("epsilon"))};
}

Tensor group_normalisation(At at) {
    const Index groups = at.integer("num_groups");
    // Opset 18 had one scale for each group.
    const Index each = at.node.opset < 21 && groups > 0 && at[1].size() == groups ? at.shape(0)[1] / groups : 1;
    const auto per_channel = [&](In x) { return each == 1 ? x : repeat(x, {each}, {.inner = true}); };
    return group_norm(at[0], groups, per_channel(at[1]), per_channel(at[2]), {at.number("epsilon")});
}

Tensor rms_normalisation(At at) {
    check_floating("", at[0]);
    return rms_normalised(at[0], axes_from(at.axis(), at.rank(0)), at[1], at.number("epsilon"));
}

Tensor lp_normalisation(At at) {
    const Tensor x = at[0];
    const Tensor size = at.integer("p") == 1 ? sum(abs(x), at.axis(), keep) : norm(x, at.axis(), keep);
    return x / where(size == 0, 1, size);
}

Tensor mean_variance_normalisation(At at) {
    const Tensor x = at[0];
    check_floating("", x);
    const Ints axes = checked_axes("", at.has("axes") ? Ints(at.list("axes")) : Ints{0, 2, 3}, x.rank());
    const auto [centre, variance] = moments(x, axes.empty() ? axes_from(0, x.rank()) : axes);
    return (x - centre) / (sqrt(variance) + at.number("epsilon"));
}

Tensor local_response_normalisation(At at) {
    const Tensor x = at[0];
    const Index size = per_axis("", "size", at.integer("size"), 1, 1)[0];
    const Tensor squares = reshape(square(x), {x.shape()[0], 1, x.shape()[1], element_count(x.shape().from(2))});
    const Tensor means = meanpool(squares, {size, 1}, {.stride = 1, .pad = {(size - 1) / 2, size / 2, 0, 0}});
    return x / pow(reshape(means, x.shape()) * at.number("alpha") + at.number("bias"), at.number("beta"));
}

/// It follows the model's mode, unless the graph computes one, or says that it is always on.
Tensors drop_out(At at) {
    const Tensor x = at[0];
    const bool is_told = at.has(2) && !at.value(2).known;
    const bool is_active =
        is_told ? at.integer(2) != 0 : (at.file_decides_mode() && at.integer(2) != 0) || at.is_training();
    const double ratio = !is_active ? 0 : at.has(1) ? at.scalar(1).as<double>() : at.number("ratio");
    require(ratio == 0 || !is_told || !at.has("seed"), "the draws that follow from its seed cannot be reproduced");
    const DropoutOptions options{.rng = at.run.setting.rng};
    if (!at.wants(1)) {
        return {dropout(x, ratio, options)};
    }
    const Tensor factors = dropout(ones_like(x), ratio, options);
    return {x * factors, at.node.opset < 10 ? cast(factors != 0, x.dtype()) : factors != 0};
}

}  // namespace

Operators norm_operators() {
    return {
        {"BatchNormalization", "data weight weight statistic statistic",
         "epsilon=1e-5 momentum=0.9 spatial:int training_mode=0|1", batch_normalisation, Placement::device},
        {"InstanceNormalization", "data data data", "epsilon=1e-5",
         [](At at) { return group_norm(at[0], at.shape(0)[1], at[1], at[2], {at.number("epsilon")}); }},
        {"GroupNormalization", "data data data", "epsilon=1e-5 num_groups:int! stash_type:int", group_normalisation},
        {"LayerNormalization", "data data data?", "axis=-1 epsilon=1e-5 stash_type:int", layer_normalisation},
        {" Standardise", "data data? data?", "",
         [](At at) { return standardised(at, checked_axes("", at.list("axes"), at.rank(0))); }},
        {"RMSNormalization", "data data", "axis=-1 epsilon=1e-5 stash_type:int", rms_normalisation},
        {"LpNormalization", "data", "axis=-1 p=2|1", lp_normalisation},
        {"MeanVarianceNormalization", "data", "axes:ints epsilon=1e-9", mean_variance_normalisation},
        {"LRN", "data", "alpha=1e-4 beta=0.75 bias=1.0 size:int!", local_response_normalisation},
        {"Dropout", "data host? host?", "ratio=0.5 seed:int", drop_out, Placement::device},
    };
}

}  // namespace fluxnn::detail::onnx_import
