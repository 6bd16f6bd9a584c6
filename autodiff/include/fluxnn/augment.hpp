/// \file
/// Random changes to a batch of images (N, C, H, W) or volumes, different for each image. They draw on the images'
/// device and read no values, so a TrainStep's loss may call them. Unlike dropout, they act in any mode.
#pragma once

#include <fluxnn/random.hpp>
#include <fluxnn/resampling.hpp>

namespace fluxnn {

/// How `random_crop` pads the images before it cuts, and what it draws from.
struct RandomCropOptions {
    Ints pad = 0;  ///< added first: one width, one for each spatial axis, or (before, after) for each
    PadMode pad_mode = PadMode::constant;  ///< what fills the padding; zeros by default
    Rng rng{};                             ///< draws the places; the default generator, unless given
};

/// Cuts a window from a random place in each image of (N, C, H, W). `size` is one length, or one for each spatial axis.
///
///     random_crop(images, 32, {.pad = 4})  // shifts a 32 x 32 image by up to 4 pixels each way
Tensor random_crop(const Tensor& images, const Ints& size, const RandomCropOptions& options = {});

/// Which way and how often `random_flip` mirrors an image.
struct RandomFlipOptions {
    std::int64_t axis = -1;  ///< the one to reverse, but not 0. The last axis swaps left and right
    double p = 0.5;          ///< the probability that an image is mirrored
    Rng rng{};               ///< draws which images are; the default generator, unless given
};

/// Mirrors each image of a batch (N, C, H, W) with probability `p`.
Tensor random_flip(const Tensor& images, const RandomFlipOptions& options = {});

/// How `random_rotation` reads the turned images, and what it draws from.
struct RandomRotationOptions {
    Interpolation method = Interpolation::linear;   ///< how a point between pixels is read
    GridPadding padding_mode = GridPadding::zeros;  ///< what fills the corners that come from outside the image
    Rng rng{};                                      ///< draws the angles; the default generator, unless given
};

/// Turns each image of (N, C, H, W) by an angle that is uniform between -limit and limit, in radians.
Tensor random_rotation(const Tensor& images, double limit, const RandomRotationOptions& options = {});

/// How strongly `mixup` blends, and what it draws from.
struct MixupOptions {
    double alpha = 1;  ///< the smaller, the nearer a blend stays to one of its two observations
    Rng rng{};         ///< draws the partners and the shares; the default generator, unless given
};

/// Blends each observation with a random one of its batch, and their targets alike, by a share that it draws from
/// Beta(alpha, alpha). Both tensors are floating, with the batch on axis 0.
///
///     const auto [blends, targets] = mixup(images, onehotbatch(labels, 10));
std::pair<Tensor, Tensor> mixup(const Tensor& x, const Tensor& targets, const MixupOptions& options = {});

}  // namespace fluxnn
