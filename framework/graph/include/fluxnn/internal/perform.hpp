// Doing the nodes of a graph that was captured on shapes, on other tensors.
#pragma once

#include <fluxnn/internal/graph.hpp>

namespace fluxnn::detail {

/// Does an op on `device`, in the layouts that its kernels want. The results have the shapes and types of `like`.
std::vector<Tensor> perform(const char* name, const Op& op, std::vector<Tensor> inputs, const std::vector<Tensor>& like,
                            Device device = Device::cpu());

/// May do a node in its own way, at any depth of loops, and give its results. Otherwise it may change the inputs.
using Substitute = std::function<std::optional<std::vector<Tensor>>(const Node& node, std::vector<Tensor>& inputs)>;

/// Does all of a graph's nodes, and returns its outputs. Any input that the graph lacks is passed over.
std::vector<Tensor> perform(const Graph& graph, const std::vector<Tensor>& inputs, Device device,
                            const Substitute& substitute = {});

/// Does a loop turn by turn, and returns the last states and then the stacks.
std::vector<Tensor> unrolled(const op::Loop& loop, std::vector<Tensor> inputs, Device device,
                             const Substitute& substitute = {});

/// Whether `perform` does this loop turn by turn, and not as one node.
bool is_unrolled(const op::Loop& loop, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs);

/// Whether the graph or one of its loops has a random draw.
bool draws_numbers(const Graph& graph);

}  // namespace fluxnn::detail
