// An ONNX graph under construction.
#pragma once

#include <onnx/onnx_pb.h>
#include <fluxnn/internal/function_ref.hpp>

#include <map>
#include <set>
#include <variant>

#include "signature.hpp"

namespace fluxnn::detail::onnx_export {

namespace proto = ::ONNX_NAMESPACE;

/// A value of the graph. An empty one leaves out an optional input.
using Name = std::string;

struct Attribute {
    std::string name;
    std::variant<Index, Integers, std::string, std::vector<std::string>, double, proto::GraphProto> value;
};

using Attributes = std::vector<Attribute>;

struct Initializer {
    Name name;
    Tensor values;
    std::string_view kind{};  ///< "parameter" or "buffer", for import
};

class Writer {
public:
    Writer(const Signature& signature, const DynamicGraph& dynamic) : signature(signature), dynamic(dynamic) {}

    /// Keeps a name for an input, an output or a weight, and refuses one that is taken.
    void reserve(const Name& name);
    Name fresh_name(std::string_view stem);

    /// An input's lengths are offered too.
    void add_input(const Name& name, DType dtype, const Lengths& shape);
    void add_output(const Name& name, const Tensor& y);
    /// Adds a node with one output.
    Name add(const std::string& type, std::vector<Name> operands, const Attributes& attributes = {});
    /// Adds a node with these outputs, and returns them. Those that are empty get fresh names.
    std::vector<Name> add(const std::string& type, std::vector<Name> operands, const Attributes& attributes,
                          std::vector<Name> outputs);
    Name cast(const Name& x, DType dtype);
    Name constant(const Tensor& values);
    Name scalar(Scalar value, DType dtype);
    /// A constant int64 list.
    Name integers(const Integers& values);
    /// An int64 list, computed from the shapes of earlier values if need be.
    Name lengths(const Lengths& values);
    /// The same for one length, without an axis.
    Name scalar(const Length& value) { return reshape(lengths({value}), {}); }
    Name reshape(const Name& x, const Lengths& shape);
    /// Notes a value from whose shape `lengths` may read.
    void offer_lengths(const Name& x, const Lengths& shape);
    /// What `write` adds to the inputs, outputs and nodes goes into a graph of its own, which may read this one's
    /// values.
    proto::GraphProto subgraph(FunctionRef<void()> write);
    /// For a number of the current node that no formula gives.
    [[noreturn]] void refuse_length() const;
    /// Writes the file, once.
    void save(const std::filesystem::path& path);

    const Signature& signature;
    const DynamicGraph& dynamic;
    const Node* current = nullptr;          ///< the one that is being written, for errors
    bool needs_opset_18 = false;            ///< otherwise it is 17, which more runtimes read
    std::vector<Initializer> initializers;  ///< their values are copied only once the file is known to hold them

private:
    void describe(proto::ValueInfoProto& port, const Name& name, DType dtype, const Lengths& shape) const;
    Name length(const Length& value);

    proto::GraphProto graph_;
    std::set<Name> names_;
    std::map<Integers, Name> lists_;
    Lengths offered_;
    std::vector<std::pair<Name, Index>> sources_;  ///< the value and the axis that have each of those
    std::map<Integers, Name> computed_;
};

}  // namespace fluxnn::detail::onnx_export
