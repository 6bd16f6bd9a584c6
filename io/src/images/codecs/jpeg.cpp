#include <fluxnn/internal/on_exit.hpp>

#include <algorithm>
#include <array>
#include <cstdio>  // jpeglib.h needs it first

#include <jpeglib.h>

#include <jerror.h>

#include "images/codecs/codecs.hpp"

namespace fluxnn::detail {
namespace {

using namespace std::string_view_literals;

constexpr int exif_marker = JPEG_APP0 + 1;

[[noreturn]] void on_error(j_common_ptr state) {
    std::longjmp(*static_cast<std::jmp_buf*>(state->client_data), 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
}

/// Cameras write many harmless oddities. After these warnings, though, libjpeg would make up pixels.
void on_message(j_common_ptr state, int /*level*/) {
    if (const int code = state->err->msg_code;
        code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC || code == JWRN_HUFF_BAD_CODE) {
        on_error(state);
    }
}

/// Adobe's programs, and so all others, store each ink inverted.
void cmyk_to_rgb(Pixels<std::uint8_t>& pixels) {
    std::size_t kept = 0;
    for (std::size_t at = 0; at < pixels.samples.size(); at += 4) {
        const int not_black = pixels.samples[at + 3];
        for (std::size_t ink = 0; ink < 3; ++ink) {
            pixels.samples[kept++] = (pixels.samples[at + ink] * not_black + 127) / 255;
        }
    }
    pixels.samples.resize(kept);
    pixels.channels = 3;
}

/// Later segments continue the first.
std::string exif_of(const jpeg_decompress_struct& state) {
    constexpr std::string_view label = "Exif\0\0"sv;
    std::string tiff;
    for (jpeg_saved_marker_ptr marker = state.marker_list; marker != nullptr; marker = marker->next) {
        const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
        tiff += data.starts_with(label) ? data.substr(label.size()) : "";
    }
    return tiff;
}

/// libjpeg does not warn of a file that ends between two scans.
void check_scans_are_all_there(const Input& input, const jpeg_decompress_struct& state) {
    for (int channel = 0; channel < state.num_components; ++channel) {
        const auto lacks_bits = [](int missing) { return missing != 0; };
        if (state.comp_info[channel].quant_table == nullptr ||
            (state.coef_bits != nullptr && std::ranges::any_of(state.coef_bits[channel], lacks_bits))) {
            input.fail("it is cut off: its last scans are missing");
        }
    }
}

[[noreturn]] void report_error(const Input& input, jpeg_decompress_struct& state) {
    const int code = state.err->msg_code;
    if (code == JERR_OUT_OF_MEMORY) {
        throw std::bad_alloc();
    }
    std::array<char, JMSG_LENGTH_MAX> message{};
    state.err->format_message(reinterpret_cast<j_common_ptr>(&state), message.data());
    input.fail(code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ? "it is cut off: " : "cannot decode it: ",
               message.data());
}

}  // namespace

DecodedImage decode_jpeg(const Input& input, std::string_view bytes, bool wants_grey) {
    std::jmp_buf landing{};
    jpeg_error_mgr errors{};
    jpeg_decompress_struct state{};
    state.err = jpeg_std_error(&errors);
    state.client_data = &landing;
    errors.error_exit = on_error;
    errors.emit_message = on_message;
    const OnExit cleanup([&] { jpeg_destroy_decompress(&state); });
    const auto run = [&](const auto& calls) {
        if (!completes(landing, calls)) {
            report_error(input, state);
        }
    };

    run([&] {
        jpeg_create_decompress(&state);
        jpeg_mem_src(&state, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
        jpeg_save_markers(&state, exif_marker, 0xFFFF);
        jpeg_read_header(&state, TRUE);
    });
    check_pixels(input, state.image_width, state.image_height, 8 * 64);  // 1 bit for each block
    if (state.out_color_space == JCS_UNKNOWN) {
        input.fail("it has ", state.num_components, " channels, so it is neither grey, RGB nor CMYK");
    }
    if (wants_grey && state.jpeg_color_space == JCS_YCbCr) {
        state.out_color_space = JCS_GRAYSCALE;
    }
    const int orientation = exif_orientation(exif_of(state));

    run([&] { jpeg_start_decompress(&state); });
    check_scans_are_all_there(input, state);
    Pixels<std::uint8_t> pixels{static_cast<int>(state.output_height), static_cast<int>(state.output_width),
                                state.output_components};
    const std::size_t row_length = std::size_t{state.output_width} * pixels.channels;
    pixels.samples.resize(pixels.height * row_length);
    run([&] {
        while (state.output_scanline < state.output_height) {
            JSAMPROW row = &pixels.samples[state.output_scanline * row_length];
            jpeg_read_scanlines(&state, &row, 1);
        }
        jpeg_finish_decompress(&state);
    });
    if (state.out_color_space == JCS_CMYK) {
        cmyk_to_rgb(pixels);
    }
    return {std::move(pixels), orientation};
}

}  // namespace fluxnn::detail
