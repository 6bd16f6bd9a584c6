#include <cmath>
#include <fluxnn/internal/tensors.hpp>

#include "images/codec.hpp"

namespace fluxnn {

using namespace detail;

namespace {

constexpr Index max_samples = 1 << 28;
constexpr Index max_side = 1 << 20;

void check_arguments(std::string_view caller, const Tensor& image, const PngOptions& options) {
    const Shape& shape = image.shape();
    if (image.size() == 0) {
        throw ShapeError(caller, text("shape ", shape, " has no pixels"));
    }
    if (image.rank() < 2 || image.rank() > 4 || (image.rank() > 2 && shape[-3] > 4)) {
        const char* remedy = image.rank() == 4
                                 ? "N, H, W, C data use permutedims(x, {0, 3, 1, 2})."
                                 : "H, W, C data use permutedims(x, {2, 0, 1}). For N, H, W data use unsqueeze(x, 1).";
        throw ShapeError(caller, text("expected shape (H, W), or (C, H, W) or (N, C, H, W) with 1 to 4 channels, got ",
                                      shape, ". For ", remedy));
    }
    if (image.dtype() == DType::int64) {
        throw ArgumentError(caller, "expected floats in [0, 1], uint8 or bool, got int64. Convert it with cast<T>(x).");
    }
    if (options.columns < 1 || options.padding < 0 || options.padding > max_side) {
        throw ArgumentError(caller, text("expected at least 1 column and a padding from 0 to 2^20, got ",
                                         options.columns, " and ", options.padding));
    }
    if (std::clamp(options.pad_value, 0.0, 1.0) != options.pad_value) {
        throw ArgumentError(caller, text("pad_value must be between 0 and 1, got ", options.pad_value));
    }
}

std::uint8_t to_byte(float value) { return value > 0 ? std::lround(std::min(value, 255.0F)) : 0; }

/// An image that is no batch is a grid of one, without padding.
Pixels<std::uint8_t> to_pixels(std::string_view caller, const Tensor& image, const PngOptions& options) {
    Shape batch = image.shape();
    while (batch.size() < 4) {
        batch.insert(0, 1);
    }
    const Index columns = std::min(options.columns, batch[0]);
    const Index padding = image.rank() == 4 ? options.padding : 0;
    const auto side = [&](Index images, Index length) {
        return std::min(images, max_side + 1) * (std::min(length, max_side + 1) + padding) + padding;
    };
    const Index height = side(ceil_div(batch[0], columns), batch[2]);
    const Index width = side(columns, batch[3]);
    const Index channels = batch[1];
    if (std::max(height, width) > max_side || height * width * channels > max_samples) {
        throw ShapeError(caller, text("the picture of shape ", image.shape(),
                                      " is too large: the limits are 2^28 samples and 2^20 on a side"));
    }
    const std::vector<float> values = permuted_view(reshaped(image, batch), {0, 2, 3, 1}).to_vector<float>();
    Pixels<std::uint8_t> pixels{static_cast<int>(height), static_cast<int>(width), static_cast<int>(channels)};
    pixels.samples.assign(memory_size(height * width * channels), to_byte(static_cast<float>(options.pad_value * 255)));
    const float scale = image.dtype() == DType::uint8 ? 1 : 255;
    const Index run = batch[3] * channels;
    for (Index line = 0; line < batch[0] * batch[2]; ++line) {
        const Index n = line / batch[2];
        const Index y = side(n / columns, batch[2]) + line % batch[2];
        const Index x = side(n % columns, batch[3]);
        std::transform(values.begin() + line * run, values.begin() + (line + 1) * run,
                       pixels.samples.begin() + (y * width + x) * channels,
                       [scale](float value) { return to_byte(value * scale); });
    }
    return pixels;
}

void write_picture(const char* caller, const std::filesystem::path& path, const Tensor& x, const PngOptions& options) {
    os::OutputFile output(path);
    output.write(png_of(caller, x, options).bytes);
    output.commit();
}

}  // namespace

Png detail::png_of(std::string_view caller, const Tensor& image, const PngOptions& options) {
    check_arguments(caller, image, options);
    return allocating(caller, [&] {
        const Pixels<std::uint8_t> pixels = to_pixels(caller, image, options);
        return Png{pixels.height, pixels.width, pixels.channels, encode_png(caller, pixels)};
    });
}

void write_png(const std::filesystem::path& path, const Tensor& image) { write_picture("write_png", path, image, {}); }

void write_png_grid(const std::filesystem::path& path, const Tensor& images, const PngOptions& options) {
    write_picture("write_png_grid", path, images, options);
}

}  // namespace fluxnn
