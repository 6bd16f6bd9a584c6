#include <png.h>
#include <fluxnn/internal/on_exit.hpp>

#include <algorithm>
#include <array>
#include <cstdio>

#include "images/codecs/codecs.hpp"

namespace fluxnn::detail {
namespace {

using Message = std::array<char, 256>;

[[noreturn]] void on_error(png_structp png, png_const_charp cause) {
    auto& message = *static_cast<Message*>(png_get_error_ptr(png));
    std::snprintf(message.data(), message.size(), "%s", cause);
    png_longjmp(png, 1);
}

void on_warning(png_structp /*png*/, png_const_charp /*cause*/) {}

void take_bytes(png_structp png, png_bytep destination, std::size_t count) {
    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (count > rest.size()) {
        png_error(png, "the PNG data has no end");
    }
    std::copy_n(rest.begin(), count, destination);
    rest.remove_prefix(count);
}

void keep_bytes(png_structp png, png_bytep bytes, std::size_t count) {
    try {
        static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<const char*>(bytes), count);
        return;
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a jump must not leave a handler
    }
    png_error(png, "out of memory");
}

/// `png` may be null, if there was no memory for it.
png_infop create_info(png_structp png) {
    png_infop info = png_create_info_struct(png);
    if (info == nullptr) {
        throw std::bad_alloc();
    }
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // ours are checked instead
    return info;
}

}  // namespace

DecodedImage decode_png(const Input& input, std::string_view bytes) {
    Message message{};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &message, on_error, on_warning);
    png_infop info = nullptr;
    const OnExit cleanup([&] { png_destroy_read_struct(&png, &info, nullptr); });
    info = create_info(png);
    const auto run = [&](const auto& calls) {
        if (!completes(png_jmpbuf(png), calls)) {
            input.fail("it is cut off or damaged: ", message.data());
        }
    };

    run([&] {
        png_set_read_fn(png, &bytes, take_bytes);
        png_set_chunk_malloc_max(png, bytes.size());
        // Text and colour profiles are passed over, and only the chunks that make pixels need to be sound.
        png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
        png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, reinterpret_cast<png_const_bytep>("eXIf"), 1);
        png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_QUIET_USE);
        png_set_option(png, PNG_MAXIMUM_INFLATE_WINDOW, PNG_OPTION_ON);
#ifdef PNG_IGNORE_ADLER32
        // Some writers get it wrong, and the CRC-32 suffices.
        png_set_option(png, PNG_IGNORE_ADLER32, PNG_OPTION_ON);
#endif
        png_read_info(png, info);
    });
    const png_uint_32 height = png_get_image_height(png, info);
    const png_uint_32 width = png_get_image_width(png, info);
    check_pixels(input, width, height, 8 * Stream::best_deflate_ratio);

    int passes = 0;
    run([&] {
        png_set_expand(png);
        png_set_swap(png);
        passes = png_set_interlace_handling(png);
        png_read_update_info(png, info);
    });
    const auto read_pixels = [&]<class Sample>(Sample /*zero*/) {
        Pixels<Sample> pixels{static_cast<int>(height), static_cast<int>(width), png_get_channels(png, info)};
        const std::size_t row_length = png_get_rowbytes(png, info) / sizeof(Sample);
        pixels.samples.resize(height * row_length);
        run([&] {
            for (int pass = 0; pass < passes; ++pass) {
                for (std::size_t row = 0; row < height; ++row) {
                    png_read_row(png, reinterpret_cast<png_bytep>(&pixels.samples[row * row_length]), nullptr);
                }
            }
            png_read_end(png, info);
        });
        return DecodedImage{std::move(pixels)};
    };
    DecodedImage image =
        png_get_bit_depth(png, info) == 16 ? read_pixels(std::uint16_t{}) : read_pixels(std::uint8_t{});
    if (png_unknown_chunkp exif = nullptr; png_get_unknown_chunks(png, info, &exif) > 0) {
        image.orientation = exif_orientation({reinterpret_cast<const char*>(exif->data), exif->size});
    }
    return image;
}

std::string encode_png(std::string_view caller, const Pixels<std::uint8_t>& pixels) {
    static constexpr std::array colour_types{PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                             PNG_COLOR_TYPE_RGB_ALPHA};
    Message message{};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &message, on_error, on_warning);
    png_infop info = nullptr;
    const OnExit cleanup([&] { png_destroy_write_struct(&png, &info); });
    info = create_info(png);
    std::string bytes;
    const auto write = [&] {
        png_set_write_fn(png, &bytes, keep_bytes, [](png_structp /*png*/) {});
        png_set_IHDR(png, info, pixels.width, pixels.height, 8, colour_types[pixels.channels - 1], PNG_INTERLACE_NONE,
                     PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
        png_write_info(png, info);
        for (std::ptrdiff_t row = 0; row < pixels.height; ++row) {
            png_write_row(png, &pixels.samples[row * pixels.width * pixels.channels]);
        }
        png_write_end(png, nullptr);
    };
    // The size has been checked, so only memory can be lacking.
    if (!completes(png_jmpbuf(png), write)) {
        throw DeviceError(caller, message.data());
    }
    return bytes;
}

}  // namespace fluxnn::detail
