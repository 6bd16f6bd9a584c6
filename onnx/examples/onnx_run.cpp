// Prints what an .onnx file needs, runs it, and times it.
//
//   onnx_run model.onnx                                   (random inputs, with 1 on each dynamic axis)
//   onnx_run model.onnx --axis batch_size=4 --axis sequence_length=128
//   onnx_run model.onnx --input image.npy --save outputs.npz
#include <CLI/CLI.hpp>
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/onnx.hpp>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>

using namespace fluxnn;

namespace {

struct Flags {
    std::string model;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::vector<std::pair<std::string, std::int64_t>> axes;
    std::int64_t length = 1;
    std::string save;
    int calls = 20;
};

void describe(const OnnxModel& model) {
    for (const OnnxPort& port : model.inputs()) {
        std::cout << "input      " << port << '\n';
    }
    for (const OnnxPort& port : model.outputs()) {
        std::cout << "output     " << port << '\n';
    }
    std::cout << "operators ";
    for (const auto& [name, count] : model.operators()) {
        std::cout << ' ' << name << " (" << count << ')';
    }
    std::int64_t parameters = 0;
    for (const Tensor& weight : trainables(model)) {
        parameters += weight.size();
    }
    std::cout << "\nparameters " << parameters << '\n';
}

/// Integers are 1, which serves as a token and as a mask.
Tensor made_up_input(const OnnxPort& port, const Flags& flags) {
    if (!port.shape) {
        throw ArgumentError(port.name, "the file gives it no shape, so pass it with --input");
    }
    const std::map<std::string, std::int64_t> lengths(flags.axes.begin(), flags.axes.end());
    Shape shape = *port.shape;
    for (std::int64_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] < 0) {
            const auto given = lengths.find(port.axis_names[axis]);
            shape[axis] = given != lengths.end() ? given->second : axis == 0 ? 1 : flags.length;
        }
    }
    return is_floating(*port.dtype) ? randn(shape, {.dtype = port.dtype}) : ones(shape, {.dtype = port.dtype});
}

Tensors inputs_for(const OnnxModel& model, const Flags& flags) {
    const std::vector<OnnxPort> ports = model.inputs();
    for (const auto& axis : flags.axes) {
        const auto has_it = [&](const OnnxPort& port) { return std::ranges::count(port.axis_names, axis.first) > 0; };
        if (std::ranges::none_of(ports, has_it)) {
            throw ArgumentError("--axis", "no input has an axis named " + axis.first);
        }
    }
    Tensors inputs(std::max(ports.size(), flags.inputs.size()));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        inputs[i] = i < flags.inputs.size() ? read_npy(flags.inputs[i]) : made_up_input(ports[i], flags);
    }
    return inputs;
}

template <class Call>
double median_milliseconds(int calls, const Call& call) {
    std::vector<double> times(calls);
    for (double& time : times) {
        const auto start = std::chrono::steady_clock::now();
        call();
        time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
}

void time_predictor(const OnnxModel& model, const Tensors& inputs, int calls) {
    std::vector<Shape> shapes;
    PredictorOptions options{.threads = thread_count()};
    for (const Tensor& x : inputs) {
        shapes.push_back(x.shape());
        options.dtypes.push_back(x.dtype());
    }
    try {
        Predictor predict(model, shapes, options);
        const double time = median_milliseconds(calls, [&] { predict.apply(inputs); });
        std::cout << "Predictor  " << time << " ms\n";
    } catch (const ArgumentError& error) {
        std::cout << "no Predictor: " << error.what() << '\n';  // as when a shape depends on values
    }
}

void run(const Flags& flags) {
    const OnnxModel model = import_onnx(flags.model, {.outputs = flags.outputs});
    describe(model);
    const Tensors inputs = inputs_for(model, flags);
    const Tensors outputs = model.apply(inputs);
    TensorMap named;
    for (std::size_t i = 0; const OnnxPort& port : model.outputs()) {
        named[port.name] = outputs[i++];
        std::cout << port.name << " = " << named[port.name] << '\n';
    }
    if (!flags.save.empty()) {
        write_npz(flags.save, named);
    }
    const double time = median_milliseconds(flags.calls, [&] { model.apply(inputs); });
    std::cout << "op by op   " << time << " ms\n";
    time_predictor(model, inputs, flags.calls);
}

}  // namespace

int main(int argc, char** argv) {
    Flags flags;
    CLI::App app("Prints what an ONNX file needs, runs it on the CPU, and times it.");
    app.add_option("model", flags.model, "An .onnx file")->required();
    app.add_option("--input", flags.inputs, "An .npy file for each input in turn; the rest are made up");
    app.add_option("--axis", flags.axes, "NAME=LENGTH, for a dynamic axis")->delimiter('=');
    app.add_option("--length", flags.length, "Of the other dynamic axes, but for axis 0")->capture_default_str();
    app.add_option("--output", flags.outputs, "Named values at which to cut the graph");
    app.add_option("--save", flags.save, "Write the outputs to this .npz file");
    app.add_option("--calls", flags.calls, "How many to time")->check(CLI::PositiveNumber)->capture_default_str();
    CLI11_PARSE(app, argc, argv);

    try {
        run(flags);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
