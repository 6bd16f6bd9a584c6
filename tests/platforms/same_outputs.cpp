// `write FOLDER` saves a model with an input and its output. `check FOLDER`, on another system, must get the same
// output.
#include <fluxnn/fluxnn.hpp>

#include <iostream>

using namespace fluxnn;

namespace {

void write(const std::filesystem::path& folder) {
    seed(1);
    const Chain model{
        Conv({3, 3}, {3, 16}, relu, {.stride = 2, .pad = SamePad()}),
        BatchNorm(16),
        Conv({3, 3}, {16, 32}, gelu, {.pad = 1}),
        MaxPool({2, 2}),
        [](const Tensor& x) {
            return reshape(x, {4, 32, 16});
        },
        LSTM({16, 24}),
        LayerNorm(24),
        MultiHeadAttention(24, {.nheads = 4}),
        [](const Tensor& y, const Tensor& /*scores*/) { return y; },
        flatten,
        Dense({32 * 24, 10}, tanh),
    };
    const Tensor x = randn({4, 3, 16, 16});
    std::filesystem::create_directories(folder);
    Predictor(model, x.shape()).save(folder / "model.fluxnn");
    write_npy(folder / "input.npy", x);
    write_npy(folder / "output.npy", model(x));
}

bool agrees(const std::filesystem::path& folder) {
    const Tensor expected = read_npy(folder / "output.npy");
    const Tensor found = Predictor::load(folder / "model.fluxnn")(read_npy(folder / "input.npy"));
    const auto gap = max(abs(found - expected)).item<double>();
    const auto largest = max(abs(expected)).item<double>();
    std::cout << "The outputs reach " << largest << ", and differ by at most " << gap << '\n';
    return gap < 1e-5 * largest;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc == 3 && argv[1] == std::string_view("write")) {
        write(argv[2]);
        return 0;
    }
    return argc == 3 && agrees(argv[2]) ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
