#include <fluxnn/batch_norm.hpp>
#include <fluxnn/internal/fused.hpp>
#include <fluxnn/internal/moments.hpp>
#include <fluxnn/internal/tape.hpp>
#include <fluxnn/normalisation.hpp>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr double usual_eps = 1e-5;

void check_channels(const Tensor& x, Index channels, Index least_rank, const Tensor& parameter) {
    check_floating("norm", x);
    if (x.rank() < least_rank || x.shape()[1] != channels) {
        const bool channels_are_last = x.rank() == 4 && x.shape()[-1] == channels;
        throw ShapeError("norm",
                         text("expected ", channels, " channels on axis 1 of ",
                              least_rank > 2 ? "(N, C, spatial...)" : "(N, C, ...)", ", got shape ", x.shape(),
                              channels_are_last ? ". For N, H, W, C data use permutedims(x, {0, 3, 1, 2})." : ""));
    }
    check_alike("norm", x, parameter);
}

/// Each channel's own moments serve its group's, so that an image stays in the layout that it has.
Tensor normalised_groups(const Tensor& x, Index groups, const Tensor& weight, const Tensor& bias, double eps) {
    return fused("group_norm", {x, weight, bias}, [=](std::span<const Tensor> in) {
        const Tensor& image = in[0];
        auto [centre, variance] = moments(image, axes_from(2, image.rank()));
        if (const Index channels = image.shape()[1]; groups < channels) {
            const Shape split{image.shape()[0], groups, channels / groups};
            const auto spread = [&, shape = centre.shape()](const Tensor& value) {
                return reshape(broadcast_to(value, split), shape);
            };
            const Moments of_means = moments(reshape(centre, split), {2});
            variance = spread(mean(reshape(variance, split), {2}, {.keepdims = true}) + of_means.variance);
            centre = spread(of_means.mean);
        }
        const Tensor deviation = sqrt(variance + eps);
        const Tensor scale = in[1].is_none() ? 1 / deviation : along_axis(in[1], 1, image) / deviation;
        const Tensor shift = in[2].is_none() ? in[2] : along_axis(in[2], 1, image);
        const Tensor y = (image - centre) * scale;
        return shift.is_none() ? y : y + shift;
    });
}

Tensor finish_channels(const NormLayer& layer, const Tensor& x) {
    return layer.weight.is_none() ? layer.activation(x) : scale_channels(x, layer.weight, layer.bias, layer.activation);
}

// These two run before an initialiser does, so that a constructor that throws has drawn no random numbers.

NormOptions checked_options(std::string_view name, const BatchNormOptions& options) {
    check_fraction(name, "momentum", options.momentum);
    return {.affine = options.affine, .eps = options.eps, .init = options.init};
}

Index checked_channels(Index channels, Index groups) {
    if (groups < 1 || channels % groups != 0) {
        throw ArgumentError("GroupNorm", text(channels, " channels do not split into ", groups,
                                              " equal groups. The order is GroupNorm(channels, groups)."));
    }
    return channels;
}

std::string with_options(Call call, const NormLayer& layer) {
    return call.activation(layer.activation)
        .option("affine", !layer.weight.is_none(), true)
        .option("eps", layer.eps, usual_eps);
}

/// The last axes of `x`, over which a function with these weights normalises.
Ints last_axes(std::string_view name, const Tensor& x, const Tensor& weight, const Tensor& bias, double eps,
               std::optional<Index> count) {
    check_floating(name, x);
    check_not_negative(name, "eps", eps);
    const Tensor& given = weight.is_none() ? bias : weight;
    const Index axes = count.value_or(given.is_none() ? 1 : given.rank());
    check_at_least(name, "axes", axes, 1);
    if (axes > x.rank()) {
        throw ShapeError(name, text("cannot normalise the last ", axes, " axes of shape ", x.shape()));
    }
    check_shape(name, "the weight", weight, x.shape().from(x.rank() - axes));
    check_shape(name, "the bias", bias, x.shape().from(x.rank() - axes));
    check_alike(name, x, weight, bias);
    return axes_from(x.rank() - axes, x.rank());
}

