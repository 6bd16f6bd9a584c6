// Rules in steps and checkpoints, rates in proportion, plateaus, and printing a state.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/text.hpp>

#include <fstream>
#include <nlohmann/json.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(steering_test)

using namespace fluxnn;
using namespace test;
using detail::text;

namespace {

std::vector<Optimiser> rarer_rules() {
    return {NAdam(0.1), AMSGrad(0.01),
            OAdam(0.1), AdaBelief(0.1),
            Rprop(0.1), OptimiserChain{SignDecay(), AccumGrad(2), ClipNorm(1), NAdam(0.1), WeightDecay()}};
}

Tensors start() { return {values({2, 2}, {1, -2, 3, 0.5}), values({}, {4}, DType::float64)}; }
Tensor bowl(const Tensors& m, const Tensor& x) { return f32(square(m[1])) + sum(square(m[0] - x)); }
Tensor slope(const Tensors& m, const Tensor& x) { return sum(cat(m, 0) * x); }
Tensor flat(const Tensors& model) { return destructure(model).first; }
Tensor input(int step) { return values({}, {std::sin(step)}); }

struct Files {
    TemporaryFolder folder;
    std::filesystem::path file = folder.path() / "run.safetensors";
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(rarer_rules_give_the_same_bits_in_a_step_and_after_resuming, Files) {
    for (const Optimiser& rule : rarer_rules()) {
        BOOST_TEST_INFO_SCOPE(rule);
        const Tensors plain = start();
        const OptimiserState plain_state = setup(rule, plain);
        const Tensors model = start();
        const OptimiserState state = setup(rule, model);
        TrainStep step(bowl, model, state);
        for (int i = 0; i < 7; ++i) {
            if (i == 3) {
                adjust(plain_state, 0.03);
                adjust(state, 0.03);
                save(file, model, state);
            }
            update(plain_state, plain, gradient([&](const Tensors& m) { return bowl(m, input(i)); }, plain));
            step(input(i));
        }
        BOOST_TEST(close(flat(model), flat(plain), 0));

        const Tensors resumed = start();
        const OptimiserState resumed_state = setup(rule, resumed);
        TrainStep resumed_step(bowl, resumed, resumed_state);
        load(file, resumed, resumed_state);
        for (int i = 3; i < 7; ++i) {
            resumed_step(input(i));
        }
        BOOST_TEST(close(flat(resumed), flat(model), 0));
    }
}

BOOST_FIXTURE_TEST_CASE(rarer_rules_stand_still_at_a_bad_gradient_and_start_afresh_from_a_file, Files) {
    for (const Optimiser& rule : rarer_rules()) {
        BOOST_TEST_INFO_SCOPE(rule);
        const Tensors model{values({2}, {1, -1})};
        const OptimiserState state = setup(rule, model);
        save(file, model, state);
        const auto take = [&](double size) { update(state, model, Gradients({{model[0], values({2}, {1, size})}})); };
        const auto four_steps = [&](bool with_faults) {
            for (int i = 0; i < 4; ++i) {
                BOOST_TEST((!with_faults || throws<ArgumentError>([&] { take(INFINITY); }, "not finite")));
                take(i - 1.5);
            }
            return flat(model);
        };
        const Tensor expected = four_steps(false);
        load(file, model, state);
        BOOST_TEST(close(four_steps(true), expected, 0));
    }
}

BOOST_AUTO_TEST_CASE(adjust_reaches_rarer_rules) {
    // With a steady gradient of 1, Rprop's step grows by a fifth, and Adam's change is its rate.
    const Tensors model{values({1}, {0})};
    const auto steps = [&](const Optimiser& rule, const std::vector<Adjustment>& adjustments) {
        copyto(model[0], values({1}, {0}));
        const OptimiserState state = setup(rule, model);
        TrainStep step(slope, model, state);
        for (const Adjustment& numbers : adjustments) {
            adjust(state, numbers);
            step(values({}, {1}));
        }
        return -model[0];
    };
    BOOST_TEST(holds(steps(Rprop(1), {{}, {.eta = 0}, {.eta = 0.5}}), {1 + 0 + 0.5 * 1.44}));
    BOOST_TEST(holds(steps(OAdam(1), {{}, {.eta = 3}}), {2 + (2 * 3 - 1)}));
    BOOST_TEST(holds(steps(AMSGrad(), {{.eta = 1, .beta = {{0, 0}}, .eps = 1}}), {0.5}));
    BOOST_TEST(holds(steps(SignDecay(), {{}, {.lambda = 0.25}}), {1 + 0.75}));
}

BOOST_FIXTURE_TEST_CASE(a_schedule_keeps_each_parts_rate_in_proportion, Files) {
    const Tensors model{values({1}, {0}), values({1}, {0})};
    const OptimiserState state = setup(Descent(8), model);
    adjust(state, model[1], 2);
    const auto moves = [&](const OptimiserState& with, const Schedule& schedule) {
        const Tensor before = flat(model);
        train(slope, model, Tensors(2, values({}, {1})), with,
              {.schedule = schedule, .progress = {.style = ProgressStyle::none}});
        return before - flat(model);
    };
    BOOST_TEST(holds(moves(state, CosineDecay(4, 1)), {4 + 0, 1 + 0}));
    BOOST_TEST(holds(moves(state, 2), {4, 1}));  // having passed through 0
    adjust(state, model[1], 16);                 // beside the 8 that was given, not the 2 that was scheduled
    save(file, model, state);
    const OptimiserState resumed = setup(Descent(1), model);
    load(file, model, resumed);
    BOOST_TEST(holds(moves(resumed, 1), {2, 4}));
    adjust(resumed, model, 3);
    BOOST_TEST(holds(moves(resumed, 1), {2, 2}));

    adjust(state, 0);
    adjust(state, model[1], 1);
    BOOST_TEST(throws<ArgumentError>([&] { rescale(state, 1); }, "the rate 1 of 1 is in no proportion"));
    BOOST_TEST(throws<ArgumentError>([&] { rescale(resumed, -1); }, "rescale: eta must be"));
    BOOST_TEST(throws<ArgumentError>([&] { rescale(setup(AdaDelta(), model), 1); }, "has no eta"));
}

BOOST_FIXTURE_TEST_CASE(a_plateau_follows_pytorch_through_a_checkpoint_at_every_score, Files) {
    const nlohmann::json reference = nlohmann::json::parse(std::ifstream(data_file("optimisers.json")))["plateau"];
    for (const bool maximise : {false, true}) {
        const ReduceOnPlateauOptions options{0.5, 1, 0.1, 2, 0.01, maximise};
        save(file, ReduceOnPlateau(0.1, options));
        std::vector<double> rates;
        for (const double score : reference["scores"]) {
            ReduceOnPlateau plateau(1, options);
            load(file, plateau);
            rates.push_back(plateau(score));
            save(file, plateau);
        }
        BOOST_TEST(rates == reference[maximise ? "max" : "min"].get<std::vector<double>>());
    }
    ReduceOnPlateau plateau(1, {.factor = 0.5, .patience = 0});
    BOOST_TEST((plateau(-1) == 1 && plateau(-0.99999) == 0.5 && plateau(NAN) == 0.25 && plateau(-2) == 0.25));
    BOOST_TEST(mentions(text(plateau), "ReduceOnPlateau(0.25, {.factor = 0.5, .patience = 0})"));
    BOOST_TEST(throws<ArgumentError>([] { ReduceOnPlateau(1, {.factor = 1}); }, "factor"));
    BOOST_TEST(throws<ArgumentError>([] { ReduceOnPlateau(1, {.patience = -1}); }, "patience"));
}

BOOST_AUTO_TEST_CASE(a_state_prints_what_has_happened_to_it) {
    const Dense model = to(Dense({3, 2}), device());
    const OptimiserState state = setup(Adam(), model);
    freeze(state, model.bias);
    update(state, model, gradient([](const Dense& m) { return sum(m.weight); }, model));
    adjust(state, model.weight, {.eta = 0.5, .eps = 0.25});
    BOOST_TEST(text(state) ==
               "Adam(0.001) on 2 arrays\n"
               "  parameter  shape     eta    eps  steps\n"
               "  weight     (2, 3)    0.5   0.25      1\n"
               "  bias       (2)     0.001  1e-08      0  frozen");
    BOOST_TEST(mentions(text(setup(OptimiserChain{AccumGrad(2), Rprop()}, model)), "AccumGrad.steps  Rprop.eta\n"));
}

BOOST_AUTO_TEST_SUITE_END()
