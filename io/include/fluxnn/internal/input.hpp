// Where readers get their bytes, and how they report a bad file.
#pragma once

#include <fluxnn/error.hpp>
#include <fluxnn/internal/os/files.hpp>
#include <fluxnn/internal/text.hpp>

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

namespace fluxnn::detail {

/// A regular file or bytes in memory, read at any offset.
class Input {
public:
    explicit Input(const std::filesystem::path& path) : name_(path.string()), file_(path), size_(file_->size()) {}
    /// The bytes must outlive this object.
    explicit Input(std::span<const std::byte> bytes)
        : name_("the bytes in memory"), size_(bytes.size()), bytes_(bytes) {}

    const std::string& name() const { return name_; }
    std::uint64_t size() const { return size_; }
    /// These fail, before allocating, if the input ends first.
    void read(std::uint64_t offset, void* destination, std::size_t count) const;
    std::string read(std::uint64_t offset, std::uint64_t count) const;
    /// The first `count` bytes, or as many as there are.
    std::string head(std::uint64_t count) const { return read(0, std::min(count, size_)); }
    /// For a library that reads by itself. The input must be a file.
    os::Descriptor duplicate() const { return file_->duplicate(); }

    template <class... Parts>
    [[noreturn]] void fail(const Parts&... cause) const {
        throw FileError(name_, text(cause...));
    }

private:
    void require(std::uint64_t offset, std::uint64_t count) const;

    std::string name_;
    std::optional<os::InputFile> file_;
    std::uint64_t size_;
    std::span<const std::byte> bytes_;
};

/// What `reader` makes of a file.
template <class Reader>
auto read_file(const std::filesystem::path& path, const Reader& reader) {
    return allocating(path.native(), [&] { return reader(Input(path)); });
}

/// A file's own text for a message: in quotes, cut short, and with control characters escaped.
std::string quote(std::string_view words, std::size_t max_bytes = 80);

/// The unsigned number in `count` bytes at `offset`, which the caller has checked are there.
std::uint64_t little_endian(std::string_view bytes, std::size_t offset, std::size_t count);
std::uint64_t big_endian(std::string_view bytes, std::size_t offset, std::size_t count);

/// Absent unless all of `digits` is one number that T holds.
template <class T>
std::optional<T> parse_number(std::string_view digits) {
    T value{};
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return error == std::errc() && end == digits.data() + digits.size() ? std::optional(value) : std::nullopt;
}

}  // namespace fluxnn::detail
