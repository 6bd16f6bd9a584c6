// From protobuf's classes to a Graph. ONNX's own checker is not used, since an old one refuses every newer file.
#include <google/protobuf/unknown_field_set.h>
#include <fluxnn/creation.hpp>

#include <deque>
#include <unordered_map>

#include "import/tensor_reader.hpp"

namespace fluxnn::detail::onnx_import {
namespace {

constexpr int max_nesting = 32;
constexpr std::size_t max_nodes = 250'000;
constexpr std::size_t max_inlined_bytes = std::size_t{64} << 20;

// The numbers of fields that came after the oldest classes that we build with.
constexpr int value_metadata = 4;
constexpr int node_overload = 8;
constexpr int function_defaults = 11;
constexpr int function_overload = 13;

/// The bytes of each occurrence of a field, whether or not the classes know it.
Words field_of(const google::protobuf::MessageLite& message, int number) {
    google::protobuf::UnknownFieldSet fields;
    Words found;
    const int count = fields.ParseFromString(message.SerializeAsString()) ? fields.field_count() : 0;
    for (int i = 0; i < count; ++i) {
        const google::protobuf::UnknownField& field = fields.field(i);
        if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
            found.emplace_back(field.length_delimited());
        }
    }
    return found;
}

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(const std::string& domain, const std::string& type) {
    return is_standard(domain) ? type : domain + '.' + type;
}

template <class Message>
Index opset_of(const Message& message, Index otherwise) {
    const auto& all = message.opset_import();
    const auto found = std::find_if(all.begin(), all.end(), [](const auto& set) { return is_standard(set.domain()); });
    return found == all.end() ? otherwise : found->version();
}

OnnxPort port_of(const proto::ValueInfoProto& info) {
    OnnxPort port{info.name()};
    if (info.type().value_case() == proto::TypeProto::VALUE_NOT_SET) {
        return port;
    }
    if (!info.type().has_tensor_type()) {
        throw ArgumentError("import_onnx", "sequences, maps, optional values and sparse tensors are not supported");
    }
    const auto& type = info.type().tensor_type();
    if (type.elem_type() != 0) {
        port.dtype = widened(static_cast<ElementType>(type.elem_type()));
    }
    if (type.has_shape()) {
        Shape& shape = port.shape.emplace();
        for (const auto& axis : type.shape().dim()) {
            shape.push_back(axis.has_dim_value() ? std::max<Index>(axis.dim_value(), -1) : -1);
            port.axis_names.push_back(axis.dim_param());
        }
    }
    return port;
}

/// Outlives the reader for as long as a constant is unread.
struct Parsed {
    proto::ModelProto model;
    std::deque<proto::AttributeProto> defaults;
    TensorReader tensors;
};

struct Function {
    const proto::FunctionProto* body;
    Words overload;
    std::vector<const proto::AttributeProto*> defaults;
};

/// The names that nodes may use, in a graph or in one call of a function.
struct Scope {
    /// An attribute, and where the names in its subgraph, if it has one, are looked up.
    struct Argument {
        const proto::AttributeProto* attribute;
        const Scope* scope;
    };

    const Scope* outer;
    Index opset;
    int depth;
    const std::map<std::string, Argument>* arguments = nullptr;  ///< of the function that is being inlined
    std::unordered_map<std::string, Slot> names{};
};

class Reader {
public:
    Reader(Graph& graph, std::shared_ptr<Parsed> parsed) : graph_(graph), parsed_(std::move(parsed)) {
        for (const proto::FunctionProto& body : parsed_->model.functions()) {
            Function function{&body, field_of(body, function_overload), {}};
            for (const std::string& bytes : field_of(body, function_defaults)) {
                auto& attribute = parsed_->defaults.emplace_back();
                if (!attribute.ParseFromString(bytes)) {
                    refuse(graph_, "an attribute of the function ", quote(body.name()), " is damaged");
                }
                function.defaults.push_back(&attribute);
            }
            functions_.emplace(qualified(body.domain(), body.name()), std::move(function));
        }
    }

