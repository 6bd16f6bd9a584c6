// From a model's ops to the text of a saved graph, and the constants that this reads.
#pragma once

#include <fluxnn/internal/graph_text.hpp>

#include "saving/weight_folding.hpp"

namespace fluxnn::detail {

/// All that `work` computes, also from the model's own tensors, in ops that a file can hold. It returns the inputs,
/// which are only shapes, and the outputs.
Graph capture_for_saving(FunctionRef<std::pair<std::vector<Tensor>, std::vector<Tensor>>()> work);

/// Adds to one model the constants of all its graphs, each once.
class GraphSaver {
public:
    /// What the `surveyed` graphs all compute from constants does not depend on their lengths, and is computed here.
    GraphSaver(const char* caller, SavedModel& model, const std::vector<Graph>& surveyed);

    GraphText write(Graph graph);

private:
    LabelledGraph labelled(Graph graph, const std::vector<Known*>& given);
    void survey(const Graph& graph, const std::vector<Known*>& given);
    Graph simplify(Graph captured, const std::vector<Known*>& given);
    void simplify_bodies(Node& node, const LabelledGraph& outer);
    Tensor stored(LabelledGraph& own, const Tensor& x, Index weight_axis);

    const char* caller_;
    SavedModel& model_;
    ConstantPool pool_;
    std::map<std::pair<const Known*, Index>, std::size_t> places_;  ///< by value, and axis as a weight or -1
    std::unordered_map<std::uint64_t, std::size_t> place_of_tensor_;
    Index passing_bytes_ = 0;  ///< of the constants that only some lengths have
};

}  // namespace fluxnn::detail
