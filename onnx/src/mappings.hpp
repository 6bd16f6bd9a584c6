// How each traced op is written in ONNX operators.
#pragma once

#include <functional>

#include "graph.hpp"

namespace fluxnn::detail::onnx_export {

/// One op to write, and its inputs in the graph.
struct Op {
    const Instruction& input(std::size_t i) const { return program.instructions[self.step.inputs[i]]; }
    const OpArguments& arguments() const { return self.step.arguments; }
    Index integer(Index i) const { return arguments().integers[i]; }
    Integers integers() const { return {arguments().integers.begin(), arguments().integers.end()}; }
    Name number() const { return graph.scalar(arguments().number.value_or(0), self.step.dtype); }

    Graph& graph;
    const Program& program;
    const Instruction& self;
    std::vector<Name> in;
};

/// Adds the op's nodes to the graph, and returns its result.
using Mapping = std::function<Name(const Op&)>;
using Mappings = std::map<std::string, Mapping>;

Mappings arithmetic_mappings();
Mappings shape_mappings();
Mappings window_mappings();

/// Applies the fused activation that is the op's last integer.
Name activated(const Op& op, const Name& x);

}  // namespace fluxnn::detail::onnx_export
