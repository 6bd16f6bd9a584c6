#pragma once

#include <fluxnn/fluxnn.hpp>

namespace denoising_unet {

using namespace fluxnn;

/// From noisy images (N, 1, H, W) to clean ones, where 4 divides H and W. Every kernel is even, and SamePad keeps the
/// sizes matched for the skip connections: a strided Conv gives n / 2 elements, and a strided ConvTranspose 2 n.
struct UNet {
    Conv stem = Conv({4, 4}, {1, 16}, relu, {.pad = SamePad()});
    Conv down1 = Conv({4, 4}, {16, 32}, relu, {.stride = 2, .pad = SamePad()});
    Conv down2 = Conv({4, 4}, {32, 32}, relu, {.stride = 2, .pad = SamePad()});
    ConvTranspose up2 = ConvTranspose({4, 4}, {32, 32}, relu, {.stride = 2, .pad = SamePad()});
    ConvTranspose up1 = ConvTranspose({2, 2}, {64, 16}, relu, {.stride = 2, .pad = SamePad()});
    // The stem's odd element of padding went after, so this one goes before, and the two half-pixel shifts cancel.
    Conv head = Conv({2, 2}, {32, 1}, {.pad = SamePad{.extra = Side::before}});

    Tensor operator()(const Tensor& x) const {
        const Tensor full = stem(x);
        const Tensor half = down1(full);
        const Tensor restored = up1(cat({up2(down2(half)), half}, 1));
        return head(cat({restored, full}, 1));
    }
    FLUXNN_LAYER(UNet, stem, down1, down2, up2, up1, head)
};

}  // namespace denoising_unet
