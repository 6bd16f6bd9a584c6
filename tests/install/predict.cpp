// The program that scripts/check-light.sh weighs. It fails unless a loaded checkpoint predicts as the saved model does.
#include <fluxnn/fluxnn.hpp>

using namespace fluxnn;

namespace {

Chain new_model() {
    return Chain{Conv({3}, {1, 8}, {.pad = CausalPad()}),
                 BatchNorm(8, relu),
                 MaxPool({2}),
                 LSTM({16, 12}),
                 flatten,
                 Dense({96, 4}, gelu)};
}

}  // namespace

int main() {
    const Chain saved = new_model();
    save("model.safetensors", saved);

    const Chain model = new_model();
    load("model.safetensors", model);
    const Tensor x = randn({1, 1, 32});
    Predictor predict(model, x.shape());
    return max(abs(predict(x) - saved(x))).item<float>() < 1e-5 ? 0 : 1;
}
