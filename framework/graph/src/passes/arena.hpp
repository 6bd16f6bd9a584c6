// One block of memory for all of a plan's inner values, in which those that never live together share a place.
#pragma once

#include <fluxnn/internal/passes.hpp>

namespace fluxnn::detail {

struct ArenaLayout {
    Index bytes = 0;
    std::vector<Index> buffers;  ///< where each inner buffer starts, or -1 if no stage touches it
    std::vector<Index> scratch;  ///< where each stage's working memory starts
};

ArenaLayout lay_out(const Graph& graph, const std::vector<FusedOps>& stages, const std::vector<Index>& scratch_bytes);

}  // namespace fluxnn::detail
