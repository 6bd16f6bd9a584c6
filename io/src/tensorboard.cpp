#include <fluxnn/internal/output.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/tensorboard.hpp>

#include <bit>
#include <chrono>
#include <cmath>
#include <mutex>

#include "images/codec.hpp"

namespace fluxnn {

using namespace detail;

namespace {

/// A protocol-buffer message, built field by field. The numbers come from TensorBoard's event.proto and summary.proto.
class Message {
public:
    Message& integer(int field, std::int64_t value) { return key(field, 0).varint(value); }
    Message& floating(int field, double value) {
        append_little_endian(key(field, 1).bytes, std::bit_cast<std::uint64_t>(value), 8);
        return *this;
    }
    Message& floating(int field, float value) {
        append_little_endian(key(field, 5).bytes, std::bit_cast<std::uint32_t>(value), 4);
        return *this;
    }
    Message& string(int field, std::string_view value) {
        key(field, 2).varint(value.size()).bytes += value;
        return *this;
    }
    Message& message(int field, const Message& value) { return string(field, value.bytes); }

    std::string bytes;

private:
    Message& key(int field, int wire_type) { return varint(field << 3 | wire_type); }
    Message& varint(std::uint64_t value) {
        for (; value >= 0x80; value >>= 7) {
            bytes += static_cast<char>(value | 0x80);
        }
        bytes += static_cast<char>(value);
        return *this;
    }
};

/// The bytes, followed by their masked CRC-32C.
std::string with_checksum(std::string bytes) {
    append_little_endian(bytes, std::rotr(crc32c(bytes), 15) + 0xA282EAD8, 4);
    return bytes;
}

double seconds_now() {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Message event_at(std::int64_t step) { return Message().floating(1, seconds_now()).integer(2, step); }

Message summary_event(std::string_view tag, Message value, std::int64_t step) {
    if (tag.empty() || !is_utf8(tag)) {
        throw ArgumentError("TensorBoardLogger", "a tag must be UTF-8 text, unlike " + quote(tag));
    }
    return event_at(step).message(5, Message().message(1, value.string(1, tag)));
}

}  // namespace

class TensorBoardLogger::EventFile {
public:
    explicit EventFile(const std::filesystem::path& path) : file_(path) {}

    void append(const Message& event) {
        std::string length;
        append_little_endian(length, event.bytes.size(), 8);
        const std::string record = with_checksum(length) + with_checksum(event.bytes);
        const std::lock_guard lock(mutex_);
        file_.append(record);
    }

private:
    os::LogFile file_;
    std::mutex mutex_;
};

TensorBoardLogger::TensorBoardLogger(const std::filesystem::path& folder, const TensorBoardOptions& options) {
    if (std::error_code error; !create_directories(folder, error) && error) {
        throw FileError(os::name_of(folder), "cannot make this folder: " + error.message());
    }
    // TensorBoard reads a folder's files in the order of their names.
    file_ = std::make_shared<EventFile>(
        folder / text("events.out.tfevents.", std::fixed, seconds_now(), '.', os::unique_suffix()));
    file_->append(event_at(0).string(3, "brain.Event:2"));
    constexpr int session_start = 1;
    if (options.purge_step) {
        // TensorBoard purges only from a folder's second start on, and earlier runs may have logged no first.
        const Message start = event_at(*options.purge_step).message(7, Message().integer(1, session_start));
        file_->append(start);
        file_->append(start);
    }
}

void TensorBoardLogger::scalar(std::string_view tag, double value, std::int64_t step) const {
    file_->append(summary_event(tag, Message().floating(2, static_cast<float>(value)), step));
}

void TensorBoardLogger::scalar(std::string_view tag, const Tensor& value, std::int64_t step) const {
    scalar(tag, value.item<double>(), step);
}

void TensorBoardLogger::image(std::string_view tag, const Tensor& image, std::int64_t step) const {
    check_readable("TensorBoardLogger::image", image);
    // A batch lies in a grid that is about square.
    const Index columns = image.rank() == 4 ? std::llround(std::ceil(std::sqrt(image.shape()[0]))) : 1;
    const Png png = png_of("TensorBoardLogger::image", image, {.columns = columns, .padding = 0});
    Message picture;
    picture.integer(1, png.height).integer(2, png.width).integer(3, png.channels).string(4, png.bytes);
    file_->append(summary_event(tag, Message().message(4, picture), step));
}

}  // namespace fluxnn
