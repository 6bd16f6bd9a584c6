#pragma once

#include <fluxnn/fluxnn.hpp>

namespace generate_clothes {

using namespace fluxnn;

inline constexpr int classes = 10;
inline constexpr int code_size = 16;
inline constexpr int kind_size = 32;

/// A variational autoencoder of images (N, 1, 28, 28). Both halves are told the class, so a code holds only the style.
struct Autoencoder {
    Embedding kind = Embedding({classes, kind_size});

    Conv down1 = Conv({4, 4}, {1, 16}, relu, {.stride = 2, .pad = 1});
    Conv down2 = Conv({4, 4}, {16, 32}, relu, {.stride = 2, .pad = 1});
    Dense features = Dense({32 * 7 * 7 + kind_size, 128}, relu);
    Dense posterior = Dense({128, 2 * code_size});

    Dense style = Dense({code_size + kind_size, 256}, relu);
    Dense sketch = Dense({256, 32 * 7 * 7}, relu);
    ConvTranspose up2 = ConvTranspose({4, 4}, {32, 16}, relu, {.stride = 2, .pad = 1});
    ConvTranspose up1 = ConvTranspose({4, 4}, {16, 1}, {.stride = 2, .pad = 1});

    /// The mean and the log variance of each image's code.
    std::pair<Tensor, Tensor> encode(const Tensor& images, const Tensor& labels) const {
        const Tensor seen = cat({flatten(down2(down1(images))), kind(labels)}, 1);
        const std::vector<Tensor> halves = chunk(posterior(features(seen)), 2, 1);
        return {halves[0], halves[1]};
    }

    /// The logit of each pixel.
    Tensor decode(const Tensor& codes, const Tensor& labels) const {
        const Tensor cells = sketch(style(cat({codes, kind(labels)}, 1)));
        return up1(up2(reshape(cells, {-1, 32, 7, 7})));
    }

    FLUXNN_LAYER(Autoencoder, kind, down1, down2, features, posterior, style, sketch, up2, up1)
};

/// The negative evidence lower bound: the cost of the pixels, and the divergence of the codes from a standard normal.
inline Tensor loss(const Autoencoder& model, const Tensor& images, const Tensor& labels) {
    const auto [centre, log_variance] = model.encode(images, labels);
    const Tensor logits = model.decode(centre + exp(log_variance / 2) * randn_like(centre), labels);
    const Tensor divergence = sum(square(centre) + exp(log_variance) - log_variance - 1, 1) / 2;
    return 28 * 28 * logitbinarycrossentropy(logits, images) + mean(divergence);
}

}  // namespace generate_clothes
