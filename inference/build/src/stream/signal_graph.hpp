// A model's graph for a signal of any length.
#pragma once

#include <fluxnn/internal/dynamic_graph.hpp>
#include <fluxnn/layer.hpp>

#include <set>

namespace fluxnn::detail::stream {

/// Why the op with this ordinal cannot be streamed.
struct Refusal {
    Index ordinal;
    std::string reason;
};

/// Captures a model on shapes, at any length of its inputs' time axes.
class SignalCapture {
public:
    SignalCapture(const Layer& model, Tensors blocks, const Ints& axes)
        : model_(model), blocks_(std::move(blocks)), axes_(axes) {}

    /// Finds out, from two lengths, which loops do not run over time. From now on those are unrolled, and the others
    /// rolled.
    void find_fixed_loops(Index length, Index longer);
    /// A `refusal` is thrown as an ArgumentError from inside its op, so that the layers around it add their names.
    Graph at(Index length, const std::optional<Refusal>& refusal = {}) const;

private:
    Graph as_written(Index length, const std::optional<Refusal>& refusal = {}) const;

    Layer model_;
    Tensors blocks_;
    Ints axes_;
    std::set<Index> fixed_counts_;
};

/// The values, on the CPU, of some of a graph's tensors that do not depend on its inputs.
Tensors constant_values(Graph graph, const Tensors& wanted);

}  // namespace fluxnn::detail::stream
