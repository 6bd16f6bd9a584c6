// How time runs through a model. The way in which each value's shape follows the signal's length shows its time axis
// and rate.
//
// A frame is all of a value's elements at one time. A stream computes a value's frames as soon as the signal so far
// decides them. Padding on the left puts a value ahead of the signal, and a window uses that lead up. One that needs
// more lead than there is reads the future. With look-ahead, its lead is negative: the value is late, and its first
// frames lie before its start. An op that pads puts its padding in their place, and in that of those past the end.
#pragma once

#include "stream/signal_graph.hpp"

namespace fluxnn::detail::stream {

/// Lengths are in the value's own frames, and are counted from `rate` frames for each block of the signal.
struct Timing {
    Index axis = -1;  ///< -1 for a constant that is the same for every signal
    Index outer = 1;  ///< how many whole sequences a reshape has put one after another on that axis
    Index rate = 0;
    Index extra = 0;             ///< the frames that it has for a whole signal
    Index lead = 0;              ///< the frames that a stream has computed
    Index valid = 0;             ///< the frames that do not depend on where the signal ends
    Index first_overreach = -1;  ///< the ordinal of the op that first read past the end
};

/// What a node does along time.
struct Motion {
    enum class Kind : std::uint8_t {
        nothing,     ///< each time is on its own
        window,      ///< a convolution, a pool, a slice or a reshape takes `stride` frames for each of its own
        transposed,  ///< a transposed convolution gives `stride` frames for each
        repeat,      ///< so does a gather, after `before` more copies of the first
        pad,         ///< constant frames come before or after
        running_sum,
        recurrence,
        loop,
    };

    Kind kind = Kind::nothing;
    Index lead = 0;  ///< that all its inputs are delayed to
    Index stride = 1;
    Index before = 0;                 ///< frames added at the signal's start, or if negative, dropped
    Index kept = 0;                   ///< frames of history, or if negative, frames of each block that it skips
    bool pads_the_end = false;        ///< frames past the input's end count as padding
    std::optional<Scalar> padding{};  ///< of a pad whose frames are all one number
};

struct Timeline {
    Graph graph;        ///< without the nodes that the signal does not reach
    Tensors constants;  ///< for each buffer that is one. If it grows with the signal, it has one frame on that axis
    std::vector<Timing> timings;  ///< for each buffer
    std::vector<Motion> motions;  ///< for each node
    Index block;
    Index unit = 1;  ///< the shortest block that gives whole frames of every value
    /// Short lengths at which the model runs other ops. Whether it still computes the same is for the caller to try.
    Integers doubtful_lengths{};

    bool is_constant(const Tensor& x) const { return !x.is_none() && !constants[buffer_of(x)].is_none(); }
    bool is_signal(const Tensor& x) const { return !x.is_none() && !is_constant(x); }
    Timing& timing(const Tensor& x) { return timings[buffer_of(x)]; }
    const Timing& timing(const Tensor& x) const { return timings[buffer_of(x)]; }

    /// How many frames of a value a block of this length adds. The first one also gives those of the lead.
    Index frames(const Tensor& x, Index length, bool is_first) const {
        return timing(x).rate * length / block + (is_first ? std::max<Index>(timing(x).lead, 0) : 0);
    }
    Index frames_per_unit(const Tensor& x) const { return frames(x, unit, false); }
};

/// Throws an ArgumentError that names the layer, unless the model can be streamed. `blocks` are the longest.
Timeline find_timeline(const Layer& model, const Tensors& blocks, const Ints& axes, bool looks_ahead);

}  // namespace fluxnn::detail::stream
