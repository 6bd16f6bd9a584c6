// Repeats the training that run.py recorded in PyTorch, and compares every loss, parameter and running statistic.
#include <fluxnn/fluxnn.hpp>

#include <iostream>

using namespace fluxnn;

namespace {

constexpr double tolerance = 1e-8;

struct Residual {
    Chain body;
    Chain skip;

    Residual(int in, int out, int length) {
        const int stride = out / in;
        const SamePad same{.input = {length, length}};
        body = Chain{Conv({3, 3}, {in, out}, {.stride = stride, .pad = same, .bias = false}), BatchNorm(out, relu),
                     identity, Conv({3, 3}, {out, out}, {.pad = SamePad(), .bias = false}), BatchNorm(out)};
        if (stride > 1) {
            skip = Chain{Conv({1, 1}, {in, out}, {.stride = stride, .bias = false}), BatchNorm(out)};
        }
    }

    Tensor operator()(const Tensor& x) const { return relu(body(x) + skip(x)); }
    FLUXNN_LAYER(Residual, body, skip)
};

/// `identity` holds the place of PyTorch's ReLU modules, so that the paths agree.
Chain resnet20() {
    std::vector<Layer> layers{Conv({3, 3}, {3, 16}, {.pad = SamePad(), .bias = false}), BatchNorm(16, relu), identity};
    int in = 16;
    for (const int out : {16, 16, 16, 32, 32, 32, 64, 64, 64}) {
        layers.emplace_back(Residual(in, out, 512 / in));
        in = out;
    }
    layers.insert(layers.end(), {GlobalMeanPool(), flatten, Dense({64, 10})});
    return layers;
}

Chain recurrent() {
    return Chain{named("embed", Embedding({20, 16})), named("lstm", LSTM({16, 32})), named("head", Dense({32, 20}))};
}

/// PyTorch's TransformerEncoderLayer, with a causal mask.
struct Block {
    MultiHeadAttention self_attn{32, {.nheads = 4, .bias = true}};
    Dense linear1{{32, 64}, gelu_erf};
    Dense linear2{{64, 32}};
    LayerNorm norm1{32};
    LayerNorm norm2{32};

    Tensor operator()(const Tensor& x) const {
        const Tensor y = norm1(x + self_attn(x, {.causal = true}).first);
        return norm2(y + linear2(linear1(y)));
    }
    FLUXNN_LAYER(Block, self_attn, linear1, linear2, norm1, norm2)
};

struct Transformer {
    Embedding embed{{20, 32}};
    Tensor positions = zeros({12, 32});
    Block block;
    Dense head{{32, 20}};

    Tensor operator()(const Tensor& tokens) const { return head(block(embed(tokens) + positions)); }
    FLUXNN_LAYER(Transformer, embed, positions, block, head)
};

bool follows(const std::filesystem::path& file, const Layer& untrained, Device device) {
    const TensorMap recorded = read_npz(file);
    const Layer model = to(f64(untrained), device);
    const std::vector<NamedTensor> parts = named_tensors(model);
    for (const NamedTensor& part : parts) {
        copyto(part.value, recorded.at("before." + part.path));
    }
    const auto loss = [](const Layer& m, const Tensor& x, const Tensor& y) {
        return logitcrossentropy(m(x), y, {.axis = -1});
    };
    TrainStep step(loss, model, setup(Adam(), model));
    const Tensors inputs = unstack(to(recorded.at("inputs"), device));
    const Tensors targets = unstack(to(recorded.at("targets"), device));
    Tensors losses;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        losses.push_back(step(inputs[i], targets[i]));
    }

    const auto gap = [&](const Tensor& ours, const std::string& name) {
        return max(abs(cpu(ours) - recorded.at(name)));
    };
    Tensors gaps;
    for (const NamedTensor& part : parts) {
        gaps.push_back(gap(part.value, "after." + part.path));
    }
    const auto loss_gap = gap(stack(losses), "losses").item<double>();
    const auto state_gap = max(stack(gaps)).item<double>();
    const bool has_every_array = recorded.size() == 2 * parts.size() + 3;
    const bool passed = has_every_array && loss_gap <= tolerance && state_gap <= tolerance;
    std::cout << file.stem().string() << (passed ? " follows" : " DIFFERS") << ": " << losses.size()
              << " losses within " << loss_gap << ", " << parts.size() << " arrays within " << state_gap << '\n';
    return passed;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 2 || argc > 3 || (argc == 3 && std::string_view(argv[2]) != "cuda")) {
        std::cerr << "usage: python run.py PATH_OF_THIS_PROGRAM [cuda]\n";
        return 2;
    }
    try {
        const std::filesystem::path folder = argv[1];
        const Device device = argc == 3 ? Device::cuda() : Device::cpu();
        bool passed = follows(folder / "resnet20.npz", resnet20(), device);
        passed &= follows(folder / "lstm.npz", recurrent(), device);
        passed &= follows(folder / "transformer.npz", Transformer(), device);
        return passed ? 0 : 1;
    } catch (const std::exception& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
