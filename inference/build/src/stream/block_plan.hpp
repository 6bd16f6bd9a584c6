// The ops that take one block through a model.
#pragma once

#include "stream/history.hpp"
#include "stream/timeline.hpp"

namespace fluxnn::detail::stream {

/// A plan for blocks of one length. Its variables are the inputs, and then the histories.
struct BlockPlan {
    Index length;
    FrozenPlan plan;
    std::vector<Index> added;  ///< the frames that it adds to each history
};

/// The first block of a signal has a plan of its own, which pads, starts from the first states and fills the histories.
/// Planning that one makes the `histories`.
BlockPlan plan_block(const Timeline& timeline, Index length, bool is_first, Freezer& freezer,
                     std::vector<History>& histories);

}  // namespace fluxnn::detail::stream
