// The ops that take one block through a model.
#pragma once

#include <fluxnn/internal/saved_model.hpp>

#include "stream/timeline.hpp"

namespace fluxnn::detail::stream {

/// The outputs' latencies and the warm-up. It has no histories yet.
StreamShape shape_of_stream(const Timeline& timeline);

/// One of the stream's graphs, for blocks of this length. It sets the `shape`'s histories, which all have in common.
Graph block_graph(const Timeline& timeline, StreamShape& shape, StreamShape::Graphs which, Index length);

}  // namespace fluxnn::detail::stream
