#include "program.hpp"

#include <fluxnn/internal/output.hpp>

#include <cmath>

#include "mappings.hpp"

namespace fluxnn::detail::onnx_export {
namespace {

bool same_structure(const Step& a, const Step& b) {
    return a.kind == b.kind && a.name == b.name && a.dtype == b.dtype && a.inputs == b.inputs &&
           a.shape.size() == b.shape.size() && a.op.index() == b.op.index();
}

/// The op without what may differ between recordings.
Op settings_of(Op op) {
    if (auto* slice = std::get_if<op::Slice>(&op)) {
        slice->first = 0;
    } else if (auto* map = std::get_if<op::IndexMap>(&op)) {
        map->length = 0;
    } else if (auto* fill = std::get_if<op::Fill>(&op)) {
        fill->value = 0;
    }
    return without_window_lengths(op);
}

double number_in(const Step& step) {
    return std::visit(Overloaded{[](const op::Slice& slice) { return static_cast<double>(slice.first); },
                                 [](const op::IndexMap& map) { return static_cast<double>(map.length); },
                                 [](const op::Fill& fill) { return fill.value.as<double>(); },
                                 [](const auto& /*other*/) { return 0.0; }},
                      step.op);
}

bool same_values(const Tensor& a, const Tensor& b) {
    return a.shape() == b.shape() && HostBytes("export_onnx", a).view() == HostBytes("export_onnx", b).view();
}

/// What messages call each step. A constant goes by the first op that reads it, to tell the user where it is.
std::vector<std::string> titles_in(const Recording& recording) {
    const std::vector<Step>& steps = recording.steps;
    std::vector<std::string> titles(steps.size(), "an output");
    for (std::size_t place = steps.size(); place-- > 0;) {
        const Step& step = steps[place];
        const bool is_constant = step.kind == Step::Kind::constant || step.as<op::Fill>() != nullptr;
        titles[place] = is_constant ? "a constant for " + titles[place] : step.name;
        for (const Index input : step.inputs) {
            if (input != absent) {
                titles[input] = step.name;
            }
        }
    }
    return titles;
}

/// What one step was in each recording.
struct Samples {
    std::vector<Shape> shapes;
    std::vector<double> numbers;
};

class Merger {
public:
    Merger(const Layer& model, const Trials& trials)
        : model_(model), trials_(trials), first_(record_model(model, trials.inputs(0))), titles_(titles_in(first_)) {
        samples_.resize(first_.steps.size());
    }

    Program merge() {
        for (const Step& step : first_.steps) {
            if (step.kind == Step::Kind::unmapped) {
                refuse(step.name, " has no ONNX mapping");
            }
        }
        add(first_, 0);
        for (std::size_t trial = 1; trial < trials_.count(); ++trial) {
            add(recorded(trial), trial);
        }
        Program program{{}, first_.outputs};
        for (std::size_t place = 0; place < samples_.size(); ++place) {
            program.instructions.push_back(merged(place));
        }
        return program;
    }

private:
    Recording recorded(std::size_t trial) const {
        try {
            return record_model(model_, trials_.inputs(trial));
        } catch (const Error& error) {
            refuse("the model fails at ", trials_.sizes(trial), '.', trials_.remedy(), ' ', error.what());
        }
    }

    void add(const Recording& other, std::size_t trial) {
        const std::string where =
            text(" at ", trials_.sizes(0), " and at ", trials_.sizes(trial), '.', trials_.remedy());
        if (other.outputs != first_.outputs || !std::ranges::equal(first_.steps, other.steps, same_structure)) {
            refuse("the model runs different ops", where);
        }
        for (std::size_t place = 0; place < samples_.size(); ++place) {
            const Step& a = first_.steps[place];
            const Step& b = other.steps[place];
            if (trial > 0 && a.kind == Step::Kind::constant && !same_values(a.values, b.values)) {
                refuse(titles_[place], ", of shape ", a.shape, ", differs between two runs: it is random, or it ",
                       "depends on a dynamic axis. If so, make it on the input's device, with zeros or arange.",
                       trials_.remedy());
            }
            if (settings_of(a.op) != settings_of(b.op)) {
                refuse("the padding or another argument of ", a.name, " differs", where);
            }
            samples_[place].shapes.push_back(b.shape);
            samples_[place].numbers.push_back(number_in(b));
        }
    }

    Instruction merged(std::size_t place) const {
        const auto& [shapes, numbers] = samples_[place];
        Instruction instruction{first_.steps[place], titles_[place], {}};
        Integers values(shapes.size());
        for (Index axis = 0; axis < shapes[0].size(); ++axis) {
            std::ranges::transform(shapes, values.begin(), [&](const Shape& shape) { return shape[axis]; });
            instruction.shape.push_back(Length::sampled(values));
        }
        const auto is_first = [first = op::Fill{numbers[0]}](double number) { return op::Fill{number} == first; };
        if (instruction.step.as<op::Fill>() != nullptr && std::ranges::all_of(numbers, is_first)) {
            return instruction;
        }
        const auto is_whole = [](double x) { return std::abs(x) < 0x1p53 && x == std::round(x); };
        instruction.is_reciprocal = !std::ranges::all_of(numbers, is_whole);
        for (std::size_t i = 0; i < numbers.size(); ++i) {
            const double whole = instruction.is_reciprocal ? std::round(1 / numbers[i]) : numbers[i];
            if (!is_whole(whole) || (instruction.is_reciprocal && 1 / whole != numbers[i])) {
                refuse_length(instruction, trials_);
            }
            values[i] = static_cast<Index>(whole);
        }
        instruction.number = Length::sampled(values);
        return instruction;
    }

    const Layer& model_;
    const Trials& trials_;
    Recording first_;
    std::vector<std::string> titles_;
    std::vector<Samples> samples_;
};

}  // namespace

Program traced_program(const Layer& model, const Trials& trials) { return Merger(model, trials).merge(); }

void refuse_length(const Instruction& instruction, const Trials& trials) {
    refuse(instruction.title, " changes from run to run, or depends on a dynamic axis in a way that cannot be written.",
           trials.remedy());
}

}  // namespace fluxnn::detail::onnx_export
