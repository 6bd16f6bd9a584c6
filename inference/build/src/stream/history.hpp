#pragma once

#include <cstring>

#include "engine.hpp"

namespace fluxnn::detail::stream {

/// The latest frames of a value, always contiguous in time, with room after them for those of a block.
///
/// A short history slides back after each block. A long one is a ring that is laid out twice, so that any stretch of it
/// is contiguous in one of the two, and a block costs the same however long it is.
class History {
public:
    /// `frame` is like the value, but has one frame on the time axis.
    History(const Tensor& frame, Index axis, Layout layout, Index kept, Index most_added)
        : layout_(layout),
          kept_(kept),
          ring_(kept > most_added ? kept + most_added : 0),
          length_(ring_ > 0 ? 2 * ring_ : kept + most_added),
          frame_bytes_(dense_strides(frame.shape(), layout)[axis] * static_cast<Index>(element_bytes(frame.dtype()))),
          rows_(static_cast<Index>(byte_count(frame)) / frame_bytes_),
          memory_((rows_ * length_ + ring_) * frame_bytes_),
          marked_frames_(ring_ > 0 ? 0 : rows_ * length_ * frame_bytes_) {}

    Layout layout() const { return layout_; }
    /// Of the time axis, in the tensor that a plan sees at `start()`.
    Index length() const { return length_; }
    std::byte* start() const { return memory_.data() + start_ * frame_bytes_; }

    /// Before the first block, which writes all the kept frames.
    void rewind() { start_ = 0; }

    /// After a block that added this many frames, or after the first with 0.
    void advance(Index added) {
        if (ring_ == 0) {
            copy_frames(0, added, added > 0 ? kept_ : 0);
            return;
        }
        const Index begin = added > 0 ? start_ + kept_ : 0;
        const Index end = start_ + kept_ + added;
        const Index middle = std::clamp(ring_, begin, end);
        copy_frames(begin + ring_, begin, middle - begin);
        copy_frames(middle - ring_, middle, end - middle);
        start_ += start_ + added < ring_ ? added : added - ring_;
    }

    /// Notes how things stand before a block. A ring has room for a whole block beside its kept frames.
    void mark() {
        marked_start_ = start_;
        copy_kept_frames(marked_frames_, memory_);
    }
    void return_to_mark() {
        start_ = marked_start_;
        copy_kept_frames(memory_, marked_frames_);
    }

private:
    void copy_kept_frames(const Memory& to, const Memory& from) const {
        for (Index row = 0; ring_ == 0 && row < rows_; ++row) {
            const Index first = row * length_ * frame_bytes_;
            std::memcpy(to.data() + first, from.data() + first, kept_ * frame_bytes_);
        }
    }

    void copy_frames(Index to, Index from, Index count) const {
        for (Index row = 0; count > 0 && row < rows_; ++row) {
            std::byte* first = memory_.data() + row * length_ * frame_bytes_;
            std::memmove(first + to * frame_bytes_, first + from * frame_bytes_, count * frame_bytes_);
        }
    }

    Layout layout_;
    Index kept_;
    Index ring_;  ///< its frames, or 0 if the history slides
    Index length_;
    Index frame_bytes_;
    Index rows_;
    Index start_ = 0;
    Index marked_start_ = 0;
    Memory memory_;
    Memory marked_frames_;
};

}  // namespace fluxnn::detail::stream
