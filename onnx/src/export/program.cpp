#include "program.hpp"

#include <fluxnn/internal/output.hpp>

namespace fluxnn::detail::onnx_export {
namespace {

constexpr std::string_view remedy = " To export for one batch size, set .batched = false on the inputs.";

bool same_structure(const Step& a, const Step& b) {
    return a.kind == b.kind && a.name == b.name && a.dtype == b.dtype && a.inputs == b.inputs &&
           a.shape.size() == b.shape.size() && a.op.index() == b.op.index();
}

std::optional<double> number_in(const Step& step) {
    if (const auto* surround = step.as<op::Surround>()) {
        return surround->value.value.as<double>();
    }
    const auto* fill = step.as<op::Fill>();
    return fill != nullptr ? std::optional(fill->value.as<double>()) : std::nullopt;
}

/// Only where a slice starts may depend on the batch size.
bool same_arguments(const Step& a, const Step& b) {
    const auto* slice = a.as<op::Slice>();
    return slice != nullptr ? slice->axis == b.as<op::Slice>()->axis && slice->step == b.as<op::Slice>()->step
                            : a.op == b.op;
}

bool same_values(const Tensor& a, const Tensor& b) {
    return a.shape() == b.shape() && HostBytes("export_onnx", a).view() == HostBytes("export_onnx", b).view();
}

/// The first op that reads this step, to tell the user where it is.
std::string reader_of(const Recording& recording, Index place) {
    const auto reader = std::ranges::find_if(
        recording.steps, [&](const Step& step) { return std::ranges::count(step.inputs, place) > 0; });
    return reader == recording.steps.end() ? "an output" : reader->name;
}

void check_same_step(const Recording& first, const Recording& other, Index place) {
    const Step& a = first.steps[place];
    const Step& b = other.steps[place];
    const std::string sizes = text("batch sizes ", first.batch, " and ", other.batch);
    if (a.kind == Step::Kind::constant && !same_values(a.values, b.values)) {
        refuse("a constant of shape ", a.shape, " for ", reader_of(first, place),
               " differs between two runs: it is random, or it depends on the batch size. If only its shape does, make "
               "it on the input's device.",
               remedy);
    }
    if (const auto number = number_in(a); number && op::Fill{*number} != op::Fill{*number_in(b)}) {
        refuse("a constant for ", a.as<op::Fill>() != nullptr ? reader_of(first, place) : a.name,
               " depends on the batch size, or changes from run to run: it is ", *number, " and ", *number_in(b),
               " at ", sizes, '.', remedy);
    }
    if (!same_arguments(a, b)) {
        refuse("an argument of ", a.name, " depends on the batch size: it differs at ", sizes, '.', remedy);
    }
}

/// `numbers_of` gives a list from a step.
template <class Numbers>
Lengths fitted(const std::vector<Recording>& recordings, Index place, const Numbers& numbers_of) {
    const Step& step = recordings[0].steps[place];
    Lengths lengths;
    for (Index i = 0; i < numbers_of(step).size(); ++i) {
        const auto at = [&](const Recording& recording) { return numbers_of(recording.steps[place])[i]; };
        const Index per_sample = at(recordings[1]) - at(recordings[0]);
        const Length length{at(recordings[0]) - per_sample * recordings[0].batch, per_sample};
        for (const Recording& recording : recordings) {
            if (at(recording) != length.fixed + per_sample * recording.batch) {
                refuse("a length in ", step.name, " depends on the batch size N, but is not a N + b.", remedy);
            }
        }
        lengths.push_back(length);
    }
    return lengths;
}

}  // namespace

Program merge(const std::vector<Recording>& recordings) {
    const Recording& first = recordings.front();
    for (const Step& step : first.steps) {
        if (step.kind == Step::Kind::unmapped) {
            refuse(step.name, " has no ONNX mapping");
        }
    }
    for (const Recording& other : recordings) {
        if (other.outputs != first.outputs || !std::ranges::equal(first.steps, other.steps, same_structure)) {
            refuse("the model runs different ops at batch sizes ", first.batch, " and ", other.batch, '.', remedy);
        }
    }
    Program program{{}, first.outputs};
    for (Index place = 0; place < std::ssize(first.steps); ++place) {
        for (std::size_t i = 1; i < recordings.size(); ++i) {
            check_same_step(first, recordings[i], place);
        }
        program.instructions.push_back(
            {first.steps[place], fitted(recordings, place, [](const Step& step) { return step.shape; }),
             fitted(recordings, place, [](const Step& step) {
                 return Ints(step.as<op::Slice>() != nullptr ? step.as<op::Slice>()->first : 0);
             })[0]});
    }
    return program;
}

}  // namespace fluxnn::detail::onnx_export
