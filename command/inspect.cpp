#include <fluxnn/internal/engine.hpp>
#include <fluxnn/internal/safetensors.hpp>

#include <iostream>

#include "command.hpp"

namespace fluxnn::command {

using namespace detail;

namespace {

void inspect_checkpoint(const Input& input) {
    const SafetensorsHeader header = read_safetensors_header(input);
    verify_checksum(input, header);
    Index numbers = 0;
    for (const auto& [name, entry] : header.entries) {
        std::cout << "array      " << quote(name, name.size()) << ": " << entry.dtype << ' ' << entry.shape << '\n';
        numbers += element_count(entry.shape);
    }
    for (const auto& [key, value] : header.metadata) {
        std::cout << "metadata   " << quote(key) << ": " << quote(value) << '\n';
    }
    std::cout << "numbers    " << numbers << '\n';
}

std::string shape_of(const ModelInput& input, const SavedModel& model) {
    std::string axes;
    for (Index axis = 0; axis < input.shape.size(); ++axis) {
        const Index place = input.lengths[axis];
        axes += text(axis > 0 ? ", " : "",
                     place != ModelInput::fixed ? model.lengths[place].name : text(input.shape[axis]));
    }
    return '(' + axes + ')';
}

void inspect_saved_model(const Input& input) {
    const std::unique_ptr<Engine> engine = load_engine(input, 1, usual_memory_limit);
    const SavedModel& model = *engine->model;
    std::cout << "kind       " << engine->name << "\nprecision  " << model.precision << '\n';
    for (const ModelInput& own : model.inputs) {
        std::cout << "input      " << own.name << ": " << own.dtype << ' ' << shape_of(own, model) << '\n';
    }
    for (const NamedLength& length : model.lengths) {
        const auto name_of = [&](std::size_t term) { return model.lengths[term].name; };
        std::cout << "axis       " << length.name << ": up to " << length.longest
                  << (length.step > 1 ? text(", in steps of ", length.step) : "")
                  << (length.terms.empty() ? "" : ", following " + comma_list(length.terms, name_of)) << '\n';
    }
    for (std::size_t i = 0; i < engine->outputs.size(); ++i) {
        std::cout << "output     " << model.output_names[i] << ": " << engine->outputs[i].dtype << ' '
                  << engine->outputs[i].shape << (model.lengths.empty() ? "" : " at most")
                  << (model.stream ? text(", latency ", model.stream->outputs[i].latency) : "") << '\n';
    }
    std::map<Precision, Index> weights;
    for (const Constant& constant : model.constants) {
        constant.weight ? weights[constant.weight->precision] += constant.values.size() : 0;
    }
    for (const auto& [precision, count] : weights) {
        std::cout << "weights    " << count << ' ' << precision << '\n';
    }
    std::cout << "arena      " << engine->main_plan().arena_bytes() << " bytes\n";
}

}  // namespace

FileKind kind_of(const std::string& path) {
    const Input input(path_of(path));
    // Safetensors begins with the length of its JSON header, which is below 2^32.
    const std::string head = input.head(9);
    if (!head.ends_with(std::string_view("\0\0\0\0{", 5))) {
        return FileKind::onnx;
    }
    return read_safetensors_header(input).metadata.contains(model_format_key) ? FileKind::saved_model
                                                                              : FileKind::checkpoint;
}

void inspect(const Flags& flags) {
    switch (kind_of(flags.model)) {
        case FileKind::saved_model: return inspect_saved_model(Input(path_of(flags.model)));
        case FileKind::checkpoint: return inspect_checkpoint(Input(path_of(flags.model)));
        case FileKind::onnx: return inspect_onnx(flags);
    }
}

}  // namespace fluxnn::command
