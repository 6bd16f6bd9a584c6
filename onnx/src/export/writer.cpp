#include "writer.hpp"

#include <fluxnn/creation.hpp>
#include <fluxnn/internal/output.hpp>

namespace fluxnn::detail::onnx_export {
namespace {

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

void set_attribute(proto::AttributeProto& out, const Attribute& attribute) {
    out.set_name(attribute.name);
    if (const auto* integer = std::get_if<Index>(&attribute.value)) {
        out.set_type(proto::AttributeProto::INT);
        out.set_i(*integer);
    } else if (const auto* list = std::get_if<Integers>(&attribute.value)) {
        out.set_type(proto::AttributeProto::INTS);
        out.mutable_ints()->Add(list->begin(), list->end());
    } else if (const auto* word = std::get_if<std::string>(&attribute.value)) {
        out.set_type(proto::AttributeProto::STRING);
        out.set_s(*word);
    } else if (const auto* words = std::get_if<std::vector<std::string>>(&attribute.value)) {
        out.set_type(proto::AttributeProto::STRINGS);
        out.mutable_strings()->Add(words->begin(), words->end());
    } else if (const auto* number = std::get_if<double>(&attribute.value)) {
        out.set_type(proto::AttributeProto::FLOAT);
        out.set_f(static_cast<float>(*number));
    } else {
        out.set_type(proto::AttributeProto::GRAPH);
        *out.mutable_g() = std::get<proto::GraphProto>(attribute.value);
    }
}

/// Drops the nodes that no output needs, such as a product that an LSTM node computes itself. Adds to the `needed`
/// names.
void drop_unused(proto::GraphProto& graph, std::set<Name>& needed) {
    for (const proto::ValueInfoProto& output : graph.output()) {
        needed.insert(output.name());
    }
    const auto is_unused = [&](const proto::NodeProto& node) {
        return std::none_of(node.output().begin(), node.output().end(),
                            [&](const Name& y) { return needed.contains(y); });
    };
    auto& nodes = *graph.mutable_node();
    for (int i = nodes.size() - 1; i >= 0; --i) {
        proto::NodeProto& node = nodes[i];
        if (is_unused(node)) {
            continue;
        }
        needed.insert(node.input().begin(), node.input().end());
        for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
            if (attribute.has_g()) {
                drop_unused(*attribute.mutable_g(), needed);
            }
        }
    }
    nodes.erase(std::remove_if(nodes.begin(), nodes.end(), is_unused), nodes.end());
}

}  // namespace

void Writer::reserve(const Name& name) {
    if (name.empty() || !names_.insert(name).second) {
        refuse("every input, output and weight needs a name of its own, and \"", name, "\" is ",
               name.empty() ? "empty" : "used twice");
    }
}

Name Writer::fresh_name(std::string_view stem) {
    Name name = text(stem, '_', names_.size());
    while (!names_.insert(name).second) {
        name += '_';
    }
    return name;
}

void Writer::describe(proto::ValueInfoProto& port, const Name& name, DType dtype, const Lengths& shape) const {
    port.set_name(name);
    auto& type = *port.mutable_type()->mutable_tensor_type();
    type.set_elem_type(type_of(dtype));
    auto& axes = *type.mutable_shape();
    for (const Length& length : shape) {
        auto& axis = *axes.add_dim();
        if (!length.varies()) {
            axis.set_dim_value(length.at(0));
        }
        for (std::size_t i = 0; length.varies() && i < dynamic.ranges().size(); ++i) {
            if (dynamic.axis_length(i) == length) {
                axis.set_dim_param(signature.rule(i).name);
            }
        }
    }
}

void Writer::add_input(const Name& name, DType dtype, const Lengths& shape) {
    describe(*graph_.add_input(), name, dtype, shape);
    offer_lengths(name, shape);
}

void Writer::add_output(const Name& name, const Tensor& y) {
    describe(*graph_.add_output(), name, y.dtype(), dynamic.shape(y));
}

Name Writer::add(const std::string& type, std::vector<Name> operands, const Attributes& attributes) {
    return add(type, std::move(operands), attributes, {Name()})[0];
}

std::vector<Name> Writer::add(const std::string& type, std::vector<Name> operands, const Attributes& attributes,
                              std::vector<Name> outputs) {
    proto::NodeProto& node = *graph_.add_node();
    for (const Attribute& attribute : attributes) {
        if (needs_opset_18 && type.starts_with("Reduce") && attribute.name == "axes") {
            operands.push_back(integers(std::get<Integers>(attribute.value)));
        } else {
            set_attribute(*node.add_attribute(), attribute);
        }
    }
    while (operands.back().empty()) {
        operands.pop_back();
    }
    node.mutable_input()->Add(operands.begin(), operands.end());
    for (Name& output : outputs) {
        output = output.empty() ? fresh_name(type) : output;
        node.add_output(output);
    }
    node.set_name(outputs.back());
    node.set_op_type(type);
    return outputs;
}

