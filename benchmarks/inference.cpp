// Times a Predictor on the files that inference.py leaves in a folder, and checks its first output.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/onnx.hpp>

#include <CLI/CLI.hpp>
#include <iostream>

#include "timing.hpp"

using namespace fluxnn;

namespace {

struct Settings {
    std::filesystem::path model;
    std::filesystem::path folder;
    int threads = 1;
    double seconds = 1;
    bool profile = false;
    Precision precision = Precision::exact;
};

/// The application's own memory for a tensor of either type.
struct Array {
    std::vector<float> floats;
    std::vector<std::int64_t> integers;

    explicit Array(const Tensor& x) : floats(x.to_vector<float>()) {
        if (x.dtype() == DType::int64) {
            integers = x.to_vector<std::int64_t>();
        }
    }
    template <class Numbers>
    Numbers as() {
        return integers.empty() ? Numbers(floats) : Numbers(integers);
    }
};

/// False if the output is wrong.
bool run(const Settings& settings) {
    const OnnxModel model = import_onnx(settings.model);
    Tensors inputs;
    std::vector<Shape> shapes;
    PredictorOptions options{.threads = settings.threads, .precision = settings.precision};
    for (std::size_t i = 0; i < model.inputs().size(); ++i) {
        inputs.push_back(read_npy(settings.folder / ("input_" + std::to_string(i) + ".npy")));
        shapes.push_back(inputs.back().shape());
        options.dtypes.push_back(inputs.back().dtype());
    }
    Predictor predict(model, shapes, options);
    const Tensors outputs = predict.apply(inputs);

    std::vector<Array> sources(inputs.begin(), inputs.end());
    std::vector<Array> targets(outputs.begin(), outputs.end());
    std::vector<Predictor::Input> given;
    std::vector<Predictor::Output> wanted;
    std::ranges::transform(sources, std::back_inserter(given), &Array::as<Predictor::Input>);
    std::ranges::transform(targets, std::back_inserter(wanted), &Array::as<Predictor::Output>);
    const auto call = [&] { predict(std::span(std::as_const(given)), std::span(std::as_const(wanted))); };
    std::cout << "{\"ms\": " << bench::median_ms(call, settings.seconds) << "}\n";

    if (settings.profile) {
        const Profiler profiler;
        bench::median_ms([&] { predict.apply(inputs); }, settings.seconds);
        std::cout << profiler << '\n';
    }
    const Tensor expected = read_npy(settings.folder / "output.npy");
    const Tensor cosine = sum(outputs[0] * expected) / sqrt(sum(square(outputs[0])) * sum(square(expected)));
    return settings.precision == Precision::exact ? max(abs(outputs[0] - expected)).item<double>() <= 1e-4
                                                  : cosine.item<double>() >= 0.9;
}

}  // namespace

int main(int argc, char** argv) {
    Settings settings;
    CLI::App app("Times a Predictor on an ONNX file.");
    app.add_option("model", settings.model, "An .onnx file")->required();
    app.add_option("folder", settings.folder, "Has input_0.npy and so on, and output.npy")->required();
    app.add_option("--threads", settings.threads);
    app.add_option("--seconds", settings.seconds, "How long to measure")->check(CLI::Range(0.01, 600.0));
    const std::map<std::string, Precision> precisions{
        {"exact", Precision::exact}, {"bfloat16", Precision::bfloat16}, {"int8", Precision::int8}};
    app.add_option_function<std::string>("--precision",
                                         [&](const std::string& name) { settings.precision = precisions.at(name); })
        ->check(CLI::IsMember(precisions));
    app.add_flag("--profile", settings.profile, "Also print the time of each kernel");
    CLI11_PARSE(app, argc, argv);
    try {
        if (run(settings)) {
            return 0;
        }
        std::cerr << "error: the output differs from output.npy\n";
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
    }
    return 1;
}
