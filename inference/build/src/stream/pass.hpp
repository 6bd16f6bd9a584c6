// The ops that take one block through a model.
#pragma once

#include "stream/history.hpp"
#include "stream/timeline.hpp"

namespace fluxnn::detail::stream {

/// A plan for blocks of one length. Its variables are the inputs, and then the histories.
struct Pass {
    Index length;
    FrozenPlan plan;
    std::vector<Index> added;  ///< the cells that it adds to each history
};

/// The first block of a signal has a pass of its own, which pads, starts from the first states and fills the histories.
/// Planning that one makes the `histories`.
Pass plan_pass(const Timeline& timeline, std::size_t inputs, Index length, bool is_first, Freezer& freezer,
               std::vector<History>& histories);

}  // namespace fluxnn::detail::stream
