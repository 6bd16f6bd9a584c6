#include <zlib.h>

#include <memory>

#include "bytes/compressed.hpp"

namespace fluxnn::detail {

/// On `inflate`, because `gzread` can miss that a file ends before its checksum.
Stream inflated(const Input& input) {
    struct State : z_stream {
        ~State() { inflateEnd(this); }

        std::string piece;
        std::uint64_t offset = 0;  ///< of the next piece
        bool has_ended = false;
    };
    const auto state = std::make_shared<State>();
    if (constexpr int with_gzip_header = 16; inflateInit2(state.get(), MAX_WBITS + with_gzip_header) != Z_OK) {
        throw std::bad_alloc();
    }
    const auto read_some = [&input, state](void* destination, std::size_t count) {
        state->next_out = static_cast<Bytef*>(destination);
        state->avail_out = static_cast<uInt>(count);
        while (state->avail_out == count && !state->has_ended) {
            if (state->avail_in == 0) {
                state->piece = input.head(1 << 16, state->offset);
                state->offset += state->piece.size();
                state->next_in = reinterpret_cast<Bytef*>(state->piece.data());
                state->avail_in = static_cast<uInt>(state->piece.size());
            }
            switch (inflate(state.get(), Z_NO_FLUSH)) {
                case Z_OK: break;
                case Z_STREAM_END:
                    // Another member may follow, as after `cat a.gz b.gz`. Anything else is padding.
                    state->has_ended = input.head(2, state->offset - state->avail_in) != gzip_magic;
                    inflateReset(state.get());
                    break;
                case Z_MEM_ERROR: throw std::bad_alloc();
                case Z_BUF_ERROR: input.fail("it is cut off: its compressed data ends early");
                default: input.fail("its compressed data is damaged: ", state->msg != nullptr ? state->msg : "");
            }
        }
        return count - state->avail_out;
    };
    return {input, input.size(), true, read_some};
}

}  // namespace fluxnn::detail
