// What a graph from a file must pass before any kernel sees it. Each failure is a FileError.
#pragma once

#include <fluxnn/internal/saved_model.hpp>

namespace fluxnn::detail {

/// Holds the node's operands to what op_kinds.hpp says of its op. It gives a window its lengths, and adds the optional
/// operands that were left off.
void check_node(Node& node, const Graph& graph, const SavedModel& model);

/// Refuses a graph whose plan would take too long or too much memory to make.
void check_cost(const Graph& graph, const SavedModel& model);

}  // namespace fluxnn::detail
