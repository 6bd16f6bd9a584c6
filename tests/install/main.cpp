// A user's program, which scripts/check-install.sh builds in every way. It fails unless the model learns.
#include <fluxnn/fluxnn.hpp>

int main() {
    using namespace fluxnn;
    const Chain model{Conv({3}, {1, 4}, tanh, {.pad = SamePad()}), flatten, Dense({32, 1})};
    const Tensor inputs = randn({64, 1, 8});
    TrainStep step([](const Chain& m, const Tensor& x) { return mse(m(x), mean(x, {2})); }, model,
                   setup(Adam(0.01), model));
    const auto first = step(inputs).item<float>();
    for (int i = 0; i < 200; ++i) {
        step(inputs);
    }
    return mse(f64(model)(f64(inputs)), mean(f64(inputs), {2})).item<float>() < first / 20 ? 0 : 1;
}
