// Finds a loop over time in the ops that it left: one cell picked, a body, and at the end all results joined.
#pragma once

#include "stream/trace.hpp"

namespace fluxnn::detail::stream {

struct Loop {
    /// A step that reads one of the loop's own inputs picks the turn's cell from it.
    struct Body {
        std::vector<Step> steps;
        ValueId result;
    };

    /// The later body reads `state`, which is the first body's `first` at the start, and then its own `next`.
    struct Carried {
        ValueId state;
        ValueId first;
        ValueId next;
    };

    Body first;
    Body later;
    std::vector<Carried> carried;
    std::vector<Index> axes;  ///< along which each input is picked
};

/// Makes one step of each loop whose count of turns differs between two traces of a model.
void roll_up_loops(Trace& a, Trace& b);

/// Whether two loops do the same ops with the same constants.
bool do_the_same(const Trace& a, const Loop& first, const Trace& b, const Loop& second);

}  // namespace fluxnn::detail::stream
