// An ONNX graph under construction, in plain structs.
#pragma once

#include <fluxnn/internal/function_ref.hpp>

#include <map>
#include <set>
#include <variant>

#include "signature.hpp"

namespace fluxnn::detail::onnx_export {

/// A value of the graph. An empty one leaves out an optional input.
using Name = std::string;

/// For a Cast to a type that no tensor of ours has.
inline constexpr Index onnx_int32 = 6;

struct Subgraph;

struct Attribute {
    std::string name;
    std::variant<Index, Integers, DType, std::string, std::vector<std::string>, double, std::shared_ptr<Subgraph>>
        value;
};

struct OnnxNode {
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

struct Subgraph {
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<OnnxNode> nodes;
};

class Writer : public Subgraph {
public:
    Writer(const Signature& signature, const DynamicGraph& dynamic) : signature(signature), dynamic(dynamic) {}

    /// Keeps a name for an input, an output or a weight. False if it is taken.
    bool reserve(const Name& name) { return names_.insert(name).second; }
    Name fresh_name(std::string_view stem);

    /// Adds a node with one output.
    Name add(const std::string& type, std::vector<Name> operands, std::vector<Attribute> attributes = {});
    /// Adds a node with this many, and returns them.
    std::vector<Name> add(OnnxNode node, std::size_t results);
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
    /// What `write` adds to the inputs, outputs and nodes goes into a graph of its own, which may read this one's
    /// values.
    std::shared_ptr<Subgraph> subgraph(FunctionRef<void()> write);
    /// For a number of the current node that no formula gives.
    [[noreturn]] void refuse_length() const;

    const Signature& signature;
    const DynamicGraph& dynamic;
    const Node* current = nullptr;  ///< the one that is being written, for errors
    bool needs_opset_18 = false;    ///< otherwise it is 17, which more runtimes read
    std::vector<Initializer> initializers;

private:
    Name length(const Length& value);

    std::set<Name> names_;
    std::map<Integers, Name> lists_;
    Lengths offered_;
    std::vector<std::pair<Name, Index>> sources_;  ///< the value and the axis that have each of those
    std::map<Integers, Name> computed_;
};

/// Serialises the graph.
void write_file(const std::filesystem::path& path, Writer& graph);

}  // namespace fluxnn::detail::onnx_export