Name Writer::cast(const Name& x, DType dtype) { return add("Cast", {x}, {{"to", Index{type_of(dtype)}}}); }

Name Writer::constant(const Tensor& values) {
    return initializers.emplace_back(Initializer{fresh_name("constant"), values}).name;
}

Name Writer::scalar(Scalar value, DType dtype) { return constant(full({}, value, {.dtype = dtype})); }

Name Writer::integers(const Integers& values) {
    Name& name = lists_[values];
    if (name.empty()) {
        name = constant(tensor<Index>({values.size()}, values));
    }
    return name;
}

void Writer::offer_lengths(const Name& x, const Lengths& shape) {
    for (Index axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis].varies() && std::ranges::count(offered_, shape[axis]) == 0) {
            offered_.push_back(shape[axis]);
            sources_.emplace_back(x, axis);
        }
    }
}

Name Writer::length(const Length& value) {
    if (!value.varies()) {
        return integers(value.samples());
    }
    Name& y = computed_[value.samples()];
    if (!y.empty()) {
        return y;
    }
    const std::optional<LengthFormula> formula = formula_for(value, offered_);
    if (!formula) {
        refuse_length();
    }
    if (const std::size_t first = formula->factors[0]; offered_[first] == value) {
        const auto& [x, axis] = sources_[first];
        return y = add("Shape", {x}, {{"start", axis}, {"end", axis + 1}});
    }
    for (const std::size_t factor : formula->factors) {
        y = y.empty() ? length(offered_[factor]) : add("Mul", {y, length(offered_[factor])});
    }
    y = formula->scale == 1 ? y : add("Mul", {y, integers({formula->scale})});
    y = formula->offset == 0 ? y : add("Add", {y, integers({formula->offset})});
    y = formula->divisor == 1 ? y : add("Div", {y, integers({formula->divisor})});
    y = formula->sign == 0 ? y : add(formula->sign > 0 ? "Add" : "Sub", {y, length(offered_[formula->term])});
    return y;
}

Name Writer::lengths(const Lengths& values) {
    if (std::ranges::none_of(values, &Length::varies)) {
        Integers fixed(values.size());
        std::ranges::transform(values, fixed.begin(), [](const Length& value) { return value.at(0); });
        return integers(fixed);
    }
    std::vector<Name> parts(values.size());
    std::ranges::transform(values, parts.begin(), [&](const Length& value) { return length(value); });
    return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", 0}});
}

proto::GraphProto Writer::subgraph(FunctionRef<void()> write) {
    // Lengths that are worked out inside are not seen outside.
    const auto outer_lengths = std::tuple{offered_, sources_, computed_};
    proto::GraphProto outer = std::exchange(graph_, {});
    graph_.set_name("body");
    write();
    std::tie(offered_, sources_, computed_) = outer_lengths;
    return std::exchange(graph_, std::move(outer));
}

void Writer::refuse_length() const {
    signature.refuse_for(
        {Disagreement::Kind::other_number, {}, current != nullptr ? dynamic.title(*current) : "an output"});
}

Name Writer::reshape(const Name& x, const Lengths& shape) {
    // A constant shape with a -1 in it lets a runtime plan ahead.
    if (std::ranges::count(shape, Length{}) == 0 && std::ranges::count_if(shape, &Length::varies) <= 1) {
        Integers list;
        for (const Length& length : shape) {
            list.push_back(length.varies() ? -1 : length.at(0));
        }
        return add("Reshape", {x, integers(list)});
    }
    return add("Reshape", {x, lengths(shape)}, {{"allowzero", 1}});
}

void Writer::save(const std::filesystem::path& path) {
    constexpr int ir_version = 8;
    std::set<Name> needed;
    drop_unused(graph_, needed);
    std::erase_if(initializers, [&](const Initializer& initializer) { return !needed.contains(initializer.name); });
    std::size_t weight_bytes = 0;
    for (const Initializer& initializer : initializers) {
        weight_bytes += byte_count(initializer.values);
    }
    check_size(weight_bytes);

    os::OutputFile file(path);
    for (const auto& [name, values, kind] : initializers) {
        proto::TensorProto& out = *graph_.add_initializer();
        if (!kind.empty()) {
            out.set_doc_string(std::string(kind));
        }
        out.set_name(name);
        out.set_data_type(type_of(values.dtype()));
        out.mutable_dims()->Add(values.shape().begin(), values.shape().end());
        out.set_raw_data(std::string(HostBytes("export_onnx", values).view()));
    }
    graph_.set_name("model");
    proto::ModelProto model;
    model.set_ir_version(ir_version);
    model.add_opset_import()->set_version(needs_opset_18 ? 18 : 17);
    model.set_producer_name("fluxnn");
    model.set_producer_version(FLUXNN_VERSION_TEXT);
    *model.mutable_graph() = std::move(graph_);
    check_size(model.ByteSizeLong());
    file.write(model.SerializeAsString());
    file.commit();
}

}  // namespace fluxnn::detail::onnx_export
