// Each macro turns on one slip. Without any, the file compiles.
#if defined(FUNCTION_IN_SAVE) || defined(STATE_IN_SAVE)
#include <fluxnn/checkpoint.hpp>
#elif defined(LIST_IN_DATA)
#include <fluxnn/data_loader.hpp>
#include <fluxnn/update.hpp>
#else
#include <fluxnn/train_step.hpp>
#endif

using namespace fluxnn;

void slip([[maybe_unused]] const Tensor& model, [[maybe_unused]] const OptimiserState& state) {
#if defined(LOSS_WITHOUT_CONST)
    TrainStep([](Tensor& m, const Tensor&) { return m; }, model, state)(model);
#elif defined(LOSS_WITH_TOO_FEW_TENSORS)
    TrainStep([](const Tensor& m, const Tensor&) { return m; }, model, state)(model, model);
#elif defined(NUMBER_IN_A_STEP)
    TrainStep([](const Tensor& m, const Tensor&) { return m; }, model, state)(0.5);
#elif defined(GRADIENT_WITHOUT_CONST)
    gradient([](Tensor& m) { return m; }, model);
#elif defined(GRADIENT_WITH_TOO_MANY_TENSORS)
    withgradient([](const Tensor& m, const Tensor&) { return m; }, model);
#elif defined(LIST_IN_DATA)
    DataLoader(std::tuple{std::vector{model, model}, model});
#elif defined(POINTER_IN_SETUP)
    (void)setup(Adam(), &model);
#elif defined(FUNCTION_IN_SAVE)
    save("file", [](const Tensor& x) { return x; });
#elif defined(STATE_IN_SAVE)
    save("file", state);
#endif
}
