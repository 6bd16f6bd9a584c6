// Layers that change the spatial size of (N, C, spatial...), without parameters.
#pragma once

#include <fluxnn/pad.hpp>
#include <fluxnn/walk.hpp>

namespace fluxnn {

/// Pads or crops the spatial axes of (N, C, spatial...), as `pad` would.
///
/// ```cpp
/// const Pad layer({1, 1, 2, 2}, {.mode = PadMode::reflect});
/// const Tensor y = layer(randn({2, 3, 8, 8}));  // {2, 3, 10, 12}
/// ```
class Pad {
public:
    /// Takes one width, one (before, after) for all spatial axes, or such a pair for each. A negative width crops.
    explicit Pad(const Ints& widths, PadOptions options = {});
    /// Makes a layer that pads with zeros by the braced widths, as in `Pad({top, bottom, left, right})`.
    explicit Pad(std::initializer_list<Integer> widths) : Pad(Ints(widths)) {}

    /// Pads the 1 to 3 spatial axes of (N, C, spatial...). Another rank is a `ShapeError`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    /// The widths and options, as text that a checkpoint stores and that loading compares.
    std::string geometry() const { return describe(); }
    FLUXNN_LAYER(Pad)

private:
    Ints widths_;
    PadOptions options_;
};

/// How Upsample and `upsample` work out the values at new positions.
enum class UpsampleMode : std::uint8_t {
    nearest,             ///< output i of m copies position floor(i n / m)
    linear,              ///< interpolates linearly along each of 1 to 3 spatial axes
    bilinear = linear,   ///< Flux's name for `linear` on two axes
    trilinear = linear,  ///< Flux's name for `linear` on three axes
};

/// The `scale` of an Upsample: one factor, or one for each spatial axis.
struct Scales {
    /// No factors, which leaves the output's lengths to `size`.
    Scales() = default;
    /// One factor for every spatial axis.
    template <Number T>
    Scales(T factor) : factors{static_cast<double>(factor)} {}
    /// A factor for each spatial axis, in the order (D, H, W).
    Scales(std::initializer_list<double> list) : factors(list) {}

    std::vector<double> factors;  ///< the factors as given: none, one, or one for each spatial axis
};

/// The options of Upsample and `upsample`. Exactly one of `scale` and `size` is given.
struct UpsampleOptions {
    Scales scale{};  ///< one factor, or one for each spatial axis: n positions become floor(n * scale)
    Ints size{};     ///< the output's spatial lengths: one number, or one for each axis
    /// Whether `linear` puts the first and last outputs on the first and last inputs. True is Flux's default, and false
    /// PyTorch's.
    bool align_corners = true;
};

/// Resamples the spatial axes of (N, C, spatial...). With `nearest`, output i of m copies position floor(i n / m).
///
/// ```cpp
/// const Upsample layer(UpsampleMode::linear, {.scale = 2});
/// const Tensor y = layer(randn({2, 3, 8, 8}));  // {2, 3, 16, 16}
/// ```
class Upsample {
public:
    /// Makes a layer of mode `nearest`. Anything but exactly one of `scale` and `size` is an `ArgumentError`.
    explicit Upsample(UpsampleOptions options) : Upsample(UpsampleMode::nearest, std::move(options)) {}
    /// Makes a layer of the given mode. Anything but exactly one of `scale` and `size` is an `ArgumentError`.
    Upsample(UpsampleMode mode, UpsampleOptions options);

    /// Resamples the 1 to 3 spatial axes of (N, C, spatial...). For `linear`, `x` must be floating.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    /// The mode and options, as text that a checkpoint stores and that loading compares.
    std::string geometry() const { return describe(); }
    FLUXNN_LAYER(Upsample)

private:
    Ints output_lengths(const Shape& input) const;

    UpsampleMode mode_;
    UpsampleOptions options_;
};

/// Resamples the spatial axes of (N, C, spatial...), as an Upsample with the same arguments does.
///
/// ```cpp
/// const Tensor y = upsample(randn({2, 3, 8, 8}), UpsampleMode::nearest, {.scale = 2});  // {2, 3, 16, 16}
/// ```
inline Tensor upsample(const Tensor& x, UpsampleMode mode, const UpsampleOptions& options) {
    return Upsample(mode, options)(x);
}

/// Moves channels into space: (N, C r², H, W) becomes (N, C, H r, W r), and likewise on 1 or 3 axes.
///
/// ```cpp
/// const PixelShuffle layer(2);
/// const Tensor y = layer(randn({2, 12, 8, 8}));  // {2, 3, 16, 16}
/// ```
class PixelShuffle {
public:
    /// Makes a layer that lengthens each spatial axis by `factor`, which is at least 1.
    explicit PixelShuffle(Integer factor);

    /// Maps (N, C r^d, spatial...) on d spatial axes to C channels, with each of those axes r times as long. Channels
    /// that r^d does not divide are a `ShapeError`.
    Tensor operator()(const Tensor& x) const;
    /// The constructor call that the layer prints as.
    std::string describe() const;
    FLUXNN_LAYER(PixelShuffle)

private:
    std::int64_t factor_;
};

}  // namespace fluxnn
