// How each op is written in ONNX operators.
#pragma once

#include "graph.hpp"

namespace fluxnn::detail::onnx_export {

/// Where an op stands, and its inputs in the graph.
struct Site {
    const Instruction& input(std::size_t i) const { return program.instructions[self.step.inputs[i]]; }
    Name number(Scalar value) const { return graph.scalar(value, self.step.dtype); }

    Graph& graph;
    const Program& program;
    const Instruction& self;
    const std::vector<Name>& names;  ///< of the results of all earlier instructions
    std::vector<Name> in;
};

inline Integers listed(const Ints& values) { return {values.begin(), values.end()}; }

Name activated(const Site& at, bool relu, const Name& x);

/// For a convolution or a pool, only what its node would say, which leaves out the lengths. Any other op is unchanged.
Op without_window_lengths(Op op);

// Each of these adds the op's nodes to the graph, and returns its result. An op that has none here is refused.

Name translate(const op::Copy& how, const Site& at);
Name translate(const op::Unary& how, const Site& at);
Name translate(const op::Binary& how, const Site& at);
Name translate(const op::Compare& how, const Site& at);
Name translate(const op::Select& how, const Site& at);
Name translate(const op::Reduce& how, const Site& at);
Name translate(const op::Cumsum& how, const Site& at);
Name translate(const op::ArgExtreme& how, const Site& at);
Name translate(const op::Argsort& how, const Site& at);
Name translate(const op::Softmax& how, const Site& at);
Name translate(const op::Scatter& how, const Site& at);
Name translate(const op::Matmul& how, const Site& at);
Name translate(const op::BatchNorm& how, const Site& at);

Name translate(const op::Fill& how, const Site& at);
Name translate(const op::IndexMap& how, const Site& at);
Name translate(const op::Reshape& how, const Site& at);
Name translate(const op::Broadcast& how, const Site& at);
Name translate(const op::Permute& how, const Site& at);
Name translate(const op::Slice& how, const Site& at);
Name translate(const op::Reverse& how, const Site& at);
Name translate(const op::Concatenate& how, const Site& at);
Name translate(const op::PadConstant& how, const Site& at);
Name translate(const op::Gather& how, const Site& at);
Name translate(const op::ScatterAdd& how, const Site& at);

Name translate(const op::Convolve& how, const Site& at);
Name translate(const op::Pool& how, const Site& at);
Name translate(const op::Recur& how, const Site& at);

}  // namespace fluxnn::detail::onnx_export
