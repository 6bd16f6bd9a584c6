// ResNet-18 (He et al., 2015). The fields have torchvision's and timm's names, so their weights load as they are.
#pragma once

#include <fluxnn/fluxnn.hpp>

namespace resnet {

using namespace fluxnn;

struct Block {
    Block(int in, int out, int stride)
        : conv1({3, 3}, {in, out}, {.stride = stride, .pad = 1, .bias = false}),
          bn1(out, relu),
          conv2({3, 3}, {out, out}, {.pad = 1, .bias = false}),
          bn2(out) {
        if (stride != 1 || in != out) {
            downsample = Chain{Conv({1, 1}, {in, out}, {.stride = stride, .bias = false}), BatchNorm(out)};
        }
    }

    Tensor operator()(const Tensor& x) const { return relu(bn2(conv2(bn1(conv1(x)))) + downsample(x)); }
    FLUXNN_LAYER(Block, conv1, bn1, conv2, bn2, downsample)

    Conv conv1;
    BatchNorm bn1;
    Conv conv2;
    BatchNorm bn2;
    Chain downsample;  // an empty Chain is the identity
};

/// From normalised images (N, 3, H, W) to logits (N, classes). All but the last layer give 512 features.
inline Chain resnet18(std::int64_t classes = 1000) {
    const auto stage = [](int in, int out, int stride) { return Chain{Block(in, out, stride), Block(out, out, 1)}; };
    return Chain{
        named("conv1", Conv({7, 7}, {3, 64}, {.stride = 2, .pad = 3, .bias = false})),
        named("bn1", BatchNorm(64, relu)),
        named("maxpool", MaxPool({3, 3}, {.stride = 2, .pad = 1})),
        named("layer1", stage(64, 64, 1)),
        named("layer2", stage(64, 128, 2)),
        named("layer3", stage(128, 256, 2)),
        named("layer4", stage(256, 512, 2)),
        named("pool", GlobalMeanPool()),
        named("flatten", flatten),
        named("fc", Dense({512, classes})),
    };
}

/// Takes images in [0, 1] to the scale that ImageNet models are trained on.
inline Tensor normalised(const Tensor& images) {
    const auto per_channel = [&](std::initializer_list<Scalar> values) {
        return to(tensor({3, 1, 1}, values), images.device());
    };
    return (images - per_channel({0.485, 0.456, 0.406})) / per_channel({0.229, 0.224, 0.225});
}

}  // namespace resnet