    void read_main(const Words& cut) {
        const proto::GraphProto& source = parsed_->model.graph();
        Scope scope{nullptr, opset_of(parsed_->model, 0), 0};
        graph_.main = read_block(source, scope);
        for (const proto::ValueInfoProto& input : source.input()) {
            if (Variable& variable = graph_.variables[scope.names.at(input.name())]; !variable.is_initializer) {
                variable.type = static_cast<ElementType>(input.type().tensor_type().elem_type());
                graph_.inputs.push_back(checked_port(input));
                if (!graph_.inputs.back().dtype) {
                    refuse(graph_, "the input ", quote(input.name()), " has no element type");
                }
            }
        }
        for (const proto::ValueInfoProto& info : source.value_info()) {
            if (const auto found = scope.names.find(info.name()); found != scope.names.end()) {
                read_kind(info, graph_.variables[found->second]);
            }
        }
        for (const auto& [name, slot] : scope.names) {
            graph_.named[name] = {slot, [name = name] { return OnnxPort{name}; }};
        }
        for (const auto* infos : {&source.value_info(), &source.output(), &source.input()}) {
            for (const proto::ValueInfoProto& info : *infos) {
                if (const auto found = graph_.named.find(info.name()); found != graph_.named.end()) {
                    found->second.second = [parsed = parsed_, &info] { return port_of(info); };
                }
            }
        }
        if (cut.empty()) {
            for (const proto::ValueInfoProto& output : source.output()) {
                graph_.outputs.push_back(checked_port(output));
            }
            return;
        }
        graph_.main.outputs.clear();
        for (const std::string& name : cut) {
            const auto [slot, port] = named_value(graph_, name);
            graph_.main.outputs.push_back(slot);
            graph_.outputs.push_back(port);
        }
    }

private:
    using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;
    using Arguments = std::map<std::string, Scope::Argument>;

    OnnxPort checked_port(const proto::ValueInfoProto& info) const {
        return refusing(graph_, text("the value ", quote(info.name())), [&] { return port_of(info); });
    }

    /// PyTorch's newer exporter tells its parameters from its buffers, unless it has folded them.
    void read_kind(const proto::ValueInfoProto& info, Variable& variable) {
        for (const std::string& bytes : variable.is_initializer ? field_of(info, value_metadata) : Words()) {
            proto::StringStringEntryProto entry;
            if (entry.ParseFromString(bytes) && entry.key() == "pkg.torch.export.graph_signature.InputSpec.kind") {
                variable.declared_learned = entry.value() == "PARAMETER";
                graph_.merges_equal_tensors = true;
            }
        }
    }

    Slot define(Scope& scope, const std::string& name) {
        const Slot slot = graph_.add({name});
        if (!scope.names.emplace(name, slot).second) {
            refuse(graph_, "two values are named ", quote(name));
        }
        return slot;
    }

    Slot look_up(const Scope& scope, const std::string& name, const std::string& reader) const {
        for (const Scope* next = &scope; next != nullptr; next = next->outer) {
            if (const auto found = next->names.find(name); found != next->names.end()) {
                return found->second;
            }
        }
        refuse(graph_, reader, " needs ", quote(name), ", which no node, input or initializer gives");
    }

    void set_constant(Slot slot, const proto::TensorProto& tensor) {
        graph_.variables[slot].type = static_cast<ElementType>(tensor.data_type());
        graph_.variables[slot].read = [parsed = parsed_, &tensor] { return parsed->tensors.read(tensor); };
    }

    Block read_block(const proto::GraphProto& source, Scope& scope) {
        if (source.sparse_initializer_size() > 0) {
            refuse(graph_, "sparse initializers are not supported");
        }
        Block block;
        for (const proto::TensorProto& tensor : source.initializer()) {
            const Slot slot = define(scope, tensor.name());
            set_constant(slot, tensor);
            graph_.variables[slot].is_initializer = true;
            if (parsed_->model.producer_name() == "fluxnn" && !tensor.doc_string().empty()) {
                graph_.variables[slot].declared_learned = tensor.doc_string() == "parameter";
            }
        }
        for (const proto::ValueInfoProto& input : source.input()) {
            // Old files list their weights among the inputs.
            const auto found = scope.names.find(input.name());
            if (found == scope.names.end() || !graph_.variables[found->second].is_initializer) {
                block.inputs.push_back(define(scope, input.name()));
            }
        }
        read_nodes(source.node(), scope, block);
        for (const proto::ValueInfoProto& output : source.output()) {
            block.outputs.push_back(look_up(scope, output.name(), "an output"));
            if (const Slot slot = block.outputs.back();
                slot != absent && graph_.variables[slot].type == ElementType::unknown) {
                graph_.variables[slot].type = static_cast<ElementType>(output.type().tensor_type().elem_type());
            }
            Integers& lengths = block.output_shapes.emplace_back();
            for (const auto& axis : output.type().tensor_type().shape().dim()) {
                lengths.push_back(std::max<Index>(axis.dim_value(), 0));
            }
        }
        return block;
    }

