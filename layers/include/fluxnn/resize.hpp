// Layers that change the spatial size of (N, C, spatial...), without parameters.
#pragma once

#include <fluxnn/pad.hpp>
#include <fluxnn/walk.hpp>

namespace fluxnn {

/// `pad` on the spatial axes only.
class Pad {
public:
    explicit Pad(const Ints& widths, PadOptions options = {});
    explicit Pad(std::initializer_list<Integer> widths) : Pad(Ints(widths)) {}

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    std::string geometry() const { return describe(); }
    FLUXNN_LAYER(Pad)

private:
    Ints widths_;
    PadOptions options_;
};

/// `linear` serves 1 to 3 axes; Flux's two names for it are here too.
enum class UpsampleMode : std::uint8_t { nearest, linear, bilinear = linear, trilinear = linear };

/// One factor, or one for each spatial axis.
struct Scales {
    Scales() = default;
    template <Number T>
    Scales(T factor) : factors{static_cast<double>(factor)} {}
    Scales(std::initializer_list<double> list) : factors(list) {}

    std::vector<double> factors;
};

/// Exactly one of `scale` and `size` is given.
struct UpsampleOptions {
    Scales scale{};  ///< n positions become floor(n * scale)
    Ints size{};
    bool align_corners = true;  ///< for `linear`. True is Flux's default, and false PyTorch's
};

/// Resamples the spatial axes. With `nearest`, output i of m copies position floor(i n / m).
class Upsample {
public:
    explicit Upsample(UpsampleOptions options) : Upsample(UpsampleMode::nearest, std::move(options)) {}
    Upsample(UpsampleMode mode, UpsampleOptions options);

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    std::string geometry() const { return describe(); }
    FLUXNN_LAYER(Upsample)

private:
    Ints output_lengths(const Shape& input) const;

    UpsampleMode mode_;
    UpsampleOptions options_;
};

/// Resamples the spatial axes of (N, C, spatial...), as an Upsample with the same arguments does.
///
///     upsample(x, UpsampleMode::nearest, {.scale = 2})
inline Tensor upsample(const Tensor& x, UpsampleMode mode, const UpsampleOptions& options) {
    return Upsample(mode, options)(x);
}

/// Moves channels into space: (N, C r², H, W) becomes (N, C, H r, W r), and likewise on 1 or 3 axes.
class PixelShuffle {
public:
    explicit PixelShuffle(Integer factor);

    Tensor operator()(const Tensor& x) const;
    std::string describe() const;
    FLUXNN_LAYER(PixelShuffle)

private:
    std::int64_t factor_;
};

}  // namespace fluxnn
