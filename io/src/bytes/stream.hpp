#pragma once

#include <fluxnn/internal/input.hpp>

#include <memory>

namespace fluxnn::detail {

/// No deflated data unpacks to more than this many times its size.
inline constexpr std::uint64_t best_deflate_ratio = 1032;

/// Part of an input, read from start to end, and perhaps inflated on the way.
class Stream {
public:
    virtual ~Stream() = default;
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    const Input& input() const { return input_; }
    /// Fails unless what is left could give `count` bytes. Call it before allocating them.
    void require(std::uint64_t count) const;
    void read(void* destination, std::size_t count);
    std::string read(std::size_t count);
    /// Fails if bytes are left over or a checksum is wrong.
    void finish();

protected:
    /// `length` is what the part takes in the input.
    Stream(const Input& input, std::uint64_t length, bool is_deflated);

private:
    /// Reads at most `count` bytes, which is from 1 to 2^30. Returns 0 only at the end.
    virtual std::size_t read_some(void* destination, std::size_t count) = 0;

    const Input& input_;
    std::uint64_t most_left_;
    bool is_deflated_;
};

/// Bytes that are stored as they are.
class PlainStream : public Stream {
public:
    explicit PlainStream(const Input& input) : PlainStream(input, 0, input.size()) {}
    PlainStream(const Input& input, std::uint64_t begin, std::uint64_t end)
        : Stream(input, end - begin, false), next_(begin), end_(end) {}

private:
    std::size_t read_some(void* destination, std::size_t count) override;

    std::uint64_t next_;
    std::uint64_t end_;
};

/// A whole file, inflated if it is gzipped.
std::unique_ptr<Stream> open_plain_or_gzip(const Input& input);

}  // namespace fluxnn::detail
