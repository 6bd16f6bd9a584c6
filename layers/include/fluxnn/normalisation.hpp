// Normalisation layers, with PyTorch's equations and parameter names.
#pragma once

#include <fluxnn/activation.hpp>
#include <fluxnn/init.hpp>
#include <fluxnn/walk.hpp>

namespace fluxnn {

/// The options of `group_norm`.
struct NormalisingOptions {
    double eps = 1e-5;  ///< added to the variance
};

/// The options of `layer_norm`.
struct LayerNormalisingOptions {
    double eps = 1e-5;  ///< added to the variance
    /// How many of the last axes to normalise. By default, as many as the weight or bias has, or else one.
    std::optional<std::int64_t> axes{};
};

/// Gives the last axes of `x` a mean of 0 and a variance of 1, then multiplies by `weight` and adds `bias`. Those have
/// the shape of these axes, or are none.
///
/// ```cpp
/// const Tensor y = layer_norm(randn({2, 128}), ones({128}), zeros({128}));  // {2, 128}
/// ```
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  const LayerNormalisingOptions& options = {});

/// The options of `rms_norm`.
struct RmsNormalisingOptions {
    double eps = 1e-6;  ///< added to the mean square
    /// How many of the last axes to normalise. By default, as many as the weight has, or else one.
    std::optional<std::int64_t> axes{};
};

/// Divides the last axes of `x` by their root mean square, then multiplies by `weight`, which has their shape or is
/// none.
///
/// ```cpp
/// const Tensor y = rms_norm(randn({2, 128}), ones({128}));  // {2, 128}
/// ```
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, const RmsNormalisingOptions& options = {});

/// Gives each sample's groups of channels in (N, C, spatial...) a mean of 0 and a variance of 1, then multiplies by
/// `weight` and adds `bias`, which are (C) or none. With C groups, it is an instance norm.
Tensor group_norm(const Tensor& x, Integer groups, const Tensor& weight = {}, const Tensor& bias = {},
                  NormalisingOptions options = {});

/// The options of BatchNorm's constructors.
struct BatchNormOptions {
    bool affine = true;       ///< whether the layer learns a `weight` and a `bias`
    bool track_stats = true;  ///< whether the layer keeps running statistics for test mode
    double eps = 1e-5;        ///< added to the variance
    double momentum = 0.1;    ///< a new batch's share of the running statistics
    Init init = ones32;       ///< makes the first values of `weight`
};

/// The options of InstanceNorm's constructors.
struct InstanceNormOptions {
    bool affine = false;       ///< whether the layer learns a `weight` and a `bias`
    bool track_stats = false;  ///< whether the layer keeps running statistics for test mode
    double eps = 1e-5;         ///< added to the variance
    double momentum = 0.1;     ///< a new batch's share of the running statistics
    Init init = ones32;        ///< makes the first values of `weight`
};

/// The options of the constructors of GroupNorm and LayerNorm.
struct NormOptions {
    bool affine = true;  ///< whether the layer learns a `weight` and a `bias`
    double eps = 1e-5;   ///< added to the variance
    Init init = ones32;  ///< makes the first values of `weight`
};

/// The base of BatchNorm, InstanceNorm, GroupNorm and LayerNorm. It holds the terms of
/// `activation((x - mean) / sqrt(variance + eps) * weight + bias)`.
struct NormLayer {
    Tensor weight;          ///< multiplies the normalised values; none unless the layer is affine
    Tensor bias;            ///< added after `weight` has multiplied; none unless the layer is affine
    Activation activation;  ///< the function that is applied last, after the bias
    double eps;             ///< added to the variance

protected:
    /// Makes a weight and a bias of shape `sizes`, if the layer is affine. Errors carry `name`.
    NormLayer(std::string_view name, const Ints& sizes, Activation activation, const NormOptions& options);
};

/// The base of BatchNorm and InstanceNorm, which may keep running statistics for test mode.
struct TrackingNormLayer : NormLayer {
    std::int64_t channels;  ///< the length that axis 1 of an input must have
    double momentum;        ///< a new batch's share of the running statistics
    Buffer running_mean;    ///< each channel's running mean; none unless the layer tracks statistics
    Buffer running_var;     ///< each channel's unbiased running variance; none unless the layer tracks statistics
    Mode mode;              ///< whether the layer is fixed in training or test mode, or follows the gradient call

protected:
    /// Starts the running means at 0 and the variances at 1, if the layer tracks them. Errors carry `name`.
    TrackingNormLayer(std::string_view name, std::int64_t channels, Activation activation,
                      const BatchNormOptions& options);
    /// The constructor call of a layer called `name`, whose `affine` and `track_stats` default to `usually_on`.
    std::string describe_as(std::string_view name, bool usually_on) const;
    /// Whether the layer tracks statistics and is in test mode.
    bool uses_running_statistics() const;
    /// The layer's output for `x`, normalised by the running statistics.
    Tensor apply_running_statistics(const Tensor& x) const;
    /// Takes in the statistics of `count` values, whose variance was divided by `count`.
    void track(const Tensor& mean, const Tensor& variance, std::int64_t count) const;
};

