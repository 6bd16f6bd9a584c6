#include <zlib.h>

#include <algorithm>

#include "bytes/stream.hpp"

namespace fluxnn::detail {
namespace {

constexpr std::string_view gzip_magic = "\x1F\x8B";

/// On `inflate`, because `gzread` can miss that a file ends before its checksum.
class GzipStream : public Stream {
public:
    explicit GzipStream(const Input& input) : Stream(input, input.size(), true) {
        constexpr int with_gzip_header = 16;
        if (inflateInit2(&state_, MAX_WBITS + with_gzip_header) != Z_OK) {
            throw std::bad_alloc();
        }
    }
    ~GzipStream() override { inflateEnd(&state_); }
    GzipStream(const GzipStream&) = delete;
    GzipStream& operator=(const GzipStream&) = delete;

private:
    std::size_t read_some(void* destination, std::size_t count) override {
        state_.next_out = static_cast<Bytef*>(destination);
        state_.avail_out = static_cast<uInt>(count);
        while (state_.avail_out == count && !has_ended_) {
            if (state_.avail_in == 0) {
                piece_ = input().read(next_, std::min<std::uint64_t>(input().size() - next_, 1 << 16));
                next_ += piece_.size();
                state_.next_in = reinterpret_cast<Bytef*>(piece_.data());
                state_.avail_in = static_cast<uInt>(piece_.size());
            }
            switch (inflate(&state_, Z_NO_FLUSH)) {
                case Z_OK: break;
                case Z_STREAM_END: end_member(); break;
                case Z_MEM_ERROR: throw std::bad_alloc();
                case Z_BUF_ERROR: input().fail("it is cut off: its compressed data ends early");
                default: input().fail("its compressed data is damaged: ", state_.msg != nullptr ? state_.msg : "");
            }
        }
        return count - state_.avail_out;
    }

    /// Another member may follow, as after `cat a.gz b.gz`. Anything else is padding.
    void end_member() {
        const std::uint64_t end = next_ - state_.avail_in;
        has_ended_ = input().read(end, std::min<std::uint64_t>(input().size() - end, 2)) != gzip_magic;
        inflateReset(&state_);
    }

    z_stream state_{};
    std::string piece_;
    std::uint64_t next_ = 0;
    bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<Stream> open_plain_or_gzip(const Input& input) {
    if (input.head(2) == gzip_magic) {
        return std::make_unique<GzipStream>(input);
    }
    return std::make_unique<PlainStream>(input);
}

}  // namespace fluxnn::detail
