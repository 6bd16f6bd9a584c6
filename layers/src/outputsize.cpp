// Runs a copy of a model on tensors that have a shape but no data.
#include <fluxnn/autosize.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/inspect.hpp>
#include <fluxnn/internal/layer_support.hpp>
#include <fluxnn/internal/model_inputs.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <iostream>
#include <map>

namespace fluxnn {

using namespace detail;

namespace {

/// What each layer returned while one of these lives.
class OutputLog {
public:
    OutputLog() : outer_(std::exchange(active, this)) {}
    ~OutputLog() { active = outer_; }
    OutputLog(const OutputLog&) = delete;
    OutputLog& operator=(const OutputLog&) = delete;

    void add(const void* layer, const std::type_info& type, std::span<const Tensor> outputs) {
        std::string shapes;
        for (const Tensor& output : outputs) {
            shapes += text(shapes.empty() ? "" : " ", output.is_none() ? "none" : text(output.shape()));
        }
        entries_.emplace(layer, Entry{&type, std::move(shapes)});
    }

    std::string shapes_of(const LayerInfo& layer) const {
        // A struct shares its address with its first field, so the type tells them apart. A built-in layer may report
        // as its base class.
        const auto [first, last] = entries_.equal_range(layer.object);
        const auto found =
            std::find_if(first, last, [&](const auto& entry) { return *entry.second.type == *layer.type_id; });
        return found != last                                ? found->second.shapes
               : first != last && layer.describe != nullptr ? first->second.shapes
                                                            : "";
    }

    static inline thread_local OutputLog* active = nullptr;

private:
    struct Entry {
        const std::type_info* type;
        std::string shapes;
    };

    OutputLog* outer_;
    std::multimap<const void*, Entry> entries_;
};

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
    if (OutputLog::active != nullptr) {
        OutputLog::active->add(layer, type, outputs);
    }
}

Shape outputsize(const Layer& model, const InputShapes& inputs, const InputOptions& options) {
    const Tensors outputs = run_on_shapes("outputsize", without_data(model), inputs.shapes, options);
    if (outputs.empty()) {
        throw ArgumentError("outputsize", "the model returned no tensor");
    }
    return outputs.front().shape();
}

Chain autosize(const InputShapes& inputs, std::initializer_list<LayerMaker> layers, const InputOptions& options) {
    Tensors values = inputs_without_data("autosize", inputs.shapes, options, DType::float32);
    std::vector<Layer> made;
    for (const LayerMaker& maker : layers) {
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
    run_on_shapes("summary", copy, inputs.shapes, options);
    print_annotated(out, copy, [&](const LayerInfo& layer) { return log.shapes_of(layer); });
    out << '\n';
}

void summary(const Layer& model, const InputShapes& inputs, const InputOptions& options) {
    summary(std::cout, model, inputs, options);
}

}  // namespace fluxnn
