#include <fluxnn/augment.hpp>
#include <fluxnn/internal/random_uses.hpp>
#include <fluxnn/pad.hpp>

#include <numbers>

#include "rules.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// Three axes are refused, or one image (C, H, W) would pass for a batch, and each colour would go its own way.
void check_batch(std::string_view caller, const Tensor& images) {
    if (images.rank() < 4) {
        throw ShapeError(caller, text("expected a batch (N, C, H, W), got shape ", images.shape(),
                                      ". For one image use unsqueeze(x, 0), and for signals unsqueeze(x, 2)."));
    }
}

/// A float64 in [0, 1) for each observation. Whatever else `x` is, equal generators give equal numbers.
Tensor one_each(RandomUse use, const Tensor& x, const Rng& rng) {
    return rand_for(use, {x.shape()[0]}, {DType::float64, x.device(), rng});
}

/// Beta(alpha, alpha) without rejection. By Bailey's polar method, t is Student's with 2 alpha degrees of freedom over
/// their square root, and (1 + t / sqrt(1 + t^2)) / 2 then has that distribution.
Tensor symmetric_beta(double alpha, const Tensor& u, const Tensor& v) {
    const Tensor t = sqrt(expm1(log1p(-u) / -alpha)) * cos(2 * std::numbers::pi * v);
    return clamp((1 + sin(atan(t))) / 2, 0, 1);
}

}  // namespace

Tensor random_crop(const Tensor& images, const Ints& size, const RandomCropOptions& options) {
    check_batch("random_crop", images);
    const Index axes = images.rank() - 2;
    const Ints lengths = per_axis("random_crop", "size", size, axes, 1);
    const Ints widths = per_side("random_crop", "pad", options.pad, axes, 0);
    for (Index i = 0; i < axes; ++i) {
        if (lengths[i] > widths[2 * i] + images.shape()[i + 2] + widths[2 * i + 1]) {
            throw ShapeError("random_crop", text("a window of ", lengths, " does not fit in shape ", images.shape(),
                                                 " with the padding ", widths));
        }
    }
    Tensor y = in_name_of("random_crop", [&] { return pad_from(images, 2, widths, {.mode = options.pad_mode}); });
    for (Index axis = 2; axis < y.rank(); ++axis) {
        const Index length = lengths[axis - 2];
        const Tensor first = cast<Index>(one_each(RandomUse::crop, y, options.rng) * (y.shape()[axis] - length + 1));
        const Tensor positions = along_axis(first, 0, y) + along_axis(arange(length, options_of(first)), axis, y);
        y = gather(y, axis, positions, IndexCheck::never);
    }
    return y;
}

Tensor random_flip(const Tensor& images, const RandomFlipOptions& options) {
    check_batch("random_flip", images);
    check_fraction("random_flip", "p", options.p);
    if (checked_axis("random_flip", options.axis, images.rank()) == 0) {
        throw ArgumentError("random_flip", "axis 0 is the batch, not an axis of an image");
    }
    const Tensor flips = one_each(RandomUse::flip, images, options.rng) < options.p;
    return where(along_axis(flips, 0, images), reverse(images, options.axis), images);
}

Tensor random_rotation(const Tensor& images, double limit, const RandomRotationOptions& options) {
    check_batch("random_rotation", images);
    check_spatial_rank("random_rotation", images.shape(), 2);
    check_not_negative("random_rotation", "the limit", limit);
    if (limit > 2 * std::numbers::pi) {
        throw ArgumentError("random_rotation",
                            text("the limit is in radians, and ", limit, " is more than a whole turn"));
    }
    const Tensor angles = (2 * one_each(RandomUse::rotation, images, options.rng) - 1) * limit;
    return in_name_of("random_rotation", [&] {
        return imrotate(images, images.dtype() == DType::float64 ? angles : f32(angles),
                        {options.method, options.padding_mode});
    });
}

std::pair<Tensor, Tensor> mixup(const Tensor& x, const Tensor& targets, const MixupOptions& options) {
    check_positive("mixup", "alpha", options.alpha);
    check_floating("mixup", x);
    if (!is_floating(targets.dtype())) {
        throw ArgumentError("mixup", text("targets of ", targets.dtype(),
                                          " cannot be blended. For classes, pass onehotbatch(labels, classes)."));
    }
    if (x.rank() == 0 || targets.rank() == 0 || x.shape()[0] != targets.shape()[0]) {
        throw ShapeError("mixup", text("expected as many observations as targets on axis 0, got shapes ", x.shape(),
                                       " and ", targets.shape()));
    }
    const Device device = common_device("mixup", x.device(), targets);
    const Tensor u = one_each(RandomUse::mixup, x, options.rng);
    const Tensor shares = symmetric_beta(options.alpha, u, one_each(RandomUse::mixup, x, options.rng));
    const Tensor partners = randperm(x.shape()[0], {.device = device, .rng = options.rng});
    const auto blended = [&](const Tensor& own) {
        const Tensor share = along_axis(cast(shares, own.dtype()), 0, own);
        return share * own + (1 - share) * gather(own, 0, along_axis(partners, 0, own), IndexCheck::never);
    };
    return {blended(x), blended(targets)};
}

}  // namespace fluxnn
