// Running and timing a model.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/engine.hpp>
#include <fluxnn/internal/transformed.hpp>

#include <chrono>
#include <iostream>

#include "command.hpp"

namespace fluxnn::command {

using namespace detail;

namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
    return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::unique_ptr<Engine> loaded(const Flags& flags) {
    if (!flags.from.empty() || !flags.to.empty() || !flags.fixed.empty() || flags.precision != Precision::exact) {
        throw ArgumentError(flags.model, "--from, --to, --fix and --precision are for an ONNX file");
    }
    return load_engine(Input(path_of(flags.model)), flags.threads, usual_memory_limit);
}

Tensors inputs_for(const SavedModel& model, const Flags& flags) {
    check_axes_exist(flags.axes, transformed(model.lengths, &NamedLength::name));
    Integers lengths = model.longest_lengths();
    for (const auto& [name, length] : flags.axes) {
        lengths[std::ranges::find(model.lengths, name, &NamedLength::name) - model.lengths.begin()] = length;
    }
    check_file_count(flags, transformed(model.inputs, &ModelInput::name));
    if (!flags.inputs.empty() && !flags.axes.empty()) {
        throw ArgumentError(flags.model, "the .npy files give the lengths, so leave out --axis");
    }
    Tensors inputs;
    for (const ModelInput& input : model.inputs) {
        inputs.push_back(flags.inputs.empty() ? made_up(input.shape_at(lengths), input.dtype)
                                              : read_input(flags.inputs[inputs.size()], input.name, input.dtype));
    }
    return inputs;
}

void time_engine(const Flags& flags, const Tensors& inputs, const Tensors& outputs,
                 FunctionRef<void(Inputs, Outputs)> call) {
    const auto given =
        transformed(inputs, [](const Tensor& x) { return NumberSpan<const void>(memory_of(x), x.size(), x.dtype()); });
    const auto wanted =
        transformed(outputs, [](const Tensor& y) { return NumberSpan<void>(memory_of(y), y.size(), y.dtype()); });
    std::vector<double> times;
    constexpr std::size_t most_calls = 1'000'000;
    for (const auto first = Clock::now();
         times.empty() || (milliseconds_since(first) < 1000 * flags.seconds && times.size() < most_calls);) {
        const auto start = Clock::now();
        call(given, wanted);
        times.push_back(milliseconds_since(start));
    }
    std::ranges::sort(times);
    std::cout << "shapes     " << comma_list(inputs, &Tensor::shape) << "\ncalls      " << times.size()
              << "\nmedian     " << times[times.size() / 2] << " ms\nfastest    " << times[0] << " ms\n";
}

}  // namespace

Tensor made_up(const Shape& shape, DType dtype) {
    static const Rng rng(0);
    return is_floating(dtype) ? randn(shape, {.dtype = dtype, .rng = rng}) : ones(shape, {.dtype = dtype});
}

Tensor read_input(const std::string& path, const std::string& name, DType dtype) {
    const Tensor x = read_npy(path_of(path));
    const Tensor own = cast(x, dtype);
    if (!is_floating(dtype) && x.size() > 0 && !min(cast(own, x.dtype()) == x).item<bool>()) {
        throw ArgumentError(path, text("the input ", quote(name), " is ", dtype, ", which cannot hold its numbers"));
    }
    return dense(own);
}

void check_file_count(const Flags& flags, const std::vector<std::string>& inputs) {
    if (!flags.inputs.empty() && flags.inputs.size() != inputs.size()) {
        throw ArgumentError(flags.model,
                            text("expected a file for each of ", comma_list(inputs), ", got ", flags.inputs.size()));
    }
}

void check_axes_exist(const Lengths& wanted, const std::vector<std::string>& names) {
    for (const auto& [name, length] : wanted) {
        if (std::ranges::count(names, name) == 0) {
            throw ArgumentError("fluxnn", text("no input has an axis named ", name, ". `fluxnn inspect` lists them."));
        }
    }
}

void report(const Flags& flags, const std::vector<std::string>& names, const Tensors& outputs) {
    if (flags.result.ends_with(".npy")) {
        return outputs.size() == 1 ? write_npy(path_of(flags.result), outputs[0])
                                   : throw ArgumentError(flags.result, text("the model has ", outputs.size(),
                                                                            " outputs, so save them as .npz"));
    }
    TensorMap named;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        named[names[i]] = outputs[i];
        if (flags.result.empty()) {
            std::cout << names[i] << " = " << outputs[i] << '\n';
        }
    }
    flags.result.empty() ? void() : write_npz(path_of(flags.result), named);
}

void time_calls(const Flags& flags, PlannedModel& model, const Tensors& inputs) {
    time_engine(flags, inputs, model.apply(inputs), [&](Inputs given, Outputs wanted) { model(given, wanted); });
}

void run(const Flags& flags) {
    if (kind_of(flags.model) == FileKind::onnx) {
        return run_onnx(flags);
    }
    const std::unique_ptr<Engine> engine = loaded(flags);
    const Tensors inputs = inputs_for(*engine->model, flags);
    report(flags, engine->model->output_names,
           engine->model->stream
               ? static_cast<StreamEngine&>(*engine).run_whole(inputs, engine->model->lengths[0].longest)
               : engine->apply(inputs));
}

void time(const Flags& flags) {
    if (kind_of(flags.model) == FileKind::onnx) {
        return time_onnx(flags);
    }
    const auto start = Clock::now();
    const std::unique_ptr<Engine> engine = loaded(flags);
    std::cout << "load       " << milliseconds_since(start) << " ms\n";
    const Tensors inputs = inputs_for(*engine->model, flags);
    engine->model->stream ? void() : engine->resize(transformed(inputs, &Tensor::shape));
    time_engine(flags, inputs, engine->apply(inputs),
                [&](Inputs given, Outputs wanted) { engine->run(given, wanted); });
}

}  // namespace fluxnn::command