    /// All names come first, since a file's nodes may be in any order.
    void read_nodes(const Nodes& nodes, Scope& scope, Block& block) {
        nodes_read_ += nodes.size();
        if (nodes_read_ > max_nodes) {
            refuse(graph_, "it has more than ", max_nodes, " nodes, with its functions written out");
        }
        for (const proto::NodeProto& node : nodes) {
            for (const std::string& name : node.output()) {
                if (!name.empty()) {
                    define(scope, name);
                }
            }
        }
        for (const proto::NodeProto& node : nodes) {
            read_node(node, scope, block);
        }
    }

    void read_node(const proto::NodeProto& source, const Scope& scope, Block& block) {
        Node node{qualified(source.domain(), source.op_type()),
                  source.name().empty() && source.output_size() > 0 ? source.output(0) : source.name(), scope.opset};
        const std::string title = node.title();
        if (scope.depth > max_nesting) {
            refuse(graph_, title, " lies in more than ", max_nesting, " subgraphs and functions");
        }
        for (const std::string& name : source.input()) {
            node.inputs.push_back(name.empty() ? absent : look_up(scope, name, title));
        }
        for (const std::string& name : source.output()) {
            node.outputs.push_back(name.empty() ? absent : scope.names.at(name));
        }
        Arguments arguments = arguments_of(source, scope);
        if (const Function* function = function_for(source, node)) {
            for (const proto::AttributeProto* attribute : function->defaults) {
                arguments.emplace(attribute->name(), Scope::Argument{attribute, &scope});
            }
            inline_call(node, *function->body,
                        {nullptr, opset_of(*function->body, scope.opset), scope.depth + 1, &arguments}, block);
        } else if (node.type == "Constant") {
            read_constant(node, arguments);
        } else {
            for (const auto& [name, argument] : arguments) {
                add_attribute(node, name, argument, scope.depth);
            }
            block.nodes.push_back(std::move(node));
        }
    }

    /// A node in a function may take an attribute from the function's call.
    Arguments arguments_of(const proto::NodeProto& source, const Scope& scope) {
        Arguments arguments;
        for (const proto::AttributeProto& attribute : source.attribute()) {
            if (attribute.ref_attr_name().empty()) {
                arguments[attribute.name()] = {&attribute, &scope};
            } else if (scope.arguments != nullptr && scope.arguments->contains(attribute.ref_attr_name())) {
                arguments[attribute.name()] = scope.arguments->at(attribute.ref_attr_name());
                count_inlined(*arguments[attribute.name()].attribute);
            }
        }
        return arguments;
    }

    void count_inlined(const google::protobuf::MessageLite& message) {
        inlined_bytes_ += message.ByteSizeLong();
        if (inlined_bytes_ > max_inlined_bytes) {
            refuse(graph_, "its functions take more than ", max_inlined_bytes >> 20, " MiB when they are written out");
        }
    }

    const Function* function_for(const proto::NodeProto& source, const Node& node) const {
        const auto [first, last] = functions_.equal_range(node.type);
        const Words overload = first == last ? Words() : field_of(source, node_overload);
        const auto name = [](const Words& words) { return words.empty() ? "" : words.back(); };
        const auto found =
            std::find_if(first, last, [&](const auto& f) { return name(f.second.overload) == name(overload); });
        return found == last ? nullptr : &found->second;
    }

    void inline_call(const Node& call, const proto::FunctionProto& body, Scope scope, Block& block) {
        if (std::ssize(call.inputs) > body.input_size() || std::ssize(call.outputs) > body.output_size()) {
            refuse(graph_, call.title(), " has more inputs or outputs than its function");
        }
        count_inlined(body);
        for (int i = 0; i < body.input_size(); ++i) {
            scope.names[body.input(i)] = call.input(i);
        }
        read_nodes(body.node(), scope, block);
        for (int i = 0; i < std::ssize(call.outputs); ++i) {
            const Slot result = look_up(scope, body.output(i), call.title());
            block.nodes.push_back({"Identity", call.name, call.opset, {result}, {call.outputs[i]}});
        }
    }

