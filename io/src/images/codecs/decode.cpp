#include <libexif/exif-data.h>

#include <memory>

#include "images/codecs/codecs.hpp"

namespace fluxnn::detail {
namespace {

std::int64_t first_number(const ExifEntry& entry, ExifByteOrder order) {
    switch (entry.format) {
        case EXIF_FORMAT_BYTE:
        case EXIF_FORMAT_SBYTE: return entry.data[0];
        case EXIF_FORMAT_SHORT:
        case EXIF_FORMAT_SSHORT: return exif_get_short(entry.data, order);
        case EXIF_FORMAT_LONG:
        case EXIF_FORMAT_SLONG: return exif_get_long(entry.data, order);
        default: return 0;
    }
}

}  // namespace

void check_pixels(const Input& input, std::uint64_t width, std::uint64_t height, std::uint64_t most_per_byte) {
    constexpr std::uint64_t max_pixels = 1 << 27;
    if (width * height > max_pixels) {
        input.fail("it declares ", width, " x ", height, " pixels, but the limit is ", max_pixels, " in all");
    }
    if (width * height > most_per_byte * input.size()) {
        input.fail("it is cut off or damaged: it is too short for ", width, " x ", height, " pixels");
    }
}

DecodedImage decode_image(const Input& input, bool wants_grey) {
    if (input.size() > 1 << 30) {
        input.fail("it has ", input.size(), " bytes, but the limit for an image is 1 GiB");
    }
    const std::string start = input.head(12);
    if (start.starts_with("\x89PNG\r\n\x1A\n")) {
        return decode_png(input, input.read(0, input.size()));
    }
    if (start.starts_with("\xFF\xD8")) {
        return decode_jpeg(input, input.read(0, input.size()), wants_grey);
    }
    input.fail(start.empty() ? "it is empty" : "it is neither PNG nor JPEG: it starts with " + quote(start));
}

int exif_orientation(std::string_view tiff) {
    if (tiff.empty()) {
        return 1;
    }
    const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(exif_data_new(), exif_data_unref);
    if (!exif) {
        throw std::bad_alloc();
    }
    exif_data_unset_option(exif.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
    const std::string block = std::string("Exif\0\0", 6).append(tiff);
    exif_data_load_data(exif.get(), reinterpret_cast<const unsigned char*>(block.data()), block.size());
    // The next directory has the thumbnail's.
    const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry == nullptr || entry->data == nullptr) {
        return 1;
    }
    const std::int64_t code = first_number(*entry, exif_data_get_byte_order(exif.get()));
    return code >= 1 && code <= 8 ? static_cast<int>(code) : 1;
}

}  // namespace fluxnn::detail
