// Times one model at batch 1, and leaves FOLDER/model.onnx, input.npy and output.npy for inference.py.
#include <fluxnn/onnx.hpp>

#include <CLI/CLI.hpp>
#include <iostream>

#include "../examples/resnet18/resnet.hpp"
#include "timing.hpp"
#include "workloads.hpp"

using namespace fluxnn;

namespace {

void run(const std::string& name, const std::filesystem::path& folder, double seconds) {
    seed(1);
    const bench::Workload workload = name == "resnet18" ? bench::Workload{resnet::resnet18(), {1, 3, 224, 224}}
                                                        : bench::make_workload(name + ":batch=1");
    const Tensor x = randn(workload.input);
    const Tensor y = workload.model(x);
    export_onnx(folder / "model.onnx", workload.model, workload.input);
    write_npy(folder / "input.npy", x);
    write_npy(folder / "output.npy", y);

    // From the caller's memory to the caller's memory, as in an application.
    const std::vector<float> input = x.to_vector<float>();
    std::vector<float> output(y.size());
    const auto infer = [&] { workload.model(borrow(input.data(), workload.input)).copy_to(output); };
    std::cout << "{\"ms\": " << bench::median_ms(infer, seconds) << "}\n";
}

}  // namespace

int main(int argc, char** argv) {
    std::string name;
    std::string folder;
    double seconds = 1;
    CLI::App app("Times inference at batch 1 on OMP_NUM_THREADS threads, and exports the model.");
    app.add_option("model", name, "resnet18, or a workload such as tiny or convnet")->required();
    app.add_option("folder", folder, "Where to write the model, its input and its output")
        ->required()
        ->check(CLI::ExistingDirectory);
    app.add_option("--seconds", seconds, "How long to measure")->check(CLI::Range(0.01, 600.0));
    CLI11_PARSE(app, argc, argv);
    try {
        run(name, folder, seconds);
    } catch (const Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