/// Normalises each channel of (N, C, ...): by the batch's statistics in training, and by the running ones in test mode.
///
/// ```cpp
/// const BatchNorm norm(8, relu);
/// const Tensor y = norm(randn({2, 8, 5, 5}));  // {2, 8, 5, 5}
/// ```
struct BatchNorm : TrackingNormLayer {
    /// Makes a layer for this many channels, without an activation.
    explicit BatchNorm(Integer channels, const BatchNormOptions& options = {})
        : BatchNorm(channels, identity, options) {}
    /// Makes a layer for this many channels that ends in `activation`.
    BatchNorm(Integer channels, Activation activation, const BatchNormOptions& options = {});

    /// Normalises (N, C, ...), and in training updates the running statistics. Taking a batch's statistics of a single
    /// value is a `ShapeError`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const { return describe_as("BatchNorm", true); }
    FLUXNN_LAYER(BatchNorm, weight, bias, running_mean, running_var, mode)
};

/// Normalises each channel of each observation of (N, C, spatial...). By default it has no parameters.
///
/// ```cpp
/// const InstanceNorm norm(8, {.affine = true});
/// const Tensor y = norm(randn({2, 8, 5, 5}));  // {2, 8, 5, 5}
/// ```
struct InstanceNorm : TrackingNormLayer {
    /// Makes a layer for this many channels, without an activation.
    explicit InstanceNorm(Integer channels, const InstanceNormOptions& options = {})
        : InstanceNorm(channels, identity, options) {}
    /// Makes a layer for this many channels that ends in `activation`.
    InstanceNorm(Integer channels, Activation activation, const InstanceNormOptions& options = {});

    /// Normalises (N, C, spatial...), in test mode by the running statistics if the layer tracks them. Taking
    /// statistics of a single spatial element is a `ShapeError`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const { return describe_as("InstanceNorm", false); }
    FLUXNN_LAYER(InstanceNorm, weight, bias, running_mean, running_var, mode)
};

/// Normalises each group of neighbouring channels of each observation of (N, C, ...).
///
/// ```cpp
/// const GroupNorm norm(8, 2);                  // 2 groups of 4 channels
/// const Tensor y = norm(randn({2, 8, 5, 5}));  // {2, 8, 5, 5}
/// ```
struct GroupNorm : NormLayer {
    /// Makes a layer without an activation. Groups that do not divide the channels are an `ArgumentError`.
    GroupNorm(Integer channels, Integer groups, const NormOptions& options = {})
        : GroupNorm(channels, groups, identity, options) {}
    /// Makes a layer that ends in `activation`. Groups that do not divide the channels are an `ArgumentError`.
    GroupNorm(Integer channels, Integer groups, Activation activation, const NormOptions& options = {});

    /// Normalises (N, C, ...), alike in training and test mode. Another number of channels is a `ShapeError`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    /// The number of groups that the weights were trained for, as text that a checkpoint stores and that loading
    /// compares.
    std::string geometry() const { return "groups = " + std::to_string(groups); }
    FLUXNN_LAYER(GroupNorm, weight, bias)

    std::int64_t channels;  ///< the length that axis 1 of an input must have
    std::int64_t groups;    ///< how many equal groups the channels form
};

/// Normalises over the last axes, whose lengths are `sizes`.
///
/// ```cpp
/// const LayerNorm norm(16);
/// const Tensor y = norm(randn({2, 5, 16}));  // {2, 5, 16}
/// ```
struct LayerNorm : NormLayer {
    /// Makes a layer for last axes of these lengths, without an activation.
    explicit LayerNorm(const Ints& sizes, const NormOptions& options = {}) : LayerNorm(sizes, identity, options) {}
    /// Makes a layer with default options for last axes of the braced lengths, as in `LayerNorm({5, 16})`.
    explicit LayerNorm(std::initializer_list<Integer> sizes) : LayerNorm(Ints(sizes)) {}
    /// Makes a layer for last axes of these lengths that ends in `activation`.
    LayerNorm(const Ints& sizes, Activation activation, const NormOptions& options = {});

    /// Normalises the last axes of `x`. A shape that does not end in `sizes` is a `ShapeError`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(LayerNorm, weight, bias)

    Ints sizes;  ///< the lengths of the normalised axes, which are also the shape of `weight` and `bias`
};

/// The options of RMSNorm's constructor.
struct RMSNormOptions {
    bool affine = true;  ///< whether the layer learns a `weight`
    double eps = 1e-6;   ///< added to the mean square
    Init init = ones32;  ///< makes the first values of `weight`
};

/// Divides by the root mean square of the last axes, whose lengths are `sizes`, and multiplies by a weight.
///
/// ```cpp
/// const RMSNorm norm(128);
/// const Tensor y = norm(randn({2, 5, 128}));  // {2, 5, 128}
/// ```
struct RMSNorm {
    /// Makes a layer for last axes of these lengths.
    explicit RMSNorm(const Ints& sizes, const RMSNormOptions& options = {});
    /// Makes a layer with default options for last axes of the braced lengths, as in `RMSNorm({5, 16})`.
    explicit RMSNorm(std::initializer_list<Integer> sizes) : RMSNorm(Ints(sizes)) {}

    /// Returns `x / sqrt(mean(x²) + eps) * weight`. A shape that does not end in `sizes` is a `ShapeError`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(RMSNorm, weight)

    Ints sizes;     ///< the lengths of the normalised axes, which are also the shape of `weight`
    double eps;     ///< added to the mean square
    Tensor weight;  ///< multiplies the normalised values; none unless the layer is affine
};

}  // namespace fluxnn
