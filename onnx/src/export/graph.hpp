// An ONNX graph under construction, in plain structs.
#pragma once

#include <map>
#include <set>
#include <variant>

#include "program.hpp"

namespace fluxnn::detail::onnx_export {

/// A value of the graph. An empty one leaves out an optional input.
using Name = std::string;

/// For a Cast to a type that no tensor of ours has.
inline constexpr Index onnx_int32 = 6;

struct Attribute {
    std::string name;
    std::variant<Index, Integers, DType, std::string, std::vector<std::string>> value;
};

struct Node {
    std::string type;
    std::vector<Name> inputs;
    std::vector<Name> outputs;
    std::vector<Attribute> attributes{};
};

struct Initializer {
    Name name;
    Tensor values;
    std::string_view kind{};  ///< "parameter" or "buffer", for import
};

/// An input or output of the graph.
struct Port {
    Name name;
    DType dtype;
    Lengths shape;
};

class Graph {
public:
    explicit Graph(const Trials& trials) : trials(trials) {}

    /// Keeps a name for an input, an output or a weight. False if it is taken.
    bool reserve(const Name& name) { return names_.insert(name).second; }
    Name fresh_name(std::string_view stem);

    /// Adds a node with one output.
    Name add(const std::string& type, std::vector<Name> operands, std::vector<Attribute> attributes = {});
    /// Adds a node with this many, and returns them.
    std::vector<Name> add(Node node, std::size_t results);
    Name cast(const Name& x, DType dtype) { return add("Cast", {x}, {{"to", dtype}}); }
    Name constant(const Tensor& values);
    Name scalar(Scalar value, DType dtype);
    /// A constant int64 list.
    Name integers(const Integers& values);
    /// An int64 list, computed from the shapes of earlier values if need be.
    Name lengths(const Lengths& values);
    Name reshape(const Name& x, const Lengths& shape);
    /// Notes a value from whose shape `lengths` may read.
    void offer_lengths(const Name& x, const Lengths& shape);
    /// Rewrites the nodes that differ in opset 18, if the graph needs that.
    void update_nodes();
    /// Drops the nodes and initializers that no output needs.
    void prune();

    const Trials& trials;
    const Instruction* current = nullptr;               ///< the one that is being written, for errors
    std::map<Name, std::vector<Name>> further_results;  ///< of each op with several, by its first
    bool needs_opset_18 = false;  ///< the nodes are first written for 17, which more runtimes read
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<Initializer> initializers;
    std::vector<Node> nodes;

private:
    Name length(const Length& value);

    std::set<Name> names_;
    std::map<Integers, Name> lists_;
    Lengths offered_;
    std::vector<std::pair<Name, Index>> sources_;  ///< the value and the axis that have each of those
    std::map<Integers, Name> computed_;
};

/// Serialises the graph.
void write_file(const std::filesystem::path& path, const Graph& graph);

}  // namespace fluxnn::detail::onnx_export
