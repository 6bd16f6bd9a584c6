// The plan that takes a block of one length through one of a stream's graphs.
#pragma once

#include "history.hpp"

namespace fluxnn::detail {

/// Its variables are the graph's inputs, with each history whole. Its results are the model's outputs.
FrozenPlan plan_block(const SavedModel& model, const Graph& graph, bool is_first, bool planar,
                      const std::vector<History>& histories, Freezer& freezer);

}  // namespace fluxnn::detail
