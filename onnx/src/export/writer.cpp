#include "writer.hpp"

#include <fluxnn/creation.hpp>

namespace fluxnn::detail::onnx_export {

Name Writer::fresh_name(std::string_view stem) {
    Name name = text(stem, '_', names_.size());
    while (!reserve(name)) {
        name += '_';
    }
    return name;
}

Name Writer::add(const std::string& type, std::vector<Name> operands, std::vector<Attribute> attributes) {
    return add({type, std::move(operands), {}, std::move(attributes)}, 1)[0];
}

std::vector<Name> Writer::add(OnnxNode node, std::size_t results) {
    const auto axes = std::ranges::find(node.attributes, "axes", &Attribute::name);
    if (needs_opset_18 && node.type.starts_with("Reduce") && axes != node.attributes.end()) {
        node.inputs.push_back(integers(std::get<Integers>(axes->value)));
        node.attributes.erase(axes);
    }
    while (node.inputs.back().empty()) {
        node.inputs.pop_back();
    }
    while (node.outputs.size() < results) {
        node.outputs.push_back(fresh_name(node.type));
    }
    return nodes.emplace_back(std::move(node)).outputs;
}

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
    std::vector<Name> parts;
    parts.reserve(values.size());
    for (const Length& value : values) {
        parts.push_back(length(value));
    }
    return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", 0}});
}

std::shared_ptr<Subgraph> Writer::subgraph(FunctionRef<void()> write) {
    // Lengths that are worked out inside are not seen outside.
    const auto outer_lengths = std::tuple{offered_, sources_, computed_};
    Subgraph outer = std::exchange(static_cast<Subgraph&>(*this), {});
    write();
    std::tie(offered_, sources_, computed_) = outer_lengths;
    return std::make_shared<Subgraph>(std::exchange(static_cast<Subgraph&>(*this), std::move(outer)));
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

}  // namespace fluxnn::detail::onnx_export
