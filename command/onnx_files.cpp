// What the command does with an ONNX file.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/engine.hpp>
#include <fluxnn/internal/transformed.hpp>
#include <fluxnn/onnx.hpp>

#include <iomanip>
#include <iostream>

#include "command.hpp"

namespace fluxnn::command {

using namespace detail;

namespace {

OnnxModel imported(const Flags& flags) {
    OnnxImportOptions options{.outputs = flags.to, .inputs = flags.from};
    for (const auto& [name, value] : flags.fixed) {
        const std::optional<Index> whole = parse_number<Index>(value);
        const std::optional<double> real = parse_number<double>(value);
        options.fixed.emplace(name, whole  ? OnnxValue(*whole)
                                    : real ? OnnxValue(*real)
                                           : OnnxValue(read_npy(path_of(value))));
    }
    return import_onnx(path_of(flags.model), options);
}

/// An axis that the file does not name goes by its input and its place, as in "x[2]".
std::string axis_name(const OnnxPort& port, Index axis) {
    return port.shape && !port.axis_names[axis].empty() ? port.axis_names[axis] : text(port.name, '[', axis, ']');
}

std::optional<Index> length_in(const Lengths& lengths, const std::string& name) {
    const auto found = std::ranges::find(lengths, name, &Lengths::value_type::first);
    return found != lengths.end() ? std::optional(found->second) : std::nullopt;
}

/// The inputs on which to run a model, and how to plan it.
struct Setting {
    Setting(const OnnxModel& model, const Flags& flags)
        : options{.threads = flags.threads, .precision = flags.precision} {
        const std::vector<OnnxPort> ports = model.inputs();
        check_file_count(flags, transformed(ports, &OnnxPort::name));
        for (const OnnxPort& port : ports) {
            add(port, flags.inputs.empty() ? Tensor() : read_input(flags.inputs[inputs.size()], port.name, *port.dtype),
                flags);
        }
        check_axes_exist(flags.axes, open_axes);
        check_axes_exist(flags.dynamic, open_axes);
    }

    void add(const OnnxPort& port, const Tensor& given, const Flags& flags) {
        if (!port.shape && given.is_none()) {
            throw ArgumentError(port.name, "the file gives it no shape, so pass an .npy file for each input");
        }
        Shape shape = port.shape ? *port.shape : Ints::filled(given.rank(), -1);
        for (Index axis = 0; axis < shape.size(); ++axis) {
            if (shape[axis] >= 0) {
                continue;
            }
            const std::string& name = open_axes.emplace_back(axis_name(port, axis));
            const std::optional<Index> longest = length_in(flags.dynamic, name);
            if (const std::optional<Index> chosen = longest ? longest : length_in(flags.axes, name)) {
                shape[axis] = *chosen;
            } else if (!given.is_none() && axis < given.rank()) {
                shape[axis] = given.shape()[axis];
            } else if (axis == 0 || name.starts_with("batch")) {
                shape[axis] = 1;
            } else {
                throw ArgumentError(port.name, text("axis ", axis, " may have any length. Give one, as in --axis '",
                                                    name, "=128', or pass .npy files."));
            }
            if (longest) {
                options.dynamic.push_back({std::ssize(inputs), axis, name, flags.multiple});
            }
        }
        shapes.push_back(shape);
        options.dtypes.push_back(*port.dtype);
        inputs.push_back(given.is_none() ? made_up(shape, *port.dtype) : given);
    }

    PredictorOptions options;
    std::vector<Shape> shapes;
    Tensors inputs;
    std::vector<std::string> open_axes;
};

void print_error(const std::string& name, const Tensor& actual, const Tensor& expected) {
    std::cout << "error      " << name << ": ";
    if (actual.size() == 0 || !is_floating(actual.dtype())) {
        std::cout << sum(actual != expected).item<Index>() << " of " << actual.size() << " differ\n";
        return;
    }
    const Tensor a = f64(actual);
    const Tensor b = f64(expected);
    std::cout << "at most " << max(where(a == b, 0, abs(a - b))).item<double>() << " in values up to "
              << max(abs(b)).item<double>() << ", cosine " << std::setprecision(7)
              << (sum(a * b) / sqrt(sum(a * a) * sum(b * b))).item<double>() << std::setprecision(6) << '\n';
}

}  // namespace

void inspect_onnx(const Flags& flags) {
    const OnnxModel model = imported(flags);
    for (OnnxPort port : model.inputs()) {
        for (Index axis = 0; axis < std::ssize(port.axis_names); ++axis) {
            port.axis_names[axis] = axis_name(port, axis);
        }
        std::cout << "input      " << port << '\n';
    }
    for (const OnnxPort& port : model.outputs()) {
        std::cout << "output     " << port << '\n';
    }
    const auto with_count = [](const auto& entry) { return text(entry.first, " (", entry.second, ')'); };
    Index parameters = 0;
    std::ranges::for_each(trainables(model), [&](const Tensor& weight) { parameters += weight.size(); });
    std::cout << "operators  " << comma_list(model.operators(), with_count) << "\nparameters " << parameters << '\n';
}

void run_onnx(const Flags& flags) {
    const OnnxModel model = imported(flags);
    const Setting setting(model, flags);
    const ThreadLimit limit(flags.threads);
    // Op by op, it also runs a model whose shapes depend on values.
    report(flags, transformed(model.outputs(), &OnnxPort::name),
           flags.precision == Precision::exact
               ? model.apply(setting.inputs)
               : Predictor(model, setting.shapes, setting.options).apply(setting.inputs));
}

void time_onnx(const Flags& flags) {
    const OnnxModel model = imported(flags);
    const Setting setting(model, flags);
    Predictor predict(model, setting.shapes, setting.options);
    time_calls(flags, predict, setting.inputs);
}

void convert(const Flags& flags) {
    const std::filesystem::path result = path_of(flags.result);
    std::error_code missing;
    if (std::filesystem::equivalent(path_of(flags.model), result, missing) || flags.result.ends_with(".npy")) {
        throw ArgumentError(
            flags.result,
            "it would be overwritten. Name the file to write after the ONNX file, and before any inputs.");
    }
    const OnnxModel model = imported(flags);
    const Setting setting(model, flags);
    const Tensors expected = model.apply(setting.inputs);
    const bool repeats = std::ranges::equal(expected, model.apply(setting.inputs), have_equal_values);
    Tensors actual;
    if (flags.stream_axis) {
        const Streamer stream(model, setting.shapes,
                              {.axis = *flags.stream_axis,
                               .dtypes = setting.options.dtypes,
                               .look_ahead = flags.look_ahead,
                               .precision = flags.precision});
        stream.save(result);
        const std::unique_ptr<Engine> saved = load_engine(Input(result), 1, std::numeric_limits<Index>::max());
        actual = static_cast<StreamEngine&>(*saved).run_whole(setting.inputs, saved->model->lengths[0].longest);
    } else {
        Predictor predict(model, setting.shapes, setting.options);
        actual = Predictor(predict).apply(setting.inputs);
        predict.save(result);
    }
    inspect({.model = flags.result});
    std::cout << "file       " << std::filesystem::file_size(result) << " bytes\n";
    if (!repeats) {
        std::cout << "error      not measured, as the model draws random numbers\n";
    }
    for (std::size_t i = 0; repeats && i < actual.size(); ++i) {
        print_error(model.outputs()[i].name, actual[i], expected[i]);
    }
}

}  // namespace fluxnn::command
