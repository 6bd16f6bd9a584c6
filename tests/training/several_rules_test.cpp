// Muon, other rules for some parts, the gradients' norm, and an average of the weights.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/text.hpp>

#include "support/plans.hpp"

BOOST_AUTO_TEST_SUITE(several_rules_test)

using namespace fluxnn;
using namespace test;

namespace {

Chain two_layers() {
    seed(2);
    return to(Chain{Dense({3, 4}, tanh), Dense({4, 2})}, device());
}

Tensor squares(const Chain& m, const Tensor& x) { return mean(square(m(x) - 1)); }
Tensor weighted(const Tensors& m, const Tensors& by) { return sum(m[0] * by[0]) + sum(m[1] * by[1]); }

double eta_of(const OptimiserState& state, const Tensor& parameter) {
    const std::vector<StateArray> arrays = state.arrays(parameter);
    return std::ranges::find_if(arrays, [](const StateArray& a) { return a.name.ends_with(".eta"); })
        ->value.item<double>();
}

}  // namespace

// From torch.optim.Muon of PyTorch 2.10 in float64, without its cast to bfloat16.
BOOST_AUTO_TEST_CASE(muon_follows_pytorch) {
    const auto after_three_steps = [](const Shape& shape, const Muon& rule) {
        Tensor x = reshape(arange(6, on_device(DType::float64)), shape);
        TrainStep step([](const Tensor& v) { return sum(sin(v)); }, x, setup(rule, x));
        for (int i = 0; i < 3; ++i) {
            step();
        }
        return x;
    };
    BOOST_TEST(holds(after_three_steps({3, 2}, Muon(0.1)),
                     {-0.22771348484, 0.951855547208, 1.99027159628, 3.27653836361, 4.22170779959, 4.83167100816},
                     1e-10));
    const Muon other(0.1, {.rho = 0.8, .nesterov = false, .lambda = 0.1, .steps = 3, .match_adamw = true});
    BOOST_TEST(holds(after_three_steps({2, 3}, other),
                     {-0.048447130249, 0.983705875139, 2.00771339607, 2.94815387977, 3.94622979912, 4.88897169027},
                     1e-10));
    BOOST_TEST(throws<ShapeError>([] { (void)setup(Muon(), two_layers()); }, "for 0.bias: Muon: expected a matrix"));
    BOOST_TEST(throws<ArgumentError>([] { Muon(0.1, {.rho = 1}); }, "rho"));
}

BOOST_AUTO_TEST_CASE(one_state_equals_one_for_each_part_and_resumes) {
    const Optimiser first = OptimiserChain{ClipGrad(0.1), AccumGrad(2), Muon(0.02)};
    const Optimiser rest = OptimiserChain{WeightDecay(0.1), AdamW(0.01)};
    const auto matrix = [](const Chain& m) { return m[0].as<Dense>().weight; };
    const auto others = [](const Chain& m) { return std::tuple{m[0].as<Dense>().bias, m[1]}; };
    const Tensor x = randn({5, 3}, on_device());
    const Chain apart = two_layers();
    const std::array states{setup(first, matrix(apart)), setup(rest, others(apart))};
    const TemporaryFolder folder;
    for (int round = 0; round < 2; ++round) {
        const Chain model = two_layers();
        const OptimiserState state = setup(Descent(), model, {{model, rest}, {matrix(model), first}});
        if (round > 0) {
            load(folder.path() / "run.safetensors", model, state);
        }
        TrainStep step(squares, model, state);
        for (int i = 0; i < 3; ++i) {
            step(x);
            const Gradients grads = gradient([&](const Chain& m) { return squares(m, x); }, apart);
            update(states[0], matrix(apart), grads);
            update(states[1], others(apart), grads);
        }
        BOOST_TEST(all_close(trainables(model), trainables(apart), 1e-5));
        save(folder.path() / "run.safetensors", model, state);
    }
}

