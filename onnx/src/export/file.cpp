// From a Graph to protobuf's classes.
#include <onnx/onnx_pb.h>
#include <fluxnn/internal/output.hpp>
#include <fluxnn/internal/tensors.hpp>

#include "graph.hpp"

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

void fill(proto::ValueInfoProto& out, const Port& port, const Trials& trials) {
    out.set_name(port.name);
    auto& type = *out.mutable_type()->mutable_tensor_type();
    type.set_elem_type(type_of(port.dtype));
    auto& shape = *type.mutable_shape();
    for (const Length& length : port.shape) {
        auto& axis = *shape.add_dim();
        if (!length.varies()) {
            axis.set_dim_value(length.at(0));
        } else if (const std::string name = trials.name_of(length); !name.empty()) {
            axis.set_dim_param(name);
        }
    }
}

void fill(proto::AttributeProto& out, const Attribute& attribute) {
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
    } else {
        const auto* dtype = std::get_if<DType>(&attribute.value);
        out.set_type(proto::AttributeProto::INT);
        out.set_i(dtype != nullptr ? Index{type_of(*dtype)} : std::get<Index>(attribute.value));
    }
}

void fill(proto::NodeProto& out, const Node& node) {
    out.set_name(node.outputs.back());
    out.set_op_type(node.type);
    for (const Name& input : node.inputs) {
        out.add_input(input);
    }
    for (const Name& output : node.outputs) {
        out.add_output(output);
    }
    for (const Attribute& attribute : node.attributes) {
        fill(*out.add_attribute(), attribute);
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

template <class Field, class Item, class... More>
void fill_all(Field* field, const std::vector<Item>& items, const More&... more) {
    for (const Item& item : items) {
        fill(*field->Add(), item, more...);
    }
}

}  // namespace

void write_file(const std::filesystem::path& path, const Graph& graph) {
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
    out.set_name("model");
    fill_all(out.mutable_input(), graph.inputs, graph.trials);
    fill_all(out.mutable_output(), graph.outputs, graph.trials);
    fill_all(out.mutable_initializer(), graph.initializers);
    fill_all(out.mutable_node(), graph.nodes);
    check_size(model.ByteSizeLong());
    file.write(model.SerializeAsString());
    file.commit();
}

}  // namespace fluxnn::detail::onnx_export
