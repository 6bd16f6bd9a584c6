// How time runs through a model. Two traces, for signals that differ by one block, show each value's time axis and
// rate.
//
// A stream computes a value's cells as soon as the signal so far decides them. Padding on the left puts a value ahead
// of the signal, and a window uses that lead up. One that needs more lead than there is reads the future.
#pragma once

#include "stream/trace.hpp"

namespace fluxnn::detail::stream {

/// Lengths are in the value's own cells, and are counted from `rate` cells for each block of the signal.
struct Timing {
    Index axis = -1;  ///< -1 for a constant that is the same for every signal
    Index outer = 1;  ///< how many whole sequences a reshape has put one after another on that axis
    Index rate = 0;
    Index extra = 0;     ///< the cells that it has for a whole signal
    Index lead = 0;      ///< the cells that a stream has computed
    Index sound = 0;     ///< the cells that do not depend on where the signal ends
    Index spoiler = -1;  ///< the ordinal of the op that first read past the end
};

/// What a step does along time.
struct Motion {
    enum class Kind : std::uint8_t {
        nothing,  ///< each time is on its own
        window,   ///< a convolution, a pool, a slice or a reshape takes `stride` cells for each of its own
        spread,   ///< a transposed convolution gives `stride` cells for each
        repeat,   ///< so does a gather, after `before` more copies of the first
        pad,      ///< constant cells come before or after
        running_sum,
        recurrence,
        loop,
    };

    Kind kind = Kind::nothing;
    Index lead = 0;  ///< that all its inputs are delayed to
    Index stride = 1;
    Index before = 0;  ///< cells added at the signal's start, or if negative, dropped
    Index kept = 0;    ///< cells of history
};

struct Timeline {
    Trace trace;                  ///< a constant that grows with the signal has one cell on that axis
    std::vector<Timing> timings;  ///< for each value
    std::vector<Motion> motions;  ///< for each step
    Index block;
    Index unit = 1;  ///< the shortest block that gives whole cells of every value

    /// How many cells of a value a block of this length adds. The first one also gives those of the lead.
    Index cells(ValueId value, Index length, bool is_first) const {
        return timings[value].rate * length / block + (is_first ? timings[value].lead : 0);
    }
};

/// Throws an ArgumentError that names the layer, unless the model is causal. `blocks` are the longest.
Timeline find_timeline(const Layer& model, const Tensors& blocks, const Ints& axes);

}  // namespace fluxnn::detail::stream
