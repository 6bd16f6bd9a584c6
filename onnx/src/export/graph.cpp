#include "graph.hpp"

#include <fluxnn/creation.hpp>

namespace fluxnn::detail::onnx_export {

Name Graph::fresh_name(std::string_view stem) {
    Name name = text(stem, '_', names_.size());
    while (!reserve(name)) {
        name += '_';
    }
    return name;
}

Name Graph::add(const std::string& type, std::vector<Name> operands, std::vector<Attribute> attributes) {
    while (operands.back().empty()) {
        operands.pop_back();
    }
    nodes.push_back({type, std::move(operands), {fresh_name(type)}, std::move(attributes)});
    return nodes.back().outputs[0];
}

Name Graph::constant(const Tensor& values) { return initializers.emplace_back(fresh_name("constant"), values).first; }

Name Graph::scalar(Scalar value, DType dtype) { return constant(full({}, value, {.dtype = dtype})); }

Name Graph::integers(const Integers& values) {
    Name& name = lists_[values];
    if (name.empty()) {
        name = constant(tensor<Index>({values.size()}, values));
    }
    return name;
}

Name Graph::batch_size() {
    if (batch_size_.empty()) {
        const auto batched = std::ranges::find_if(
            inputs, [](const Port& input) { return !input.shape.empty() && input.shape[0].varies(); });
        batch_size_ = add("Shape", {batched->name}, {{"end", 1}});
    }
    return batch_size_;
}

Name Graph::lengths(const Lengths& values) {
    Integers fixed;
    Integers per_sample;
    for (const Length& length : values) {
        fixed.push_back(length.fixed);
        per_sample.push_back(length.per_sample);
    }
    if (std::ranges::none_of(values, &Length::varies)) {
        return integers(fixed);
    }
    return add("Add", {add("Mul", {batch_size(), integers(per_sample)}), integers(fixed)});
}

Name Graph::reshape(const Name& x, const Lengths& shape) {
    // A constant shape with a -1 in it lets a runtime plan ahead.
    if (std::ranges::count(shape, Length{}) == 0 && std::ranges::count_if(shape, &Length::varies) <= 1) {
        Integers list;
        for (const Length& length : shape) {
            list.push_back(length.varies() ? -1 : length.fixed);
        }
        return add("Reshape", {x, integers(list)});
    }
    return add("Reshape", {x, lengths(shape)}, {{"allowzero", 1}});
}

}  // namespace fluxnn::detail::onnx_export
