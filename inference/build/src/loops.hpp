// Loop rerolling: finds a loop over time in the ops that it left, and makes it one node.
//
//     y0 = f(x[0]); y1 = g(x[1], y0); y2 = g(x[2], y1); ...; cat(y0, y1, y2, ...)    becomes    loop(first: f, body: g)
#pragma once

#include <fluxnn/internal/graph.hpp>

#include <set>

namespace fluxnn::detail {

/// For each buffer of a graph on shapes, whether it depends on the inputs.
std::vector<bool> signals_in(const Graph& graph);

/// The counts of turns and of concatenated parts that all of these graphs have, and that so follow no length.
std::set<Index> fixed_loop_counts(std::span<const Graph> graphs);

/// Rolls up every loop that ends in a concatenation, unless its count of parts is one of the `fixed` ones.
void roll_up_loops(Graph& graph, const std::set<Index>& fixed);

}  // namespace fluxnn::detail
