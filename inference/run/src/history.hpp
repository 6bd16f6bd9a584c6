#pragma once

#include <fluxnn/internal/engine.hpp>

#include <cstring>

namespace fluxnn::detail {

/// The latest frames of a value, always contiguous in time, with room after them for those of a call.
///
/// A short history moves along its memory, and slides back when it nears the end. A long one is a ring that is laid out
/// twice, so that any stretch of it is contiguous in one of the two, and a block costs the same however long it is.
class History {
public:
    History(const HistoryShape& kept, Layout layout, Index most_added)
        : layout_(layout),
          kept_(kept.shape[kept.axis]),
          most_added_(most_added),
          frame_bytes_(dense_strides(kept.shape, layout)[kept.axis] * static_cast<Index>(element_bytes(kept.dtype))),
          rows_(element_count(kept.shape) * static_cast<Index>(element_bytes(kept.dtype)) / frame_bytes_ / kept_),
          ring_(kept_ > most_added && rows_ * kept_ * frame_bytes_ > longest_slide ? on_lines(kept_ + most_added) : 0),
          home_(on_lines(kept_) - kept_),
          length_(off_the_same_sets(ring_ > 0 ? 2 * ring_ : home_ + kept_ + most_added + std::max(kept_, most_added))),
          start_(home_),
          memory_((rows_ * length_ + (ring_ > 0 ? ring_ : length_ - kept_ - most_added)) * frame_bytes_),
          rest_(rows_ * kept_ * frame_bytes_) {}

    /// No history of this many frames, with those that a call adds, takes more times their size.
    static constexpr Index most_growth = 8;

    Layout layout() const { return layout_; }
    Index kept() const { return kept_; }
    /// Of the time axis, in the tensor that a plan sees at `start()`.
    Index length() const { return length_; }
    std::byte* start() const { return memory_.data() + start_ * frame_bytes_; }
    /// The kept frames of the rest state, dense in the layout.
    std::byte* rest() const { return rest_.data(); }

    /// Before a call. It also notes where that starts.
    void make_room() {
        if (ring_ == 0 && start_ + kept_ + most_added_ > length_) {
            copy_frames(home_, std::exchange(start_, home_), kept_);
        }
        marked_start_ = start_;
    }
    /// Forgets what the call has added.
    void take_back() { start_ = marked_start_; }

    /// After a block that added this many frames, or with 0 after one that wrote the kept frames.
    void advance(Index added) {
        if (ring_ > 0) {
            const Index begin = added > 0 ? start_ + kept_ : start_;
            const Index end = start_ + kept_ + added;
            const Index middle = std::clamp(ring_, begin, end);
            copy_frames(begin + ring_, begin, middle - begin);
            copy_frames(middle - ring_, middle, end - middle);
        }
        start_ += ring_ > 0 && start_ + added >= ring_ ? added - ring_ : added;
    }

    void keep_as_rest() const {
        for (Index row = 0; row < rows_; ++row) {
            std::memcpy(rest() + row * kept_ * frame_bytes_, start() + row * length_ * frame_bytes_,
                        kept_ * frame_bytes_);
        }
    }

    void return_to_rest() {
        start_ = home_;
        for (Index row = 0; row < rows_; ++row) {
            std::memcpy(start() + row * length_ * frame_bytes_, rest() + row * kept_ * frame_bytes_,
                        kept_ * frame_bytes_);
        }
        advance(0);
    }

private:
    static constexpr Index longest_slide = 16384;  ///< in bytes
    static constexpr Index cache_line = 64;

    /// Where a frame is one number, rows and the place that a block is written to start on cache lines.
    Index line_frames() const { return frame_bytes_ == 4 && rows_ <= 64 ? cache_line / frame_bytes_ : 1; }
    Index on_lines(Index frames) const { return round_up(frames, line_frames()); }
    Index off_the_same_sets(Index frames) const { return (on_lines(frames) / line_frames() | 1) * line_frames(); }

    void copy_frames(Index to, Index from, Index count) const {
        const Index bytes = count * frame_bytes_;
        std::byte* first = memory_.data();
        for (Index row = 0; count > 0 && row < rows_; ++row, first += length_ * frame_bytes_) {
            // The compiler makes the first a single move.
            bytes == 4 ? std::memmove(first + to * frame_bytes_, first + from * frame_bytes_, 4)
                       : std::memmove(first + to * frame_bytes_, first + from * frame_bytes_, bytes);
        }
    }

    Layout layout_;
    Index kept_;
    Index most_added_;
    Index frame_bytes_;
    Index rows_;
    Index ring_;  ///< its frames, or 0 if the history slides
    Index home_;  ///< where the kept frames start at first
    Index length_;
    Index start_;
    Index marked_start_ = 0;
    Memory memory_;
    Memory rest_;
};

}  // namespace fluxnn::detail
