#include <fluxnn/internal/input.hpp>

#include <algorithm>

namespace fluxnn::detail {

void Input::require(std::uint64_t offset, std::uint64_t count) const {
    if (offset > size_ || count > size_ - offset) {
        fail("it is cut off or damaged: ", count, " bytes are needed at offset ", offset, ", but its size is ", size_);
    }
}

void Input::read(std::uint64_t offset, void* destination, std::size_t count) const {
    require(offset, count);
    if (file_) {
        file_->read(offset, destination, count);
    } else {
        std::ranges::copy(bytes_.subspan(offset, count), static_cast<std::byte*>(destination));
    }
}

std::string Input::read(std::uint64_t offset, std::uint64_t count) const {
    require(offset, count);
    std::string bytes(memory_size(static_cast<std::int64_t>(count)), '\0');
    read(offset, bytes.data(), bytes.size());
    return bytes;
}

Stream::Stream(const Input& input, std::uint64_t offset)
    : Stream(input, input.size() - offset, false, [&input, offset](void* destination, std::size_t count) mutable {
          count = std::min<std::uint64_t>(count, input.size() - offset);
          input.read(offset, destination, count);
          offset += count;
          return count;
      }) {}

Stream::Stream(const Input& input, std::uint64_t length, bool is_deflated, ReadSome read_some)
    : input(input),
      most_left_(is_deflated ? length * best_deflate_ratio : length),
      is_deflated_(is_deflated),
      read_some_(std::move(read_some)) {}

void Stream::require(std::uint64_t count) const {
    if (count <= most_left_) {
        return;
    }
    if (is_deflated_) {
        input.fail("it is cut off or damaged: it is too short to unpack to the ", count, " bytes that it declares");
    }
    input.fail("it is cut off or damaged: ", count, " more bytes are needed, but ", most_left_, " are left");
}

void Stream::read(void* destination, std::size_t count) {
    require(count);
    for (std::size_t done = 0; done < count;) {
        const std::size_t got =
            read_some_(static_cast<std::byte*>(destination) + done, std::min<std::size_t>(count - done, 1 << 30));
        if (got == 0) {
            input.fail("it is cut off: it unpacks to fewer bytes than its header declares");
        }
        done += got;
    }
    most_left_ -= count;
}

std::string Stream::read(std::size_t count) {
    require(count);
    std::string bytes(count, '\0');
    read(bytes.data(), count);
    return bytes;
}

void Stream::finish() {
    if (std::byte extra{}; read_some_(&extra, 1) > 0) {
        input.fail("it holds more data than its header declares");
    }
}

std::uint64_t little_endian(std::string_view bytes) {
    std::uint64_t value = 0;
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
}

}  // namespace fluxnn::detail
