// Random changes to a batch of images (N, C, H, W) or volumes, different for each image. They draw on the images'
// device and read no values, so a TrainStep's loss may call them. Unlike dropout, they act in any mode.
#pragma once

#include <fluxnn/random.hpp>
#include <fluxnn/resampling.hpp>

namespace fluxnn {

struct RandomCropOptions {
    Ints pad = 0;  ///< added first: one width, one for each spatial axis, or (before, after) for each
    PadMode pad_mode = PadMode::constant;
    Rng rng{};
};

/// Cuts a window from a random place in each image of (N, C, H, W). `size` is one length, or one for each spatial axis.
///
///     random_crop(images, 32, {.pad = 4})  // shifts a 32 x 32 image by up to 4 pixels each way
Tensor random_crop(const Tensor& images, const Ints& size, const RandomCropOptions& options = {});

struct RandomFlipOptions {
    std::int64_t axis = -1;  ///< the last axis swaps left and right
    double p = 0.5;
    Rng rng{};
};

/// Mirrors each image of a batch (N, C, H, W) with probability `p`.
Tensor random_flip(const Tensor& images, const RandomFlipOptions& options = {});

struct RandomRotationOptions {
    Interpolation method = Interpolation::linear;
    GridPadding padding_mode = GridPadding::zeros;
    Rng rng{};
};

/// Turns each image of (N, C, H, W) by an angle that is uniform between -limit and limit, in radians.
Tensor random_rotation(const Tensor& images, double limit, const RandomRotationOptions& options = {});

struct MixupOptions {
    double alpha = 1;  ///< the smaller, the nearer a blend stays to one of its two observations
    Rng rng{};
};

/// Blends each observation with a random one of its batch, and their targets alike, by a share that it draws from
/// Beta(alpha, alpha). Both tensors are floating, with the batch on axis 0.
///
///     const auto [blends, targets] = mixup(images, onehotbatch(labels, 10));
std::pair<Tensor, Tensor> mixup(const Tensor& x, const Tensor& targets, const MixupOptions& options = {});

}  // namespace fluxnn
