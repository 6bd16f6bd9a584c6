// An ONNX graph under construction, in plain structs.
#pragma once

#include <map>
#include <set>
#include <variant>

#include "program.hpp"

namespace fluxnn::detail::onnx_export {

/// A value of the graph. An empty one leaves out an optional input.
using Name = std::string;
using Integers = std::vector<Index>;

struct Attribute {
    std::string name;
    std::variant<Index, Integers, DType, std::string> value;
};

struct Node {
    std::string type;
    std::vector<Name> inputs;
    std::vector<Name> outputs;
    std::vector<Attribute> attributes{};
};

/// An input or output of the graph.
struct Port {
    Name name;
    DType dtype;
    Lengths shape;
};

class Graph {
public:
    /// Keeps a name for an input, an output or a weight. False if it is taken.
    bool reserve(const Name& name) { return names_.insert(name).second; }
    Name fresh_name(std::string_view stem);

    /// Adds a node with one output.
    Name add(const std::string& type, std::vector<Name> operands, std::vector<Attribute> attributes = {});
    Name cast(const Name& x, DType dtype) { return add("Cast", {x}, {{"to", dtype}}); }
    Name constant(const Tensor& values);
    Name scalar(Scalar value, DType dtype);
    /// A constant int64 list.
    Name integers(const Integers& values);
    /// An int64 list, computed from the batch size if need be.
    Name lengths(const Lengths& values);
    Name reshape(const Name& x, const Lengths& shape);

    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<std::pair<Name, Tensor>> initializers;
    std::vector<Node> nodes;

private:
    Name batch_size();

    std::set<Name> names_;
    std::map<Integers, Name> lists_;
    Name batch_size_;
};

/// Serialises the graph, as opset 17.
void write_file(const std::filesystem::path& path, const Graph& graph);

}  // namespace fluxnn::detail::onnx_export
