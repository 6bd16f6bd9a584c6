// Runs a copy of a model on tensors that have a shape but no data.
#include <fluxnn/autosize.hpp>
#include <fluxnn/inspect.hpp>
#include <fluxnn/internal/model_inputs.hpp>

#include <iostream>
#include <map>

#include "common.hpp"

namespace fluxnn {

using namespace detail;

namespace {

struct Returned {
    const std::type_info* type;
    std::string shapes;
};

/// What each layer returned, by its address.
using OutputLog = std::multimap<const void*, Returned>;

thread_local OutputLog* output_log = nullptr;  // while `summary` runs

std::string shapes_of(const OutputLog& log, const LayerInfo& layer) {
    // A struct shares its address with its first field, so the type tells them apart. A built-in layer may report as
    // its base class.
    const auto [first, last] = log.equal_range(layer.object);
    const auto found =
        std::find_if(first, last, [&](const auto& entry) { return *entry.second.type == *layer.type_id; });
    return found != last                                ? found->second.shapes
           : first != last && layer.describe != nullptr ? first->second.shapes
                                                        : "";
}

Layer without_data(const Layer& model) {
    Layer copy = to(model, Device::shape_only());
    testmode(copy);
    return copy;
}

Tensors run_on_shapes(std::string_view caller, const Layer& model, const std::vector<Shape>& shapes,
                      const InputOptions& options) {
    const Tensors inputs = inputs_without_data(caller, shapes, options, usual_input_type(model));
    return ignore_derivatives([&] { return model.apply(inputs); });
}

}  // namespace

void detail::report_outputs(const void* layer, const std::type_info& type, std::span<const Tensor> outputs) {
    if (output_log != nullptr) {
        std::string shapes;
        for (const Tensor& output : outputs) {
            shapes += text(shapes.empty() ? "" : " ", output.is_none() ? "none" : text(output.shape()));
        }
        output_log->emplace(layer, Returned{&type, std::move(shapes)});
    }
}

Shape outputsize(const Layer& model, const InputShapes& inputs, const InputOptions& options) {
    const Tensors outputs = run_on_shapes("outputsize", without_data(model), inputs.shapes, options);
    if (outputs.empty()) {
        throw ArgumentError("outputsize", "the model returned no tensor");
    }
    return outputs.front().shape();
}

Chain autosize(const InputShapes& inputs, std::initializer_list<LayerOrMaker> layers, const InputOptions& options) {
    Tensors values = inputs_without_data("autosize", inputs.shapes, options, DType::float32);
    std::vector<Layer> made;
    for (const LayerOrMaker& maker : layers) {
        if (values.empty()) {
            throw ArgumentError("autosize", text("layer ", made.size() - 1, " returned no tensor"));
        }
        made.push_back(maker.make(values.front().shape()));
        values = ignore_derivatives([&] { return without_data(made.back()).apply(values); });
    }
    return made;
}

void summary(std::ostream& out, const Layer& model, const InputShapes& inputs, const InputOptions& options) {
    const Layer copy = without_data(model);
    OutputLog log;
    const Scoped logging(output_log, &log);
    run_on_shapes("summary", copy, inputs.shapes, options);
    print_annotated(out, copy, [&](const LayerInfo& layer) { return shapes_of(log, layer); });
    out << '\n';
}

void summary(const Layer& model, const InputShapes& inputs, const InputOptions& options) {
    summary(std::cout, model, inputs, options);
}

}  // namespace fluxnn
