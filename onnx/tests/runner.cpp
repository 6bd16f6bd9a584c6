// Imports and runs models for the Python tests, many in one process.
//
// Each line of the input is a job, with tabs between its words: a task, a model, a file of arrays, a file for the
// results, and perhaps the values to cut the graph at. Each line of the output is "ok", or an error.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/onnx.hpp>

#include <iostream>
#include <sstream>

using namespace fluxnn;

namespace {

TensorMap outputs_of(const OnnxModel& model, const Tensors& inputs) {
    TensorMap results;
    for (const Tensor& y : model.apply(inputs)) {
        results["output/" + std::to_string(results.size())] = y;
    }
    for (const NamedTensor& weight : named_tensors(model)) {
        results[(weight.trainable ? "parameter/" : "buffer/") + weight.path] = zeros({0});
    }
    return results;
}

/// Of the output, weighted by `dy`, in test mode.
TensorMap gradients_of(const OnnxModel& model, const Tensor& x, const Tensor& dy) {
    testmode(model);
    const Gradients grads = gradient([&](const OnnxModel& m, const Tensor& in) { return sum(m(in) * dy); }, model, x);
    TensorMap results{{"output", model(x)}, {"dx", grads[x]}};
    for (const NamedTensor& weight : named_tensors(model)) {
        if (weight.trainable) {
            results["weight/" + weight.path] = weight.value;
            results["gradient/" + weight.path] = grads[weight.value];
        }
    }
    return results;
}

/// Four steps of Descent(0.01): towards classes if the target is int64, and else by the squared error.
TensorMap losses_of(const OnnxModel& model, const Tensors& inputs, const Tensor& target) {
    const auto loss = [&](const OnnxModel& m) {
        const Tensor y = m.apply(inputs).front();
        return target.dtype() == DType::int64 ? logitcrossentropy(y, target) : mse(y, target);
    };
    TrainStep step(loss, model, setup(Descent(0.01), model));
    Tensors losses(4);
    for (Tensor& value : losses) {
        value = step();
    }
    return {{"losses", stack(losses)}, {"output", model.apply(inputs).front()}};
}

void run_job(const std::vector<std::string>& words, Device device) {
    const std::string& task = words.at(0);
    OnnxModel model = to(import_onnx(words.at(1), {.outputs = {words.begin() + 4, words.end()}}), device);
    TensorMap arrays = read_npz(words.at(2));
    for (auto& [name, value] : arrays) {
        value = to(value, device);
    }
    Tensors inputs;
    while (arrays.contains("input/" + std::to_string(inputs.size()))) {
        inputs.push_back(arrays["input/" + std::to_string(inputs.size())]);
    }
    if (task == "train in float64") {
        model = f64(model);
    } else if (task == "train in test mode") {
        testmode(model);
    }
    write_npz(words.at(3), task == "run"        ? outputs_of(model, inputs)
                           : task == "gradient" ? gradients_of(model, inputs.at(0), arrays.at("dy"))
                                                : losses_of(model, inputs, arrays.at("target")));
}

}  // namespace

int main() {
    const Device device = gpu_available() ? Device::cuda() : Device::cpu();
    for (std::string line; std::getline(std::cin, line);) {
        std::vector<std::string> words;
        std::istringstream parts(line);
        while (std::getline(parts, words.emplace_back(), '\t')) {
        }
        words.pop_back();
        try {
            run_job(words, device);
            std::cout << "ok\n";
        } catch (const Error& error) {
            std::cout << (dynamic_cast<const FileError*>(&error) != nullptr ? "FileError " : "") << error.what()
                      << '\n';
        }
        std::cout.flush();
    }
}
