// Between pixels and the bytes of a file. Either codecs/ or no_codecs/ defines the last two functions.
#pragma once

#include <fluxnn/images.hpp>
#include <fluxnn/internal/input.hpp>

#include <variant>
#include <vector>

namespace fluxnn::detail {

/// Rows of interleaved samples: grey or RGB, and then any alpha.
template <class Sample>
struct Pixels {
    int height = 0;
    int width = 0;
    int channels = 0;
    std::vector<Sample> samples{};
};

struct DecodedImage {
    std::variant<Pixels<std::uint8_t>, Pixels<std::uint16_t>> pixels;
    int orientation = 1;  ///< EXIF's code, from 1 to 8
};

void check_image_options(std::string_view caller, const ImageOptions& options);

struct Png {
    int height;
    int width;
    int channels;
    std::string bytes;
};

/// The file that `write_png` writes.
Png png_of(std::string_view caller, const Tensor& image, const PngOptions& options);

/// The file's own channels, unless it stores the grey that is wanted.
DecodedImage decode_image(const Input& input, bool wants_grey);
std::string encode_png(std::string_view caller, const Pixels<std::uint8_t>& pixels);

}  // namespace fluxnn::detail
