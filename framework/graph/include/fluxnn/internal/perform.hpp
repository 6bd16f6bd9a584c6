// Doing the nodes of a graph that was captured on shapes, on other tensors.
#pragma once

#include <fluxnn/internal/graph.hpp>

namespace fluxnn::detail {

/// Does an op on `device`, in the layouts that its kernels want. The results have the shapes and types of `like`.
std::vector<Tensor> perform(const char* name, const Op& op, std::vector<Tensor> inputs, const std::vector<Tensor>& like,
                            Device device = Device::cpu());

/// Does all of a graph's nodes, and returns its outputs. Any input that the graph lacks is passed over.
std::vector<Tensor> perform(const Graph& graph, const std::vector<Tensor>& inputs, Device device);

/// Does a loop turn by turn, and returns the last states and then the stacks.
std::vector<Tensor> unrolled(const op::Loop& loop, std::vector<Tensor> inputs, Device device);

}  // namespace fluxnn::detail
