#pragma once

namespace fluxnn::detail {

/// While one lives, a Streamer is following a model on the calling thread, with a signal of a length that it chose.
class StreamTracing {
public:
    StreamTracing() { ++depth_; }
    ~StreamTracing() { --depth_; }
    StreamTracing(const StreamTracing&) = delete;
    StreamTracing& operator=(const StreamTracing&) = delete;

    static bool is_under_way() { return depth_ > 0; }

private:
    static inline thread_local int depth_ = 0;
};

}  // namespace fluxnn::detail
