// Records a model at several shapes, merges the recordings, and maps each step to ONNX.
#include <fluxnn/internal/model_inputs.hpp>
#include <fluxnn/internal/tensors.hpp>

#include "mappings.hpp"

namespace fluxnn {

using namespace detail;
using namespace detail::onnx_export;

namespace {

std::vector<OnnxInput> with_types(std::vector<OnnxInput> inputs, const Layer& model) {
    const DType usual = usual_input_type(model);
    for (OnnxInput& input : inputs) {
        input.dtype = input.dtype.value_or(usual);
    }
    return inputs;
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
        case Step::Kind::weight:
            graph.initializers.push_back({step.name, step.values, step.trainable ? "parameter" : "buffer"});
            return step.name;
        case Step::Kind::constant: return graph.constant(step.values);
        case Step::Kind::further_result: return graph.further_results.at(earlier[step.inputs[0]]).at(step.which);
        default: break;
    }
    Site at{graph, program, instruction, earlier, {}};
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

Graph graph_of(const Program& program, const Trials& trials, const std::vector<Name>& outputs) {
    Graph graph(trials);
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
        graph.current = &instruction;
        values.push_back(add_step(graph, program, instruction, values));
        graph.offer_lengths(values.back(), instruction.shape);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        const Instruction& result = program.instructions[program.outputs[i]];
        graph.nodes.push_back({"Identity", {values[program.outputs[i]]}, {outputs[i]}});
        graph.outputs.push_back({outputs[i], result.step.dtype, result.shape});
    }
    graph.update_nodes();
    graph.prune();
    return graph;
}

}  // namespace

void export_onnx(const std::filesystem::path& path, const Layer& model, const Shape& input,
                 const InputOptions& options) {
    const DType dtype = input_types("export_onnx", 1, options, usual_input_type(model)).front();
    export_onnx(path, model, OnnxSignature{.inputs = {{.shape = input, .dtype = dtype}}});
}

void export_onnx(const std::filesystem::path& path, const Layer& model, const OnnxSignature& signature) {
    const Trials trials(with_types(signature.inputs, model));
    const Program program = traced_program(model, trials);
    write_file(path, graph_of(program, trials, output_names(signature.outputs, program.outputs.size())));
}

}  // namespace fluxnn
