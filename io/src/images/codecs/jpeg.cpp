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

class JpegReader {
public:
    explicit JpegReader(const Input& input) : input_(input) {
        state_.err = jpeg_std_error(&errors_);
        state_.client_data = &landing_;
        errors_.error_exit = on_error;
        errors_.emit_message = on_message;
    }
    ~JpegReader() { jpeg_destroy_decompress(&state_); }
    JpegReader(const JpegReader&) = delete;
    JpegReader& operator=(const JpegReader&) = delete;

    DecodedImage decode(std::string_view bytes, bool wants_grey) {
        run([&] {
            jpeg_create_decompress(&state_);
            jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
            jpeg_save_markers(&state_, exif_marker, 0xFFFF);
            jpeg_read_header(&state_, TRUE);
        });
        check_pixels(input_, state_.image_width, state_.image_height, 8 * 64);  // 1 bit for each block
        if (state_.out_color_space == JCS_UNKNOWN) {
            input_.fail("it has ", state_.num_components, " channels, so it is neither grey, RGB nor CMYK");
        }
        if (wants_grey && state_.jpeg_color_space == JCS_YCbCr) {
            state_.out_color_space = JCS_GRAYSCALE;
        }
        const int orientation = exif_orientation(exif());
        return {read_pixels(), orientation};
    }

private:
    template <class Calls>
    void run(const Calls& calls) {
        if (completes(landing_, calls)) {
            return;
        }
        if (errors_.msg_code == JERR_OUT_OF_MEMORY) {
            throw std::bad_alloc();
        }
        std::array<char, JMSG_LENGTH_MAX> message{};
        errors_.format_message(reinterpret_cast<j_common_ptr>(&state_), message.data());
        const bool is_short = errors_.msg_code == JWRN_JPEG_EOF || errors_.msg_code == JWRN_HIT_MARKER;
        input_.fail(is_short ? "it is cut off: " : "cannot decode it: ", message.data());
    }

    /// Later segments continue the first.
    std::string exif() const {
        constexpr std::string_view label = "Exif\0\0"sv;
        std::string tiff;
        for (jpeg_saved_marker_ptr marker = state_.marker_list; marker != nullptr; marker = marker->next) {
            const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
            tiff += data.starts_with(label) ? data.substr(label.size()) : "";
        }
        return tiff;
    }

    /// libjpeg does not warn of a file that ends between two scans.
    void check_scans_are_all_there() const {
        for (int channel = 0; channel < state_.num_components; ++channel) {
            const auto lacks_bits = [](int missing) { return missing != 0; };
            if (state_.comp_info[channel].quant_table == nullptr ||
                (state_.coef_bits != nullptr && std::ranges::any_of(state_.coef_bits[channel], lacks_bits))) {
                input_.fail("it is cut off: its last scans are missing");
            }
        }
    }

    Pixels<std::uint8_t> read_pixels() {
        run([&] { jpeg_start_decompress(&state_); });
        check_scans_are_all_there();
        Pixels<std::uint8_t> pixels{static_cast<int>(state_.output_height), static_cast<int>(state_.output_width),
                                    state_.output_components};
        const std::size_t row_length = std::size_t{state_.output_width} * pixels.channels;
        pixels.samples.resize(pixels.height * row_length);
        run([&] {
            while (state_.output_scanline < state_.output_height) {
                JSAMPROW row = &pixels.samples[state_.output_scanline * row_length];
                jpeg_read_scanlines(&state_, &row, 1);
            }
            jpeg_finish_decompress(&state_);
        });
        if (state_.out_color_space == JCS_CMYK) {
            cmyk_to_rgb(pixels);
        }
        return pixels;
    }

    const Input& input_;
    std::jmp_buf landing_{};
    jpeg_error_mgr errors_{};
    jpeg_decompress_struct state_{};
};

}  // namespace

DecodedImage decode_jpeg(const Input& input, std::string_view bytes, bool wants_grey) {
    return JpegReader(input).decode(bytes, wants_grey);
}

}  // namespace fluxnn::detail
