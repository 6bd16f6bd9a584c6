// One image file as a tensor: channels, orientation, scaling and cropping.
#include <cmath>
#include <fluxnn/images.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <limits>
#include <numeric>

#include "images/codec.hpp"

namespace fluxnn {

using namespace detail;

namespace {

template <class Sample>
Pixels<Sample> with_channels(Pixels<Sample> pixels, int channels) {
    if (channels == 0 || channels == pixels.channels) {
        return pixels;
    }
    Pixels<Sample> result{pixels.height, pixels.width, channels};
    result.samples.resize(pixels.samples.size() / pixels.channels * channels);
    const bool is_grey = pixels.channels < 3;
    const Sample* from = pixels.samples.data();
    for (auto to = result.samples.begin(); to != result.samples.end(); to += channels, from += pixels.channels) {
        if (is_grey) {
            std::fill_n(to, channels, from[0]);
        } else if (channels < 3) {
            to[0] = (77 * from[0] + 150 * from[1] + 29 * from[2]) >> 8;  // the luma of BT.601
        } else {
            std::copy_n(from, 3, to);
        }
        if (channels % 2 == 0) {
            to[channels - 1] =
                pixels.channels % 2 == 0 ? from[pixels.channels - 1] : std::numeric_limits<Sample>::max();
        }
    }
    return result;
}

/// One axis of the upright image, as a walk through the decoded samples.
struct Axis {
    Index length;
    Index step;
    Index start = 0;

    Axis reversed() const { return {length, -step, (length - 1) * step}; }
};

/// The vertical and the horizontal axis.
template <class Sample>
std::pair<Axis, Axis> upright_axes(const Pixels<Sample>& pixels, int orientation) {
    const Axis down{pixels.height, Index{pixels.width} * pixels.channels};
    const Axis across{pixels.width, pixels.channels};
    switch (orientation) {
        case 2: return {down, across.reversed()};
        case 3: return {down.reversed(), across.reversed()};
        case 4: return {down.reversed(), across};
        case 5: return {across, down};
        case 6: return {across, down.reversed()};
        case 7: return {across.reversed(), down.reversed()};
        case 8: return {across.reversed(), down};
        default: return {down, across};
    }
}

/// The weighted run of input pixels that makes one output pixel.
struct Taps {
    Index first;
    std::vector<float> weights;
};

/// Linear interpolation of the middle `count * scale` pixels. When shrinking, the triangle widens so that fine patterns
/// average out, as in Pillow.
std::vector<Taps> taps_for(Index length, Index count, double scale) {
    const double radius = std::max(scale, 1.0);
    std::vector<Taps> result;
    for (Index i = 0; i < count; ++i) {
        const double centre = (static_cast<double>(length - 1) + static_cast<double>(2 * i + 1 - count) * scale) / 2;
        Taps taps{std::max<Index>(0, std::llround(std::floor(centre - radius)) + 1), {}};
        for (Index pixel = taps.first; pixel < length && static_cast<double>(pixel) < centre + radius; ++pixel) {
            taps.weights.push_back(static_cast<float>(1 - std::abs(static_cast<double>(pixel) - centre) / radius));
        }
        const float total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0F);
        for (float& weight : taps.weights) {
            weight /= total;
        }
        result.push_back(std::move(taps));
    }
    return result;
}

/// On the scale of 16-bit samples.
template <class T>
float weighted_sum(const Taps& taps, const T* line, Index step) {
    constexpr int widening = sizeof(T) == 1 ? 257 : 1;
    float sum = 0;
    for (Index i = 0; i < std::ssize(taps.weights); ++i) {
        sum += taps.weights[i] * static_cast<float>(line[(taps.first + i) * step] * widening);
    }
    return sum;
}

template <class Sample>
Tensor to_tensor(const Pixels<Sample>& pixels, int orientation, const ImageOptions& options) {
    const auto [down, across] = upright_axes(pixels, orientation);
    const Index height = options.size.empty() ? down.length : options.size[0];
    const Index width = options.size.empty() ? across.length : options.size[-1];
    double row_scale = static_cast<double>(down.length) / static_cast<double>(height);
    double column_scale = static_cast<double>(across.length) / static_cast<double>(width);
    if (!options.stretch) {
        row_scale = column_scale = std::min(row_scale, column_scale);
    }
    const std::vector<Taps> rows = taps_for(down.length, height, row_scale);
    const std::vector<Taps> columns = taps_for(across.length, width, column_scale);

    Tensor result = empty({pixels.channels, height, width}, DType::float32, Device::cpu());
    auto* next = elements<float>(result);
    std::vector<float> line(across.length);
    for (Index channel = 0; channel < pixels.channels; ++channel) {
        const Sample* corner = pixels.samples.data() + down.start + across.start + channel;
        for (const Taps& row : rows) {
            for (Index x = 0; x < across.length; ++x) {
                line[x] = weighted_sum(row, corner + x * across.step, down.step);
            }
            for (const Taps& column : columns) {
                *next++ = std::min(weighted_sum(column, line.data(), 1) / 65535, 1.0F);
            }
        }
    }
    return result;
}

}  // namespace

void detail::check_image_options(std::string_view caller, const ImageOptions& options) {
    constexpr Index max_side = 1 << 14;
    if (options.channels < 0 || options.channels > 4) {
        throw ArgumentError(caller, text("expected 0 to 4 channels, got ", options.channels));
    }
    if (options.size.size() > 2 ||
        std::ranges::any_of(options.size, [](Index side) { return side < 1 || side > max_side; })) {
        throw ArgumentError(
            caller, text("expected a size of (height, width), each from 1 to ", max_side, ", got ", options.size));
    }
}

Tensor read_image(const std::filesystem::path& path, const ImageOptions& options) {
    check_image_options("read_image", options);
    return read_file(path, [&](const Input& input) {
        DecodedImage image = decode_image(input, options.channels == 1 || options.channels == 2);
        const auto convert = [&](auto& pixels) {
            return to_tensor(with_channels(std::move(pixels), options.channels), image.orientation, options);
        };
        return std::visit(convert, image.pixels);
    });
}

}  // namespace fluxnn
