#include "recording.hpp"

#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/recurrence.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <map>

namespace fluxnn::detail::onnx_export {
namespace {

class Recorder final : public ShapeListener {
public:
    Index add(const Tensor& x, Step::Kind kind, std::string_view name, Tensor values = {}) {
        steps.push_back({kind, std::string(name), x.shape(), x.dtype(), {}, op::Copy{}, std::move(values)});
        return places_[key_of(x)] = std::ssize(steps) - 1;
    }

    /// A tensor with data cannot depend on the inputs, which have none, so it is a constant. One without data that no
    /// op reported is not.
    Index place_of(const Tensor& x) {
        if (x.is_none()) {
            return absent;
        }
        if (const auto found = places_.find(key_of(x)); found != places_.end()) {
            return found->second;
        }
        return x.device() == Device::shape_only() ? add(x, Step::Kind::unmapped, "a tensor that no op has made")
                                                  : add(x, Step::Kind::constant, "", copy_to_device(x, Device::cpu()));
    }

    void hear(const OpCall& call) override {
        const Tensor& result = call.result();
        if (call.as<op::Overwrite>() != nullptr) {
            refuse(
                "copyto has no ONNX mapping. Build the result with cat, stack or where, and keep state outside the "
                "model.");
        }
        std::vector<Index> inputs;
        inputs.reserve(call.inputs.size());
        for (const Tensor& input : call.inputs) {
            inputs.push_back(place_of(input));
        }
        // ONNX has neither layouts nor devices.
        if (call.as<op::Copy>() != nullptr && result.dtype() == call.inputs[0].dtype()) {
            places_[key_of(result)] = inputs[0];
            return;
        }
        for (const Tensor& output : call.outputs) {
            if (&output == &result) {
                add(output, Step::Kind::op, call.name);
                steps.back().inputs = inputs;
                steps.back().op = call.op;
            } else if (!output.is_none() && call.as<op::Recur>() != nullptr) {
                add(output, Step::Kind::further_result, call.name);
                steps.back().inputs = {place_of(result)};
                steps.back().which = &output - &result - 1;
            } else if (!output.is_none()) {
                add(output, Step::Kind::unmapped, text("a second result of ", call.name));
            }
        }
    }

    std::vector<Step> steps;

private:
    using Key = std::pair<std::uint64_t, std::uint64_t>;
    /// A constant that was overwritten between two uses is two constants.
    static Key key_of(const Tensor& x) { return {x.id(), version_of(x)}; }

    std::map<Key, Index> places_;
};

Recording without_unused(Recording all) {
    std::vector<bool> used(all.steps.size());
    for (const Index output : all.outputs) {
        used[output] = true;
    }
    for (Index place = std::ssize(all.steps) - 1; place >= 0; --place) {
        for (const Index input : all.steps[place].inputs) {
            if (used[place] && input != absent) {
                used[input] = true;
            }
        }
    }
    Recording kept;
    std::vector<Index> new_places(all.steps.size());
    const auto renumbered = [&](std::vector<Index> places) {
        for (Index& place : places) {
            place = place == absent ? absent : new_places[place];
        }
        return places;
    };
    for (std::size_t place = 0; place < all.steps.size(); ++place) {
        Step& step = all.steps[place];
        if (used[place] || step.kind == Step::Kind::input) {
            step.inputs = renumbered(step.inputs);
            new_places[place] = std::ssize(kept.steps);
            kept.steps.push_back(std::move(step));
        }
    }
    kept.outputs = renumbered(all.outputs);
    return kept;
}

}  // namespace

Recording record_model(const Layer& model, const std::vector<OnnxInput>& inputs) {
    const Layer outline = to(model, Device::shape_only());
    testmode(outline);

    Recorder recorder;
    Tensors values;
    for (const OnnxInput& input : inputs) {
        values.push_back(empty(input.shape, input.dtype.value_or(DType::float32), Device::shape_only()));
        recorder.add(values.back(), Step::Kind::input, input.name);
    }
    const std::vector<NamedTensor> weights = named_tensors(model);
    const std::vector<NamedTensor> stand_ins = named_tensors(outline);
    // Backwards, so that a shared weight goes by its first path.
    for (std::size_t i = weights.size(); i-- > 0;) {
        recorder.add(stand_ins[i].value, Step::Kind::weight, weights[i].path, weights[i].value);
        recorder.steps.back().trainable = weights[i].trainable;
    }

    // ONNX Runtime's recurrent kernels take only float32, so float64 is written out step by step.
    std::optional<RecurrenceAsOneOp> single_nodes;
    if (std::ranges::count(weights, DType::float64, [](const NamedTensor& x) { return x.value.dtype(); }) == 0) {
        single_nodes.emplace();
    }
    std::vector<Index> outputs;
    for (const Tensor& output : ignore_derivatives([&] { return outline.apply(values); })) {
        if (output.is_none()) {
            refuse("output ", outputs.size(), " of the model is a \"none\" tensor");
        }
        outputs.push_back(recorder.place_of(output));
    }
    if (outputs.empty()) {
        refuse("the model returned no tensor");
    }
    return without_unused({std::move(recorder.steps), std::move(outputs)});
}

}  // namespace fluxnn::detail::onnx_export
