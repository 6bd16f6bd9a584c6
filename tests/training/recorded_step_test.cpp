// A whole model's TrainStep, which is planned and on a GPU replayed, against withgradient and update on the CPU.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/text.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(recorded_step_test)

using namespace fluxnn;

BOOST_AUTO_TEST_CASE(replays_follow_everything_that_changes_between_steps) {
    const Chain start = f64(Chain{Conv({2, 2}, {1, 4}, relu, {.pad = SamePad()}), BatchNorm(4), MaxPool({2, 2}),
                                  MeanPool({2, 2}), flatten, Dropout(0.25), Dense({4, 3})});
    const Tensor images = randn({9, 1, 4, 4}, {.dtype = DType::float64});
    const Tensor labels = randint(0, 3, {9});
    const auto loss = [](const Chain& m, const Tensor& x, const Tensor& y) { return logitcrossentropy(m(x), y); };
    const test::TemporaryFolder folder;
    constexpr int epochs = 12;
    std::string last_plan;

    // Every step's loss, then the parameters and statistics at the end.
    const auto history = [&](Device device, bool through_train_step) {
        seed(1);
        const Chain model = to(start, device);
        const OptimiserState state = setup(Adam(0.01), model);
        TrainStep step(loss, model, state);
        const std::array<std::function<void()>, epochs> before_epoch{
            [] {},
            [] {},
            [&] { save(folder.path() / "early.safetensors", model, state); },
            [&] { adjust(state, {.eta = 0.1}); },
            [&] { copyto(trainables(model)[0], trainables(start)[0]); },
            [&] { freeze(state, trainables(model)[0]); },
            [] {},
            [&] { thaw(state); },
            [&] { load(folder.path() / "early.safetensors", model, state); },
            [&] { testmode(model); },
            [] {},
            [] {}};
        std::vector<Tensor> values;
        for (const auto& change : before_epoch) {
            change();
            for (const auto& [x, y] : DataLoader(std::tuple{images, labels}, {.batchsize = 5, .device = device})) {
                if (through_train_step) {
                    values.push_back(step(x, y));
                } else {
                    const auto [value, grads] =
                        withgradient([&, x = x, y = y](const Chain& m) { return loss(m, x, y); }, model);
                    update(state, model, grads);
                    values.push_back(value);
                }
            }
        }
        for (const NamedTensor& entry : named_tensors(model)) {
            values.push_back(entry.value);
        }
        last_plan = detail::text(step);
        return values;
    };
    const std::vector<Tensor> expected = history(Device::cpu(), false);
    const std::vector<Tensor> found = history(test::device(), true);
    for (std::size_t i = 0; i < expected.size(); ++i) {
        BOOST_TEST(test::close(found.at(i), expected[i], 1e-8));
    }
    // The short batch in test mode comes three times, and runs kernel by kernel in the first.
    BOOST_TEST(test::mentions(last_plan, test::device() == Device::cpu() ? " ops as " : "graph 2 times"));
}

BOOST_AUTO_TEST_SUITE_END()
