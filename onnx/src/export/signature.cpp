#include "signature.hpp"

#include <fluxnn/internal/checks.hpp>

#include <numeric>

namespace fluxnn::detail::onnx_export {

constexpr std::string_view batch_name = "batch";

Signature::Signature(std::vector<OnnxInput> inputs, DType usual) : inputs_(std::move(inputs)) {
    if (inputs_.empty()) {
        refuse("expected at least one input");
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
        OnnxInput& input = inputs_[i];
        input.dtype = input.dtype.value_or(usual);
        element_count(input.shape);
        if (input.batched && (input.shape.empty() || input.shape[0] < 1)) {
            throw ShapeError("export_onnx", text("expected a batch of at least 1 on axis 0 of \"", input.name,
                                                 "\", got shape ", input.shape));
        }
        if (input.batched) {
            add(i, {0, std::string(batch_name)});
        }
        for (const OnnxAxis& rule : input.dynamic) {
            add(i, rule);
        }
    }
}

void Signature::add(std::size_t input, const OnnxAxis& rule) {
    const Shape& shape = inputs_[input].shape;
    const std::pair place(input, checked_axis("export_onnx", rule.axis, shape.size()));
    const Index given = shape[place.second];
    const std::string title = text("axis ", place.second, " of \"", inputs_[input].name, '"');
    if (rule.name.empty()) {
        refuse("the dynamic ", title, " needs a name");
    }
    if (std::ranges::any_of(axes_, [&](const Axis& axis) { return std::ranges::count(axis.places, place) > 0; })) {
        refuse(title, " is dynamic twice. Axis 0 is so already, unless .batched is false.");
    }
    constexpr Index longest_given = Index{1} << 40;
    if (given < 1 || given > rule.longest.value_or(given) || given > longest_given || rule.multiple < 1 ||
        given % rule.multiple != 0) {
        throw ShapeError("export_onnx", text("expected a positive multiple of ", rule.multiple, ", at most ",
                                             std::min(rule.longest.value_or(longest_given), longest_given), ", on ",
                                             title, ", got shape ", shape));
    }
    auto axis = std::ranges::find(axes_, rule.name, [](const Axis& known) { return known.rule.name; });
    if (axis == axes_.end()) {
        axis = axes_.insert(axis, {rule, given});
    } else if (axis->given != given) {
        throw ShapeError("export_onnx",
                         rule.name == batch_name
                             ? text("the inputs have batches of ", axis->given, " and ", given,
                                    ". Set .batched = false on one that has no batch axis.")
                             : text("the axes named \"", rule.name, "\" have lengths ", axis->given, " and ", given));
    }
    axis->rule.multiple = std::lcm(axis->rule.multiple, rule.multiple);
    if (rule.longest) {
        axis->rule.longest = std::min(*rule.longest, axis->rule.longest.value_or(*rule.longest));
    }
    axis->places.push_back(place);
}

bool Signature::has_only_a_batch() const {
    return std::ranges::all_of(axes_, [](const Axis& axis) { return axis.rule.name == batch_name; });
}

std::vector<DynamicAxis> Signature::axes() const {
    std::vector<DynamicAxis> axes;
    axes.reserve(axes_.size());
    for (const auto& [rule, given, places] : axes_) {
        axes.push_back({given, rule.multiple, rule.longest.value_or(std::max(DynamicAxis::unlimited, 2 * given)),
                        rule.name == batch_name ? 100 : 4096});
    }
    return axes;
}

/// Even without a dynamic axis, further runs show a constant that is random.
std::size_t Signature::samples() const { return axes_.empty() ? 3 : has_only_a_batch() ? 8 : 24; }

Tensors Signature::inputs_at(const Integers& lengths) const {
    std::vector<OnnxInput> inputs = inputs_;
    for (std::size_t i = 0; i < axes_.size(); ++i) {
        for (const auto& [input, place] : axes_[i].places) {
            inputs[input].shape[place] = lengths[i];
        }
    }
    Tensors outlines;
    for (const OnnxInput& input : inputs) {
        outlines.push_back(empty(input.shape, *input.dtype, Device::shape_only()));
    }
    return outlines;
}

std::string Signature::sizes(const Integers& lengths) const {
    std::string list;
    for (std::size_t i = 0; i < axes_.size(); ++i) {
        const std::string& name = axes_[i].rule.name;
        list += text(i == 0 ? "" : ", ", name, name == batch_name ? " size " : " ",
                     lengths.empty() ? axes_[i].given : lengths[i]);
    }
    return list;
}

void Signature::refuse_for(const Disagreement& found) const {
    const char* remedy = axes_.empty()        ? ""
                         : has_only_a_batch() ? " To export for one batch size, set .batched = false on the inputs."
                                              : " Give the dynamic axis a .multiple or a .longest, or leave it fixed.";
    const std::string other = axes_.empty() ? "another run" : sizes(found.lengths);
    const std::string both = text(" at ", axes_.empty() ? "one run" : sizes({}), " and at ", other, '.', remedy);
    switch (found.kind) {
        case Disagreement::Kind::fails: refuse("the model fails at ", other, '.', remedy, ' ', found.subject);
        case Disagreement::Kind::other_ops: refuse("the model runs different ops", both);
        case Disagreement::Kind::other_argument:
            refuse("the padding or another argument of ", found.subject, " differs", both);
        case Disagreement::Kind::other_constant:
            refuse("a constant for ", found.subject,
                   " differs between two runs: it is random, or it depends on a dynamic ",
                   "axis. If so, make it on the input's device, with zeros or arange.", remedy);
        case Disagreement::Kind::other_number: break;
    }
    refuse(found.subject, " changes from run to run, or depends on a dynamic axis in a way that cannot be written.",
           remedy);
}

}  // namespace fluxnn::detail::onnx_export
