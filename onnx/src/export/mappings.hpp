// How each op is written in ONNX operators.
#pragma once

#include <fluxnn/internal/passes.hpp>

#include "writer.hpp"

namespace fluxnn::detail::onnx_export {

/// A node that is being written, with the names of its inputs in the file.
struct Site {
    Lengths shape_of(std::size_t input) const { return graph.dynamic.shape(node.inputs[input]); }
    DType dtype_of(std::size_t input) const { return node.inputs[input].dtype(); }
    /// The node's one number that may follow a length.
    Length length() const { return graph.dynamic.number(node); }
    Name number(Scalar value) const { return graph.scalar(value, dtype); }
    /// Of an earlier operand, which may be none.
    Name name_of(const Tensor& x) const { return x.is_none() ? Name() : names[buffer_of(x)]; }
    /// Gives one of the outputs its name, unless it is none.
    void define(const Tensor& y, const Name& name) const;

    Writer& graph;
    const Matcher& match;
    const Node& node;
    std::vector<Name>& names;  ///< by buffer
    DType dtype;               ///< these two are the result's
    Lengths shape;
    std::vector<Name> in;
};

/// Writes a graph's nodes, and returns its outputs. `names` has one for each buffer that is an input or a weight.
std::vector<Name> write_graph(Writer& writer, const Graph& graph, std::vector<Name> names);
bool needs_opset_18(const Graph& graph);

/// The node and those before it as a function that runtimes know, or nothing.
Name usual_form(const Site& at);

inline Integers listed(const Ints& values) { return {values.begin(), values.end()}; }

Name activated(const Site& at, bool relu, const Name& x);

// Each of these adds the op's nodes to the graph, and returns its result. An op that has none here is refused.

Name translate(const op::Copy& how, const Site& at);
Name translate(const op::Unary& how, const Site& at);
Name translate(const op::Binary& how, const Site& at);
Name translate(const op::Bitwise& how, const Site& at);
Name translate(const op::Compare& how, const Site& at);
Name translate(const op::Select& how, const Site& at);
Name translate(const op::Reduce& how, const Site& at);
Name translate(const op::Cumsum& how, const Site& at);
Name translate(const op::ArgExtreme& how, const Site& at);
Name translate(const op::Argsort& how, const Site& at);
Name translate(const op::Softmax& how, const Site& at);
Name translate(const op::Scatter& how, const Site& at);
Name translate(const op::Matmul& how, const Site& at);
Name translate(const op::Evaluate& how, const Site& at);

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
Name translate(const op::Loop& loop, const Site& at);

}  // namespace fluxnn::detail::onnx_export