BOOST_AUTO_TEST_CASE(rates_stay_in_proportion_and_slips_are_refused) {
    const Chain model = two_layers();
    const auto& hidden = model[0].as<Dense>();
    const OptimiserState state = setup(AdamW(1e-3), model, {{hidden.weight, Muon(0.02)}});
    rescale(state, 5e-4);
    BOOST_TEST(eta_of(state, hidden.weight) == 0.01);
    BOOST_TEST(eta_of(state, hidden.bias) == 5e-4);
    BOOST_TEST(mentions(detail::text(state), "Muon(0.02) on 1 array"));
    BOOST_TEST(throws<ArgumentError>(
        [&] {
            adjust(state, hidden.weight, {.beta = {{0.5, 0.5}}});
        },
        "Muon(0.02) has no beta1"));
    BOOST_TEST(throws<ArgumentError>([&] { (void)setup(Adam(), model, {{two_layers(), Lion()}}); }, "the model lacks"));
    BOOST_TEST(throws<ArgumentError>([&] { (void)setup(Adam(), model, {{Dropout(0.1), Lion()}}); }, "no parameters"));
}

BOOST_AUTO_TEST_CASE(a_bad_gradient_under_one_rule_stops_them_all) {
    const Tensors model{ones({1, 1}, on_device()), ones({1, 1}, on_device())};
    const OptimiserState state = setup(Momentum(), model, {{model[1], OptimiserChain{ClipGrad(), Muon()}}});
    const auto bad = [](const Tensors& m) { return sum(m[0] + sqrt(m[1] - 1) * 0); };
    BOOST_TEST(throws<ArgumentError>([&] { update(state, model, gradient(bad, model)); }, "that of 1"));
    BOOST_TEST(holds(cat({model[0], model[1], state.arrays(model[0])[0].value}, 0), {1, 1, 0}));
}

BOOST_AUTO_TEST_CASE(the_norm_is_of_all_gradients_before_a_clip_that_the_rules_share) {
    const Tensors model{zeros({1}, on_device()), zeros({1}, on_device())};
    const ClipNorm clip(1, {.global = true});
    TrainStep step(weighted, model,
                   setup(OptimiserChain{clip, Descent(1)}, model, {{model[1], OptimiserChain{clip, Descent(10)}}}));
    BOOST_TEST(throws<ArgumentError>([&] { step.gradient_norm(); }, "no step"));
    step(Tensors{values({1}, {3}), values({1}, {4})});
    const Tensor first = step.gradient_norm();
    BOOST_TEST(holds(cat(model, 0), {-0.6, -8}));
    step(Tensors{values({1}, {5}), values({1}, {12})});
    BOOST_TEST(holds(stack({first, step.gradient_norm()}), {5, 13}));
    step(Tensors{values({1}, {3e20}), values({1}, {4e20})});
    BOOST_TEST(holds(step.gradient_norm() / 1e20, {5}));
}

BOOST_AUTO_TEST_CASE(an_average_follows_its_formula_and_is_saved) {
    const BatchNorm model = to(BatchNorm(1), device());
    const MovingAverage average(model, 0.75);
    copyto(model.weight, values({1}, {5}));
    copyto(model.running_mean, values({1}, {3}));
    BOOST_TEST(holds(average.model().weight, {1}));
    average.update(model);
    average.update(model);
    BOOST_TEST(holds(cat({average.model().weight, average.model().running_mean}, 0), {5 - 4 * 0.75 * 0.75, 3}));
    BOOST_TEST(throws<Error>([&] { average.update(to(BatchNorm(2), device())); }, "MovingAverage"));

    const TemporaryFolder folder;
    const OptimiserState state = setup(Adam(), model);
    save(folder.path() / "run.safetensors", std::tie(model, average), state);
    const MovingAverage resumed(model, 0.75);
    load(folder.path() / "run.safetensors", std::tie(model, resumed), state);
    BOOST_TEST(close(resumed.model().weight, average.model().weight, 0));
    BOOST_TEST(throws<ArgumentError>([&] { MovingAverage(model, 1.5); }, "decay"));
}

BOOST_AUTO_TEST_CASE(a_slow_average_does_not_stall) {
    const Tensor x = ones({1}, on_device());
    const MovingAverage average(x, 1 - 1e-8);  // each step is a twelfth of float32's spacing at 1
    copyto(x, x * 2);
    for (int i = 0; i < 300; ++i) {
        average.update(x);
    }
    BOOST_TEST(holds(average.model(), {1 + 3e-6}, 5e-8));
}

BOOST_AUTO_TEST_SUITE_END()
