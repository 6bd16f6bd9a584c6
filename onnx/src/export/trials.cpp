#include "trials.hpp"

#include <fluxnn/internal/checks.hpp>

#include <numeric>
#include <random>

namespace fluxnn::detail::onnx_export {
namespace {

constexpr std::string_view batch_name = "batch";
/// The first trials take one step each. The rest are scattered, so that they fall on every remainder of the strides.
constexpr std::size_t consecutive_trials = 4;

}  // namespace

Trials::Trials(std::vector<OnnxInput> inputs) : inputs_(std::move(inputs)) {
    if (inputs_.empty()) {
        refuse("expected at least one input");
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
        const OnnxInput& input = inputs_[i];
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
    std::minstd_rand scatter;  // NOLINT(bugprone-random-generator-seed): the same model must give the same file
    for (Axis& axis : axes_) {
        const Index multiple = axis.rule.multiple;
        const Index given = axis.given / multiple;
        const Index most = axis.rule.longest.value_or(std::numeric_limits<Index>::max()) / multiple;
        const Index least = std::min(given, std::max<Index>(most / 2, 1));
        Integers lengths;
        for (std::size_t trial = 0; trial < count(); ++trial) {
            const std::size_t reach = axis.rule.name == batch_name || trial % 2 == 0 ? 100 : 4096;
            const auto steps = static_cast<Index>(trial < consecutive_trials ? trial : scatter() % reach);
            lengths.push_back((least + (given - least + steps) % (most - least + 1)) * multiple);
        }
        axis.length = Length::sampled(std::move(lengths));
    }
}

void Trials::add(std::size_t input, const OnnxAxis& rule) {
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

bool Trials::has_only_a_batch() const {
    return std::ranges::all_of(axes_, [](const Axis& axis) { return axis.rule.name == batch_name; });
}

/// Even without a dynamic axis, further runs show a constant that is random.
std::size_t Trials::count() const { return axes_.empty() ? 3 : has_only_a_batch() ? 8 : 40; }

std::vector<OnnxInput> Trials::inputs(std::size_t trial) const {
    std::vector<OnnxInput> inputs = inputs_;
    for (const Axis& axis : axes_) {
        for (const auto& [input, place] : axis.places) {
            inputs[input].shape[place] = axis.length.at(trial);
        }
    }
    return inputs;
}

std::string Trials::sizes(std::size_t trial) const {
    std::string list;
    for (const Axis& axis : axes_) {
        list += text(list.empty() ? "" : ", ", axis.rule.name, axis.rule.name == batch_name ? " size " : " ",
                     axis.length.at(trial));
    }
    return axes_.empty() ? text("run ", trial + 1) : list;
}

std::string Trials::name_of(const Length& length) const {
    const auto found = std::ranges::find(axes_, length, &Axis::length);
    return found == axes_.end() ? "" : found->rule.name;
}

std::string Trials::remedy() const {
    return axes_.empty()        ? ""
           : has_only_a_batch() ? " To export for one batch size, set .batched = false on the inputs."
                                : " Give the dynamic axis a .multiple or a .longest, or leave it fixed.";
}

}  // namespace fluxnn::detail::onnx_export
