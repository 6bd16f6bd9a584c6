// Records a model at three batch sizes, merges the recordings, and maps each step to ONNX.
#include <fluxnn/internal/tensors.hpp>

#include "mappings.hpp"

namespace fluxnn {

using namespace detail;
using namespace detail::onnx_export;

namespace {

/// The batch size of the batched inputs, or 0 if there are none.
Index given_batch(const std::vector<OnnxInput>& inputs) {
    Index batch = 0;
    for (const OnnxInput& input : inputs) {
        element_count(input.shape);
        if (!input.batched) {
            continue;
        }
        if (input.shape.empty() || input.shape[0] < 1) {
            throw ShapeError("export_onnx", text("expected a batch of at least 1 on axis 0 of \"", input.name,
                                                 "\", got shape ", input.shape));
        }
        if (batch != 0 && input.shape[0] != batch) {
            throw ShapeError("export_onnx", text("the inputs have batches of ", batch, " and ", input.shape[0],
                                                 ". Set .batched = false on one that has no batch axis."));
        }
        batch = input.shape[0];
    }
    return batch;
}

Program traced_program(const Layer& model, std::vector<OnnxInput> inputs) {
    if (inputs.empty()) {
        refuse("expected at least one input");
    }
    const Tensors parameters = trainables(model);
    for (OnnxInput& input : inputs) {
        input.dtype = input.dtype.value_or(parameters.empty() ? DType::float32 : parameters.front().dtype());
    }
    const Index batch = given_batch(inputs);
    std::vector<Recording> recordings{record_model(model, inputs, batch)};
    // Two sizes fix each length's dependence on the batch, and a distant one tests it.
    for (const Index other : {batch + 1, batch + 100}) {
        try {
            recordings.push_back(record_model(model, inputs, other));
        } catch (const Error& error) {
            refuse("the model fails at batch size ", other,
                   ". To export for one size, set .batched = false on the inputs. ", error.what());
        }
    }
    return merge(recordings);
}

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

Name add_step(Graph& graph, const Program& program, const Instruction& instruction, const std::vector<Name>& earlier) {
    const Step& step = instruction.step;
    switch (step.kind) {
        case Step::Kind::input: graph.inputs.push_back({step.name, step.dtype, instruction.shape}); return step.name;
        case Step::Kind::weight: return graph.initializers.emplace_back(step.name, step.values).first;
        case Step::Kind::constant: return graph.constant(step.values);
        default: break;
    }
    Site at{graph, program, instruction, {}};
    for (const Index input : step.inputs) {
        at.in.push_back(input == absent ? "" : earlier[input]);
    }
    return std::visit(
        [&](const auto& how) -> Name {
            if constexpr (requires { translate(how, at); }) {
                return translate(how, at);
            } else {
                refuse(step.name, " has no ONNX mapping");
            }
        },
        step.op);
}

Graph graph_of(const Program& program, const std::vector<Name>& outputs) {
    Graph graph;
    std::vector<Name> fixed_names = outputs;
    for (const Instruction& instruction : program.instructions) {
        if (instruction.step.kind == Step::Kind::input || instruction.step.kind == Step::Kind::weight) {
            fixed_names.push_back(instruction.step.name);
        }
    }
    for (const Name& name : fixed_names) {
        if (name.empty() || !graph.reserve(name)) {
            refuse("every input, output and weight needs a name of its own, and \"", name, "\" is ",
                   name.empty() ? "empty" : "used twice");
        }
    }
    std::vector<Name> values;
    values.reserve(program.instructions.size());
    for (const Instruction& instruction : program.instructions) {
        values.push_back(add_step(graph, program, instruction, values));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        const Instruction& result = program.instructions[program.outputs[i]];
        graph.nodes.push_back({"Identity", {values[program.outputs[i]]}, {outputs[i]}});
        graph.outputs.push_back({outputs[i], result.step.dtype, result.shape});
    }
    return graph;
}

}  // namespace

void export_onnx(const std::filesystem::path& path, const Layer& model, const Shape& input, InputOptions options) {
    export_onnx(path, model, OnnxSignature{.inputs = {{.shape = input, .dtype = options.dtype}}});
}

void export_onnx(const std::filesystem::path& path, const Layer& model, const OnnxSignature& signature) {
    const Program program = traced_program(model, signature.inputs);
    write_file(path, graph_of(program, output_names(signature.outputs, program.outputs.size())));
}

}  // namespace fluxnn