void check_ends_in(const Tensor& x, const Ints& sizes) {
    check_floating("norm", x);
    if (x.rank() < sizes.size() || x.shape().from(x.rank() - sizes.size()) != sizes) {
        throw ShapeError("norm", text("expected a shape that ends in ", sizes, ", got ", x.shape()));
    }
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const LayerNormalisingOptions& options) {
    return standardised(x, last_axes("layer_norm", x, weight, bias, options.eps, options.axes), weight, bias,
                        options.eps);
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, const RmsNormalisingOptions& options) {
    return rms_normalised(x, last_axes("rms_norm", x, weight, {}, options.eps, options.axes), weight, options.eps);
}

Tensor group_norm(const Tensor& x, Integer groups, const Tensor& weight, const Tensor& bias,
                  NormalisingOptions options) {
    constexpr std::string_view name = "group_norm";
    check_floating(name, x);
    check_not_negative(name, "eps", options.eps);
    if (x.rank() < 2) {
        throw ShapeError(name, text("expected (N, C, ...), got shape ", x.shape()));
    }
    if (groups.value < 1 || x.shape()[1] % groups.value != 0) {
        throw ArgumentError(name, text(x.shape()[1], " channels do not split into ", groups.value, " equal groups"));
    }
    check_shape(name, "the weight", weight, {x.shape()[1]});
    check_shape(name, "the bias", bias, {x.shape()[1]});
    check_alike(name, x, weight, bias);
    return normalised_groups(x, groups.value, weight, bias, options.eps);
}

NormLayer::NormLayer(std::string_view name, const Ints& sizes, Activation activation, const NormOptions& options)
    : activation(std::move(activation)), eps(options.eps) {
    check_sizes(name, sizes);
    check_not_negative(name, "eps", eps);
    if (options.affine) {
        weight = options.init(sizes);
        bias = zeros_like(weight);
    }
}

TrackingNormLayer::TrackingNormLayer(std::string_view name, Index channels, Activation activation,
                                     const BatchNormOptions& options)
    : NormLayer(name, channels, std::move(activation), checked_options(name, options)),
      channels(channels),
      momentum(options.momentum) {
    if (options.track_stats) {
        running_mean = weight.is_none() ? zeros({channels}) : zeros_like(weight);
        running_var = ones_like(running_mean);
    }
}

std::string TrackingNormLayer::describe_as(std::string_view name, bool usually_on) const {
    return Call(name, channels)
        .activation(activation)
        .option("affine", !weight.is_none(), usually_on)
        .option("track_stats", !running_mean.is_none(), usually_on)
        .option("eps", eps, usual_eps)
        .option("momentum", momentum, 0.1);
}

bool TrackingNormLayer::uses_running_statistics() const { return !running_mean.is_none() && !is_training(mode); }

Tensor TrackingNormLayer::apply_running_statistics(const Tensor& x) const {
    const Tensor deviation = sqrt(running_var + eps);
    const Tensor scale = weight.is_none() ? 1 / deviation : weight / deviation;
    // Negating first hands the tape a copy, which a later batch's update cannot overwrite.
    const Tensor shift = -running_mean * scale;
    return scale_channels(x, scale, bias.is_none() ? shift : shift + bias, activation);
}

void TrackingNormLayer::track(const Tensor& mean, const Tensor& variance, Index count) const {
    if (running_mean.is_none() || mean.device() == Device::shape_only()) {
        return;
    }
    check_fraction("norm", "momentum", momentum);
    is_tracked(std::array<Tensor, 1>{
        running_mean});  // shows it to a Recomputed around this layer, which must not move it twice
    ignore_derivatives([&] {
        // One batch with a NaN in it would otherwise spoil test mode for good.
        const Tensor finite = variance < std::numeric_limits<double>::infinity();
        // A step towards the batch's value, since the rounded weights of a weighted sum do not add up to 1.
        const auto blend = [&](const Tensor& running, const Tensor& value) {
            const Tensor gap = value - running;
            copyto(running,
                   where(finite, momentum < 0.5 ? running + gap * momentum : value - gap * (1 - momentum), running));
        };
        blend(running_mean, mean);
        blend(running_var, variance * (static_cast<double>(count) / static_cast<double>(count - 1)));
    });
}

