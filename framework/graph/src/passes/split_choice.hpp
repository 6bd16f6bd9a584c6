// Which nodes of a graph are split among threads by samples, and when each runs.
#pragma once

#include "passes/division.hpp"

namespace fluxnn::detail {

struct SplitNode {
    Division division;
    /// Its divided axes are this many equal runs, of which each part takes a share. Nodes that share buffers agree.
    Index samples;
    bool adds_partials = false;  ///< it adds two partial sums, and gives another
};

struct SplitChoice {
    /// A node, or the combining of one of its partial results.
    struct Task {
        std::int32_t node;
        std::int32_t output = -1;
    };

    int parts;
    std::vector<std::optional<SplitNode>> nodes;
    /// The odd ones hold split nodes, and the even ones all else. No part touches what another writes in its region.
    std::vector<std::vector<Task>> regions;
};

/// Whether each part's share of `x` on this axis lies in the same share of its buffer, which the graph made.
bool is_aligned(const Graph& graph, const Tensor& x, Index axis);

/// Nothing if dividing each op is likely to be faster.
std::optional<SplitChoice> choose_split(const Graph& graph, bool forced);

}  // namespace fluxnn::detail
