// Normalisation layers, with PyTorch's equations and parameter names.
#pragma once

#include <fluxnn/activation.hpp>
#include <fluxnn/init.hpp>
#include <fluxnn/walk.hpp>

namespace fluxnn {

struct NormalisingOptions {
    double eps = 1e-5;
};

struct LayerNormalisingOptions {
    double eps = 1e-5;
    std::optional<std::int64_t> axes{};  ///< how many of the last: as many as the weight has, or else one
};

/// Gives the last axes of `x` a mean of 0 and a variance of 1, then multiplies by `weight` and adds `bias`. Those have
/// the shape of these axes, or are none.
///
///     layer_norm(x, ones({128}), zeros({128}))
Tensor layer_norm(const Tensor& x, const Tensor& weight = {}, const Tensor& bias = {},
                  const LayerNormalisingOptions& options = {});

struct RmsNormalisingOptions {
    double eps = 1e-6;                   ///< added to the mean square
    std::optional<std::int64_t> axes{};  ///< how many of the last: as many as the weight has, or else one
};

/// Divides the last axes of `x` by their root mean square, then multiplies by `weight`, which has their shape or is
/// none.
///
///     rms_norm(x, ones({128}))
Tensor rms_norm(const Tensor& x, const Tensor& weight = {}, const RmsNormalisingOptions& options = {});

/// Gives each sample's groups of channels in (N, C, spatial...) a mean of 0 and a variance of 1, then multiplies by
/// `weight` and adds `bias`, which are (C) or none. With C groups, it is an instance norm.
Tensor group_norm(const Tensor& x, Integer groups, const Tensor& weight = {}, const Tensor& bias = {},
                  NormalisingOptions options = {});

struct BatchNormOptions {
    bool affine = true;       ///< whether it learns a `weight` and a `bias`
    bool track_stats = true;  ///< whether it keeps running statistics for test mode
    double eps = 1e-5;        ///< added to the variance
    double momentum = 0.1;    ///< a new batch's share of the running statistics
    Init init = ones32;       ///< for `weight`
};

struct InstanceNormOptions {
    bool affine = false;
    bool track_stats = false;
    double eps = 1e-5;
    double momentum = 0.1;
    Init init = ones32;
};

struct NormOptions {
    bool affine = true;
    double eps = 1e-5;
    Init init = ones32;
};

namespace detail {

/// What every normalisation layer holds.
struct Norm {
    Tensor weight;  ///< these two are none unless the layer is affine
    Tensor bias;
    Activation activation;
    double eps;

protected:
    Norm(std::string_view name, const Ints& sizes, Activation activation, const NormOptions& options);
};

/// What BatchNorm and InstanceNorm hold besides.
struct TrackingNorm : Norm {
    std::int64_t channels;
    double momentum;
    Buffer running_mean;  ///< these two are none unless the layer tracks statistics
    Buffer running_var;   ///< unbiased
    Mode mode;

protected:
    TrackingNorm(std::string_view name, std::int64_t channels, Activation activation, const BatchNormOptions& options);
    std::string describe_as(std::string_view name, bool usually_on) const;
    bool uses_running_statistics() const;
    Tensor apply_running_statistics(const Tensor& x) const;
    /// Takes in the statistics of `count` values, whose variance was divided by `count`.
    void track(const Tensor& mean, const Tensor& variance, std::int64_t count) const;
};

}  // namespace detail

/// Normalises each channel of (N, C, ...): by the batch's statistics in training, and by the running ones in test mode.
struct BatchNorm : detail::TrackingNorm {
    explicit BatchNorm(Integer channels, const BatchNormOptions& options = {})
        : BatchNorm(channels, identity, options) {}
    BatchNorm(Integer channels, Activation activation, const BatchNormOptions& options = {});

    Tensor operator()(const Tensor& x) const;
    std::string describe() const { return describe_as("BatchNorm", true); }
    FLUXNN_LAYER(BatchNorm, weight, bias, running_mean, running_var, mode)
};

/// Normalises each channel of each observation of (N, C, spatial...).
struct InstanceNorm : detail::TrackingNorm {
    explicit InstanceNorm(Integer channels, const InstanceNormOptions& options = {})
        : InstanceNorm(channels, identity, options) {}
    InstanceNorm(Integer channels, Activation activation, const InstanceNormOptions& options = {});

    Tensor operator()(const Tensor& x) const;
    std::string describe() const { return describe_as("InstanceNorm", false); }
    FLUXNN_LAYER(InstanceNorm, weight, bias, running_mean, running_var, mode)
};

/// Normalises each group of neighbouring channels of each observation of (N, C, ...).
struct GroupNorm : detail::Norm {
    GroupNorm(Integer channels, Integer groups, const NormOptions& options = {})
        : GroupNorm(channels, groups, identity, options) {}
    GroupNorm(Integer channels, Integer groups, Activation activation, const NormOptions& options = {});

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    /// What the weights were trained for, beyond their shapes.
    std::string geometry() const { return "groups = " + std::to_string(groups); }
    FLUXNN_LAYER(GroupNorm, weight, bias)

    std::int64_t channels;
    std::int64_t groups;
};

/// Normalises over the last axes, whose lengths are `sizes`.
struct LayerNorm : detail::Norm {
    explicit LayerNorm(const Ints& sizes, const NormOptions& options = {}) : LayerNorm(sizes, identity, options) {}
    explicit LayerNorm(std::initializer_list<Integer> sizes) : LayerNorm(Ints(sizes)) {}
    LayerNorm(const Ints& sizes, Activation activation, const NormOptions& options = {});

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    FLUXNN_LAYER(LayerNorm, weight, bias)

    Ints sizes;
};

struct RMSNormOptions {
    bool affine = true;  ///< whether it learns a `weight`
    double eps = 1e-6;   ///< added to the mean square
    Init init = ones32;  ///< for `weight`
};

/// Divides by the root mean square of the last axes, whose lengths are `sizes`, and multiplies by a weight.
///
///     const RMSNorm norm(128);
struct RMSNorm {
    explicit RMSNorm(const Ints& sizes, const RMSNormOptions& options = {});
    explicit RMSNorm(std::initializer_list<Integer> sizes) : RMSNorm(Ints(sizes)) {}

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    FLUXNN_LAYER(RMSNorm, weight)

    Ints sizes;
    double eps;
    Tensor weight;  ///< none unless the layer is affine
};

}  // namespace fluxnn