BatchNorm::BatchNorm(Integer channels, Activation activation, const BatchNormOptions& options)
    : TrackingNormLayer("BatchNorm", channels.value, std::move(activation), options) {}

Tensor BatchNorm::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        check_channels(x, channels, 2, weight.is_none() ? running_mean : weight);
        if (uses_running_statistics()) {
            return apply_running_statistics(x);
        }
        const Index count = x.size() / channels;
        if (count == 0) {
            return finish_channels(*this, x);
        }
        if (count == 1) {
            throw ShapeError("BatchNorm", text("a batch's statistics need more than one value per channel, got shape ",
                                               x.shape(), ". Drop a last batch of one with {.partial = false}."));
        }
        const BatchNormalised result = batch_norm(x, weight, bias, eps, activation);
        track(result.mean, result.variance, count);
        return result.output;
    });
}

InstanceNorm::InstanceNorm(Integer channels, Activation activation, const InstanceNormOptions& options)
    : TrackingNormLayer("InstanceNorm", channels.value, std::move(activation),
                        {options.affine, options.track_stats, options.eps, options.momentum, options.init}) {}

Tensor InstanceNorm::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        check_channels(x, channels, 3, weight.is_none() ? running_mean : weight);
        if (uses_running_statistics()) {
            return apply_running_statistics(x);
        }
        if (x.size() == 0) {
            return finish_channels(*this, x);
        }
        const Index count = element_count(x.shape().from(2));
        if (count == 1) {
            throw ShapeError("InstanceNorm", text("expected more than one spatial element, got shape ", x.shape()));
        }
        Tensor y = activation(normalised_groups(x, channels, weight, bias, eps));
        if (!running_mean.is_none()) {
            const Moments result = moments(ignore_derivatives(x), axes_from(2, x.rank()));
            const auto over_batch = [](const Tensor& value) { return mean(flatten(value), 0); };
            track(over_batch(result.mean), over_batch(result.variance), count);
        }
        return y;
    });
}

GroupNorm::GroupNorm(Integer channels, Integer groups, Activation activation, const NormOptions& options)
    : NormLayer("GroupNorm", checked_channels(channels.value, groups.value), std::move(activation), options),
      channels(channels.value),
      groups(groups.value) {}

Tensor GroupNorm::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        check_channels(x, checked_channels(channels, groups), 2, weight);
        return activation(group_norm(x, groups, weight, bias, {eps}));
    });
}

std::string GroupNorm::describe() const { return with_options(Call("GroupNorm", channels, groups), *this); }

LayerNorm::LayerNorm(const Ints& sizes, Activation activation, const NormOptions& options)
    : NormLayer("LayerNorm", sizes, std::move(activation), options), sizes(sizes) {}

Tensor LayerNorm::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        check_ends_in(x, sizes);
        return activation(standardised(x, axes_from(x.rank() - sizes.size(), x.rank()), weight, bias, eps));
    });
}

std::string LayerNorm::describe() const { return with_options(Call("LayerNorm", sizes_text(sizes)), *this); }

RMSNorm::RMSNorm(const Ints& sizes, const RMSNormOptions& options) : sizes(sizes), eps(options.eps) {
    check_sizes("RMSNorm", sizes);
    check_not_negative("RMSNorm", "eps", eps);
    weight = options.affine ? options.init(sizes) : Tensor();
}

Tensor RMSNorm::operator()(const Tensor& x) const {
    return run_layer(*this, [&] {
        check_ends_in(x, sizes);
        return rms_norm(x, weight, {eps, sizes.size()});
    });
}

std::string RMSNorm::describe() const {
    return Call("RMSNorm", sizes_text(sizes))
        .option("affine", !weight.is_none(), true)
        .option("eps", eps, RMSNormOptions().eps);
}

}  // namespace fluxnn