    void read_constant(const Node& node, const Arguments& arguments) {
        if (arguments.size() != 1 || node.outputs.size() != 1 || node.outputs[0] == absent) {
            refuse(graph_, node.title(), " needs one value and one output");
        }
        const auto& [name, argument] = *arguments.begin();
        const proto::AttributeProto& value = *argument.attribute;
        if (name == "value") {
            set_constant(node.outputs[0], value.t());
            return;
        }
        const Tensor values = name == "value_int"      ? tensor<Index>({}, {value.i()})
                              : name == "value_float"  ? tensor({}, {value.f()})
                              : name == "value_ints"   ? tensor<Index>({value.ints_size()}, value.ints())
                              : name == "value_floats" ? tensor({value.floats_size()}, value.floats())
                                                       : Tensor();
        graph_.variables[node.outputs[0]].type =
            name.starts_with("value_int") ? ElementType::int64 : ElementType::float32;
        graph_.variables[node.outputs[0]].read = [values, name = name] {
            return values.is_none() ? throw ArgumentError("Constant", text(quote(name), " is not supported")) : values;
        };
    }

    void add_attribute(Node& node, const std::string& name, const Scope::Argument& argument, int depth) {
        using Proto = proto::AttributeProto;
        const Proto& value = *argument.attribute;
        const auto add = [&](auto content) { node.attributes.push_back({name, std::move(content)}); };
        switch (value.type()) {
            case Proto::INT: return add(Index{value.i()});
            case Proto::FLOAT: return add(double{value.f()});
            case Proto::STRING: return add(std::string(value.s()));
            case Proto::INTS: return add(Integers(value.ints().begin(), value.ints().end()));
            case Proto::FLOATS: return add(Floats(value.floats().begin(), value.floats().end()));
            case Proto::STRINGS: return add(Words(value.strings().begin(), value.strings().end()));
            case Proto::TENSOR:
                node.inputs.push_back(graph_.add({name}));
                return set_constant(node.inputs.back(), value.t());
            case Proto::GRAPH: {
                Scope inner{argument.scope, argument.scope->opset, depth + 1, argument.scope->arguments};
                node.blocks.push_back(read_block(value.g(), inner));
                node.blocks.back().name = name;
                return;
            }
            // No operator takes the other kinds. If the node is needed, its check refuses it.
            default: return add(std::monostate());
        }
    }

    Graph& graph_;
    std::shared_ptr<Parsed> parsed_;
    std::multimap<std::string, Function> functions_;
    std::size_t nodes_read_ = 0;
    std::size_t inlined_bytes_ = 0;
};

}  // namespace

std::pair<Slot, OnnxPort> named_value(const Graph& graph, const std::string& name) {
    const auto found = graph.named.find(name);
    if (found == graph.named.end()) {
        throw ArgumentError("import_onnx", text(graph.source, " has no value named ", quote(name)));
    }
    return {found->second.first, refusing(graph, text("the value ", quote(name)), found->second.second)};
}

Graph read_graph(const Input& input, const std::filesystem::path& path, const Words& outputs) {
    if (input.size() > static_cast<std::uint64_t>(std::numeric_limits<int>::max())) {
        input.fail("an ONNX file holds less than 2 GiB, and this one has ", input.size(), " bytes");
    }
    auto parsed = std::make_shared<Parsed>(Parsed{{}, {}, TensorReader(path)});
    if (!parsed->model.ParseFromString(input.read(0, input.size())) || parsed->model.graph().output_size() == 0 ||
        parsed->model.opset_import_size() == 0) {
        input.fail("it is cut off, damaged, or not an ONNX model");
    }
    Graph graph;
    graph.source = input.name();
    graph.from_pytorch = parsed->model.producer_name() == "pytorch";
    graph.merges_equal_tensors = parsed->model.producer_name() == "tf2onnx";
    Reader(graph, parsed).read_main(outputs);
    return graph;
}

}  // namespace fluxnn::detail::onnx_import
