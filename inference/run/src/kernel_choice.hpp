// A saved graph names no kernel and no layout. This chooses them for this processor, as a plan is made.
#pragma once

#include <fluxnn/internal/saved_model.hpp>

namespace fluxnn::detail {

/// A `Substitute` for the nodes that read a weight or draw random numbers.
struct KernelChoice {
    std::optional<std::vector<Tensor>> operator()(const Node& node, std::vector<Tensor>& inputs);

    const SavedModel& model;
    Tensor generator{};                              ///< int64 (seed, draws before this run)
    bool planar = false;                             ///< the graph `suits_planes`, and its values lie so
    std::uint64_t draws = 0;                         ///< so far
    std::unordered_set<const Storage*> rectified{};  ///< the graph's values that cannot be negative

private:
    void note_sign(const Node& node);
    op::WeightUse use_of(const Weight& weight, bool of_bytes) const;
    Tensor product(const Node& node, const std::vector<Tensor>& inputs, const Weight& weight) const;
    Tensor convolution(const Node& node, const std::vector<Tensor>& inputs, const Weight& weight) const;
    Tensor rows(const Node& node, const Tensor& index, const Weight& weight) const;
};

/// Whether a stream's channels are so few, and its blocks so long, that vectors should run along time.
bool suits_planes(const Graph& graph);

}  // namespace fluxnn::detail
