// Small ONNX files, made node by node.
#pragma once

#include <onnx/onnx_pb.h>
#include <fluxnn/onnx.hpp>

namespace test {

namespace proto = ::ONNX_NAMESPACE;

using Names = std::vector<std::string>;
using Numbers = std::vector<std::int64_t>;

struct NodeSketch {
    template <class Holder>
    NodeSketch(Holder& holder, const std::string& type, const Names& inputs, const std::string& output)
        : node(holder.add_node()) {
        node->set_op_type(type);
        for (const std::string& input : inputs) {
            node->add_input(input);
        }
        node->add_output(output);
    }

    NodeSketch& integer(const std::string& name, std::int64_t value) {
        attribute(name, proto::AttributeProto::INT).set_i(value);
        return *this;
    }
    NodeSketch& integers(const std::string& name, const Numbers& values) {
        attribute(name, proto::AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
        return *this;
    }
    NodeSketch& word(const std::string& name, const std::string& value) {
        attribute(name, proto::AttributeProto::STRING).set_s(value);
        return *this;
    }
    proto::GraphProto& subgraph(const std::string& name) {
        return *attribute(name, proto::AttributeProto::GRAPH).mutable_g();
    }
    proto::AttributeProto& attribute(const std::string& name, proto::AttributeProto::AttributeType type) const {
        proto::AttributeProto& added = *node->add_attribute();
        added.set_name(name);
        added.set_type(type);
        return added;
    }

    proto::NodeProto* node;
};

/// A model from the float32 input "x" to the output "y". A node goes by the name of its output.
struct Sketch {
    /// -1 is a dynamic axis.
    explicit Sketch(const Numbers& shape = {-1, 2}) {
        model.set_ir_version(10);
        model.add_opset_import()->set_version(20);
        proto::ValueInfoProto& input = *graph().add_input();
        input.set_name("x");
        auto& type = *input.mutable_type()->mutable_tensor_type();
        type.set_elem_type(proto::TensorProto::FLOAT);
        for (const std::int64_t length : shape) {
            auto& axis = *type.mutable_shape()->add_dim();
            length < 0 ? axis.set_dim_param("n") : axis.set_dim_value(length);
        }
        graph().add_output()->set_name("y");
    }

    proto::GraphProto& graph() { return *model.mutable_graph(); }
    NodeSketch node(const std::string& type, const Names& inputs, const std::string& output = "y") {
        return {graph(), type, inputs, output};
    }
    proto::TensorProto& reals(const std::string& name, const Numbers& shape, const std::vector<float>& values) {
        proto::TensorProto& tensor = initializer(name, shape, proto::TensorProto::FLOAT);
        tensor.mutable_float_data()->Add(values.begin(), values.end());
        return tensor;
    }
    void integers(const std::string& name, const Numbers& values) {
        initializer(name, {std::ssize(values)}, proto::TensorProto::INT64)
            .mutable_int64_data()
            ->Add(values.begin(), values.end());
    }
    proto::TensorProto& initializer(const std::string& name, const Numbers& shape, int type) {
        proto::TensorProto& tensor = *graph().add_initializer();
        tensor.set_name(name);
        tensor.set_data_type(type);
        tensor.mutable_dims()->Add(shape.begin(), shape.end());
        return tensor;
    }

    std::string bytes() const { return model.SerializeAsString(); }
    fluxnn::OnnxModel imported(const fluxnn::OnnxImportOptions& options = {}) const {
        const std::string file = bytes();
        return fluxnn::import_onnx(std::as_bytes(std::span(file)), options);
    }

    proto::ModelProto model;
};

}  // namespace test
