// Captures a model for all the lengths that it takes, and maps each node of its graph to ONNX.
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/capture.hpp>
#include <fluxnn/internal/model_inputs.hpp>
#include <fluxnn/internal/recurrence.hpp>

#include "mappings.hpp"

namespace fluxnn {

using namespace detail;
using namespace detail::onnx_export;

namespace {

std::vector<Name> output_names(const std::vector<Name>& given, std::size_t count) {
    if (!given.empty() && given.size() != count) {
        refuse("the model has ", count, count == 1 ? " output" : " outputs", ", and ", given.size(),
               " names were given");
    }
    std::vector<Name> names = given;
    while (names.size() < count) {
        names.push_back(count == 1 ? "output" : text("output_", names.size()));
    }
    return names;
}

/// Emits simpler ops in place of one that has no translation.
bool rewrite(const OpCall& call) {
    if (call.as<op::Overwrite>()) {
        refuse(
            "copyto has no ONNX mapping. Build the result with cat, stack or where, and keep state outside the model.");
    }
    // ONNX Runtime's recurrent kernels take only float32.
    if (const auto* how = call.as<op::Recur>(); how != nullptr && call.result().dtype() == DType::float64) {
        const Operands& in = call.inputs;
        const RecurrentOperands given{how->cell, in[0], in[1], in[2], in[3], in[4], in[5], how->reverse};
        const Recurred result = recur_in_steps(given, usual_step(given.cell, given.weight, given.bias));
        for (std::size_t i = 0; const Tensor& y : {result.outputs, result.hidden, result.memory}) {
            if (const Tensor& output = call.outputs[i++]; !output.is_none()) {
                emit(call.name, op::Copy{}, output, y);
            }
        }
        return true;
    }
    const auto* formula = call.as<op::Evaluate>();
    return (formula != nullptr ? formula->formula != BuiltinFormula::moments : call.as<op::BatchNorm>() != nullptr) &&
           expand(call);
}

Graph capture_model(const Layer& outline, const Tensors& inputs) {
    const std::uint64_t first_id = next_tensor_id();
    Listener listener(Device::shape_only(), false, rewrite);
    const Tensors outputs = ignore_derivatives([&] { return outline.apply(inputs); });
    if (const auto none = std::ranges::find_if(outputs, &Tensor::is_none); none != outputs.end()) {
        refuse("output ", none - outputs.begin(), " of the model is a \"none\" tensor");
    }
    if (outputs.empty()) {
        refuse("the model returned no tensor");
    }
    Graph graph = simplified(listener.finish(inputs, outputs));
    for (const GraphBuffer& buffer : graph.buffers) {
        if (const Tensor& x = buffer.source; !x.is_none() && x.device() == Device::shape_only() && x.id() >= first_id) {
            refuse("a tensor that no op has made has no ONNX mapping");
        }
    }
    return graph;
}

/// Names the graph's inputs and weights. `outline` is the model's copy on shapes, whose tensors stand for the weights.
std::vector<Name> declare(Writer& writer, const Layer& model, const Layer& outline) {
    const Graph& graph = writer.dynamic.graph();
    std::vector<Name> names(graph.buffers.size());
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
        const Tensor& x = graph.inputs[i];
        writer.reserve(names[buffer_of(x)] = writer.signature.inputs()[i].name);
        writer.add_input(names[buffer_of(x)], x.dtype(), writer.dynamic.shape(x));
    }
    std::map<std::uint64_t, std::size_t> places;  // a shared weight goes by its first path
    for (std::size_t i = 0; const NamedTensor& stand_in : named_tensors(outline)) {
        places.try_emplace(stand_in.value.id(), i++);
    }
    const std::vector<NamedTensor> weights = named_tensors(model);
    for (std::size_t i = 0; i < names.size(); ++i) {
        const Tensor& source = graph.buffers[i].source;
        if (const auto found = source.is_none() ? places.end() : places.find(source.id()); found != places.end()) {
            const auto& [path, values, trainable] = weights[found->second];
            writer.reserve(names[i] = path);
            writer.initializers.push_back({path, values, trainable ? "parameter" : "buffer"});
        }
    }
    return names;
}

/// An int64 0, which a runtime fails to compute if a length is outside the checked range; or nothing if none can be.
Name range_guard(Writer& writer) {
    Name guard;
    const auto demand = [&](const Name& is_wrong, const std::string& rule) {
        // The index is out of range for a wrong length, and the runtime's error has the node's name in it.
        const std::vector<Name> look_up{writer.integers({0}), writer.cast(is_wrong, DType::int64)};
        const Name zero = writer.add("Gather", look_up, {}, {writer.fresh_name(rule)})[0];
        guard = guard.empty() ? zero : writer.add("Add", {guard, zero});
    };
    for (std::size_t axis = 0; axis < writer.dynamic.ranges().size(); ++axis) {
        const OnnxAxis& rule = writer.signature.rule(axis);
        const DynamicGraph::Range& range = writer.dynamic.ranges()[axis];
        const auto compared = [&](const char* type, Index number) {
            return writer.add(type, {writer.lengths({writer.dynamic.axis_length(axis)}), writer.integers({number})});
        };
        if (range.shortest > rule.multiple) {
            demand(compared("Less", range.shortest), text(rule.name, "_must_be_at_least_", range.shortest));
        }
        if (range.longest < DynamicAxis::unlimited) {
            demand(compared("Greater", range.longest), text(rule.name, "_must_be_at_most_", range.longest));
        }
        if (rule.multiple > 1) {
            demand(writer.add("Greater", {compared("Mod", rule.multiple), writer.integers({0})}),
                   text(rule.name, "_must_be_a_multiple_of_", rule.multiple));
        }
    }
    return guard;
}

void write_model(const std::filesystem::path& path, const Layer& model, const Layer& outline, Writer writer,
                 const std::vector<Name>& given_outputs) {
    const Graph& graph = writer.dynamic.graph();
    const std::vector<Name> outputs = output_names(given_outputs, graph.outputs.size());
    std::ranges::for_each(outputs, [&](const Name& name) { writer.reserve(name); });
    std::vector<Name> names = declare(writer, model, outline);
    const Name guard = range_guard(writer);
    writer.needs_opset_18 = needs_opset_18(graph);
    const std::vector<Name> results = write_graph(writer, graph, std::move(names));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        if (guard.empty()) {
            writer.add("Identity", {results[i]}, {}, {outputs[i]});
        } else {
            const Name shape = writer.add("Add", {writer.add("Shape", {results[i]}), guard});
            writer.add("Reshape", {results[i], shape}, {{"allowzero", 1}}, {outputs[i]});
        }
        writer.add_output(outputs[i], graph.outputs[i]);
    }
    writer.save(path);
}

}  // namespace

void export_onnx(const std::filesystem::path& path, const Layer& model, const Shape& input,
                 const InputOptions& options) {
    const DType dtype = input_types("export_onnx", 1, options, usual_input_type(model)).front();
    export_onnx(path, model, OnnxSignature{.inputs = {{.shape = input, .dtype = dtype}}});
}

void export_onnx(const std::filesystem::path& path, const Layer& model, const OnnxSignature& signature) {
    const Signature checked(signature.inputs, usual_input_type(model));
    const Layer outline = to(model, Device::shape_only());
    testmode(outline);
    try {
        const DynamicGraph dynamic(checked.axes(), checked.samples(), [&](const Integers& lengths) {
            return capture_model(outline, checked.inputs_at(lengths));
        });
        write_model(path, model, outline, Writer(checked, dynamic), signature.outputs);
    } catch (const Disagreement& found) {
        checked.refuse_for(found);
    }
}

}  // namespace fluxnn
