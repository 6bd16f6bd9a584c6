// Where readers get their bytes and their text, and how they report a bad file.
#pragma once

#include <fluxnn/error.hpp>
#include <fluxnn/internal/os/files.hpp>
#include <fluxnn/internal/text.hpp>

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>

#ifndef __cpp_lib_to_chars
#include <fast_float/fast_float.h>
#endif

namespace fluxnn::detail {

/// A regular file or bytes in memory, read at any offset.
class Input {
public:
    explicit Input(const std::filesystem::path& path) : name_(os::name_of(path)), file_(path), size_(file_->size()) {}
    /// The bytes must outlive this object.
    explicit Input(std::span<const std::byte> bytes)
        : name_("the bytes in memory"), size_(bytes.size()), bytes_(bytes) {}

    const std::string& name() const { return name_; }
    std::uint64_t size() const { return size_; }
    /// These fail, before allocating, if the input ends first.
    void read(std::uint64_t offset, void* destination, std::size_t count) const;
    std::string read(std::uint64_t offset, std::uint64_t count) const;
    /// The first `count` bytes from `offset` on, or as many as there are.
    std::string head(std::uint64_t count, std::uint64_t offset = 0) const {
        return read(offset, std::min(count, size_ - offset));
    }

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

/// Part of an input, read from start to end, and perhaps inflated on the way.
class Stream {
public:
    /// Reads at most `count` bytes, which is from 1 to 2^30. Returns 0 only at the end.
    using ReadSome = std::function<std::size_t(void* destination, std::size_t count)>;

    /// No deflated data unpacks to more than this many times its size.
    static constexpr std::uint64_t best_deflate_ratio = 1032;

    /// The bytes from `offset` on, as they are stored.
    explicit Stream(const Input& input, std::uint64_t offset = 0);
    /// `length` is what the part takes in the input.
    Stream(const Input& input, std::uint64_t length, bool is_deflated, ReadSome read_some);

    /// Fails unless what is left could give `count` bytes. Call it before allocating them.
    void require(std::uint64_t count) const;
    void read(void* destination, std::size_t count);
    std::string read(std::size_t count);
    /// Fails if bytes are left over or a checksum is wrong.
    void finish();

    const Input& input;

private:
    std::uint64_t most_left_;
    bool is_deflated_;
    ReadSome read_some_;
};

/// What `reader` makes of a file.
template <class Reader>
auto read_file(const std::filesystem::path& path, const Reader& reader) {
    return allocating(os::name_of(path), [&] { return reader(Input(path)); });
}

bool is_utf8(std::string_view bytes);

/// The whole input as UTF-8 without a byte-order mark. `encoding` is a name that iconv knows. If it is empty, the input
/// is UTF-8 unless such a mark says otherwise.
std::string read_text(const Input& input, const std::string& encoding);

/// With ASCII letters in lower case, whatever the locale.
std::string lower_case(std::string_view words);

/// A file's own text for a message: in quotes, cut short, and with control characters escaped.
std::string quote(std::string_view words, std::size_t max_bytes = 80);

/// The unsigned number in at most 8 bytes.
std::uint64_t little_endian(std::string_view bytes);

/// Absent unless all of `digits` is one number that T holds.
template <class T>
std::optional<T> parse_number(std::string_view digits) {
    T value{};
    const char* end = digits.data() + digits.size();
    const auto outcome = [&] {
#ifndef __cpp_lib_to_chars
        if constexpr (std::is_floating_point_v<T>) {
            return fast_float::from_chars(digits.data(), end, value);
        } else
#endif
            return std::from_chars(digits.data(), digits.data() + digits.size(), value);
    }();
    return outcome.ec == std::errc() && outcome.ptr == end ? std::optional(value) : std::nullopt;
}

}  // namespace fluxnn::detail
