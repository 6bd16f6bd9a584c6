// From a Writer to protobuf's classes.
#include <onnx/onnx_pb.h>
#include <fluxnn/internal/output.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <ranges>

#include "writer.hpp"

namespace fluxnn::detail::onnx_export {
namespace {

namespace proto = ::ONNX_NAMESPACE;

constexpr int ir_version = 8;

proto::TensorProto::DataType type_of(DType dtype) {
    switch (dtype) {
        case DType::float32: return proto::TensorProto::FLOAT;
        case DType::float64: return proto::TensorProto::DOUBLE;
        case DType::int64: return proto::TensorProto::INT64;
        case DType::uint8: return proto::TensorProto::UINT8;
        default: return proto::TensorProto::BOOL;
    }
}

void check_size(std::size_t bytes) {
    if (bytes > static_cast<std::size_t>(std::numeric_limits<int>::max())) {
        refuse("an ONNX file holds less than 2 GiB, and this model needs ", bytes, " bytes");
    }
}

void fill(proto::ValueInfoProto& out, const Port& port, const Writer& writer) {
    out.set_name(port.name);
    auto& type = *out.mutable_type()->mutable_tensor_type();
    type.set_elem_type(type_of(port.dtype));
    auto& shape = *type.mutable_shape();
    for (const Length& length : port.shape) {
        auto& axis = *shape.add_dim();
        if (!length.varies()) {
            axis.set_dim_value(length.at(0));
        }
        for (std::size_t i = 0; length.varies() && i < writer.dynamic.ranges().size(); ++i) {
            if (writer.dynamic.axis_length(i) == length) {
                axis.set_dim_param(writer.signature.rule(i).name);
            }
        }
    }
}

void fill(proto::GraphProto& out, const Subgraph& graph, const Writer& writer);

void fill(proto::AttributeProto& out, const Attribute& attribute, const Writer& writer) {
    out.set_name(attribute.name);
    if (const auto* list = std::get_if<Integers>(&attribute.value)) {
        out.set_type(proto::AttributeProto::INTS);
        out.mutable_ints()->Add(list->begin(), list->end());
    } else if (const auto* word = std::get_if<std::string>(&attribute.value)) {
        out.set_type(proto::AttributeProto::STRING);
        out.set_s(*word);
    } else if (const auto* words = std::get_if<std::vector<std::string>>(&attribute.value)) {
        out.set_type(proto::AttributeProto::STRINGS);
        for (const std::string& entry : *words) {
            out.add_strings(entry);
        }
    } else if (const auto* number = std::get_if<double>(&attribute.value)) {
        out.set_type(proto::AttributeProto::FLOAT);
        out.set_f(static_cast<float>(*number));
    } else if (const auto* body = std::get_if<std::shared_ptr<Subgraph>>(&attribute.value)) {
        out.set_type(proto::AttributeProto::GRAPH);
        fill(*out.mutable_g(), **body, writer);
    } else {
        const auto* dtype = std::get_if<DType>(&attribute.value);
        out.set_type(proto::AttributeProto::INT);
        out.set_i(dtype != nullptr ? Index{type_of(*dtype)} : std::get<Index>(attribute.value));
    }
}

void fill(proto::NodeProto& out, const OnnxNode& node, const Writer& writer) {
    out.set_name(node.outputs.back());
    out.set_op_type(node.type);
    for (const Name& input : node.inputs) {
        out.add_input(input);
    }
    for (const Name& output : node.outputs) {
        out.add_output(output);
    }
    for (const Attribute& attribute : node.attributes) {
        fill(*out.add_attribute(), attribute, writer);
    }
}

void fill(proto::TensorProto& out, const Initializer& initializer) {
    const auto& [name, values, kind] = initializer;
    if (!kind.empty()) {
        out.set_doc_string(std::string(kind));
    }
    out.set_name(name);
    out.set_data_type(type_of(values.dtype()));
    out.mutable_dims()->Add(values.shape().begin(), values.shape().end());
    out.set_raw_data(std::string(HostBytes("export_onnx", values).view()));
}

void fill(proto::GraphProto& out, const Subgraph& graph, const Writer& writer) {
    out.set_name(&graph == &writer ? "model" : "body");
    std::ranges::for_each(graph.inputs, [&](const Port& port) { fill(*out.add_input(), port, writer); });
    std::ranges::for_each(graph.outputs, [&](const Port& port) { fill(*out.add_output(), port, writer); });
    std::ranges::for_each(graph.nodes, [&](const OnnxNode& node) { fill(*out.add_node(), node, writer); });
}

/// Drops the nodes that no output needs, such as a product that an LSTM node computes itself. Adds to the `needed`
/// names.
void drop_unused(Subgraph& graph, std::set<Name>& needed) {
    std::ranges::for_each(graph.outputs, [&](const Port& output) { needed.insert(output.name); });
    const auto is_unused = [&](const OnnxNode& node) {
        return std::ranges::none_of(node.outputs, [&](const Name& output) { return needed.contains(output); });
    };
    for (const OnnxNode& node : std::views::reverse(graph.nodes)) {
        if (is_unused(node)) {
            continue;
        }
        needed.insert(node.inputs.begin(), node.inputs.end());
        for (const Attribute& attribute : node.attributes) {
            if (const auto* body = std::get_if<std::shared_ptr<Subgraph>>(&attribute.value)) {
                drop_unused(**body, needed);
            }
        }
    }
    std::erase_if(graph.nodes, is_unused);
}

}  // namespace

void write_file(const std::filesystem::path& path, Writer& graph) {
    std::set<Name> needed;
    drop_unused(graph, needed);
    std::erase_if(graph.initializers,
                  [&](const Initializer& initializer) { return !needed.contains(initializer.name); });
    std::size_t weight_bytes = 0;
    for (const Initializer& initializer : graph.initializers) {
        weight_bytes += byte_count(initializer.values);
    }
    check_size(weight_bytes);

    os::OutputFile file(path);
    proto::ModelProto model;
    model.set_ir_version(ir_version);
    model.add_opset_import()->set_version(graph.needs_opset_18 ? 18 : 17);
    model.set_producer_name("fluxnn");
    model.set_producer_version(FLUXNN_VERSION_TEXT);
    proto::GraphProto& out = *model.mutable_graph();
    fill(out, graph, graph);
    std::ranges::for_each(graph.initializers, [&](const Initializer& values) { fill(*out.add_initializer(), values); });
    check_size(model.ByteSizeLong());
    file.write(model.SerializeAsString());
    file.commit();
}

}  // namespace fluxnn::detail::onnx_export
