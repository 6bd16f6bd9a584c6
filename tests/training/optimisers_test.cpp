#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/backend.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/internal/updater.hpp>

#include <hwy/targets.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(optimisers_test)

using namespace fluxnn;
using detail::text;
using test::close;
using test::holds;
using test::throws;
using test::values;

namespace {

struct HeavyBall {
    RuleArrays init(const Tensor& x) const { return {{"eta", full({}, 0.1, options_of(x))}, {"sum", zeros_like(x)}}; }
    Tensor apply(RuleArrays& arrays, const Tensor& /*x*/, const Tensor& g) const {
        arrays["sum"] = 0.5 * arrays["sum"] + g;
        return arrays["eta"] * arrays["sum"];
    }
    std::string describe() const { return "HeavyBall()"; }
};

/// A rule of one's own, from its `apply`.
struct Inline {
    RuleArrays init(const Tensor& x) const { return {{"a", zeros_like(x)}, {"b", zeros_like(x)}}; }

    std::function<Tensor(RuleArrays&, const Tensor&, const Tensor&)> apply;
};

/// The reference file knows each by how it prints.
std::vector<Optimiser> every_rule() {
    const AdamOptions unusual{.beta = {0.8, 0.95}, .eps = 1e-3};
    const ClipNorm together(2, {.global = true});
    return {Descent(),
            Momentum(),
            Nesterov(0.1, {.rho = 0.8}),
            RMSProp(),
            RMSProp(0.1, {.rho = 0.8, .eps = 1e-3}),
            RMSProp(0.1, {.rho = 0.8, .eps = 1e-3, .centred = true}),
            Adam(),
            Adam(0.1, unusual),
            AdamW(),
            AdamW(0.1, {.lambda = 0.2}),
            AdamW(0.1, {.lambda = 0.03, .couple = false}),
            RAdam(0.1, unusual),
            AdaMax(0.1, {.beta = {0.8, 0.95}, .eps = 0}),
            AdaGrad(0.1, {.eps = 1e-3}),
            AdaDelta(),
            AdaDelta({.rho = 0.8, .eps = 1e-3}),
            Lion(0.1, {.beta = {0.6, 0.9}}),
            NAdam(0.1, unusual),
            AMSGrad(0.1, unusual),
            OAdam(0.1, {.beta = unusual.beta, .eps = unusual.eps}),
            AdaBelief(0.1, {.beta = unusual.beta, .eps = unusual.eps}),
            Rprop(),
            Rprop(0.113, {.ell = {0.3, 1.5}, .gamma = {0.02, 0.2}}),
            OptimiserChain{SignDecay(0.3), Adam(0.1)},
            OptimiserChain{AccumGrad(2), Rprop(0.1)},
            OptimiserChain{AccumGrad(3), NAdam(0.1, unusual), Descent(1)},
            OptimiserChain{WeightDecay(0.3), Adam(0.1)},
            OptimiserChain(Adam(0.1), WeightDecay(0.02)),
            OptimiserChain{OptimiserChain{ClipGrad(0.5), Descent()}},
            OptimiserChain{ClipNorm(2), Descent()},
            OptimiserChain{ClipNorm(2, {.p = 1}), Descent()},
            OptimiserChain{ClipNorm(2, {.p = 3}), Descent()},
            OptimiserChain{ClipNorm(2, {.p = HUGE_VAL}), Descent()},
            OptimiserChain{together, Adam(0.1)},
            OptimiserChain{ClipNorm(2, {.p = HUGE_VAL, .global = true}), Descent()},
            OptimiserChain{AccumGrad(3), together, Adam(0.1)},
            OptimiserChain{AccumGrad(2), AccumGrad(3), Adam(0.1)},
            OptimiserChain{Descent(), AccumGrad(5)},
            HeavyBall(),
            OptimiserChain{AccumGrad(2), HeavyBall(), Descent(0.5)}};
}

nlohmann::json reference() { return nlohmann::json::parse(std::ifstream(test::data_file("optimisers.json"))); }

Tensor vector_of(const std::vector<double>& list, DType dtype = DType::float32) {
    return values({list.size()}, list, dtype);
}

void step(const OptimiserState& state, const Tensors& parameters, const Tensors& gradients) {
    std::vector<Gradients::Entry> entries;
    entries.reserve(parameters.size());
    for (std::size_t i = 0; i < parameters.size(); ++i) {
        entries.push_back({parameters[i], gradients[i]});
    }
    update(state, parameters, Gradients(entries));
}

/// Steps on the bowl sum(x²) / 2, and returns the parameters in one vector.
Tensor descend(const OptimiserState& state, const Tensors& parameters, int steps) {
    for (int i = 0; i < steps; ++i) {
        step(state, parameters, deepcopy(parameters));
    }
    return cat(f64(parameters), 0);
}

/// The parameters, and every array of the state.
Tensor snapshot(const OptimiserState& state) {
    Tensors all;
    for (const Tensor& parameter : state.parameters()) {
        all.push_back(f64(reshape(parameter, {-1})));
        for (const StateArray& array : state.arrays(parameter)) {
            all.push_back(f64(reshape(array.value, {-1})));
        }
    }
    return cat(all, 0);
}

}  // namespace

BOOST_AUTO_TEST_CASE(rules_follow_pytorch_or_their_papers) {
    const nlohmann::json file = reference();
    BOOST_TEST(every_rule().size() == file["rules"].size());
    using enum DType;
    for (const Optimiser& rule : every_rule()) {
        for (const auto& [a, b] : {std::pair{float64, float64}, {float32, float32}, {float32, float64}}) {
            const Tensors x{vector_of(file["start"][0], a), vector_of(file["start"][1], b)};
            const OptimiserState state = setup(rule, x);
            for (const nlohmann::json& noise : file["noise"]) {
                step(state, x, {x[0] + vector_of(noise[0], a), x[1] + vector_of(noise[1], b)});
            }
            BOOST_TEST_INFO(rule << " in " << a << " and " << b);
            BOOST_TEST(holds(cat(f64(x), 0), file["rules"].at(text(rule)), a == float64 ? 1e-13 : 2e-6));
        }
    }
}

BOOST_AUTO_TEST_CASE(schedules_follow_pytorch) {
    const nlohmann::json file = reference()["schedules"];
    const std::vector<Schedule> schedules{StepDecay(0.1, 3),
                                          StepDecay(0.1, 4, {.factor = 0.5}),
                                          ExponentialDecay(0.1, 0.9),
                                          CosineDecay(0.1, 9, {.minimum = 0.01}),
                                          Warmup(4, CosineDecay(0.1, 8)),
                                          OneCycle(0.1, 20),
                                          OneCycle(0.1, 11, {.rise = 0.45, .start_divisor = 10, .end_divisor = 100})};
    BOOST_TEST(schedules.size() == file.size());
    for (const Schedule& schedule : schedules) {
        std::int64_t i = 0;
        for (const double rate : file.at(text(schedule))) {
            BOOST_TEST(std::abs(schedule(i++) - rate) < 1e-15, schedule << " at " << i);
        }
    }
    BOOST_TEST(CosineDecay(1, 4, {.minimum = 0.5})(100) == 0.5);
    BOOST_TEST(OneCycle(1, 10, {.start_divisor = 2, .end_divisor = 4})(100) == 0.125);
    BOOST_TEST(OneCycle(1, 2, {.rise = 0.5})(0) == 1);
    BOOST_TEST(Warmup(4, 2.0)(0) == 0.5);
    BOOST_TEST(Warmup(2, [](std::int64_t i) { return 1.0 + i; })(5) == 4);
    BOOST_TEST(throws<ArgumentError>([] { StepDecay(0.1, 0); }, "period"));
    BOOST_TEST(throws<ArgumentError>([] { ExponentialDecay(0.1, -1); }, "factor"));
    BOOST_TEST(throws<ArgumentError>([] { OneCycle(0.1, 5, {.rise = 1}); }, "rise"));
    BOOST_TEST(throws<ArgumentError>([] { CosineDecay(0.1, 5)(-1); }, "step"));
}

BOOST_AUTO_TEST_CASE(tuned_updates_equal_the_general_path_on_every_target) {
    // More arrays than one kernel takes, with ragged ends, and one that threads divide.
    Tensors start{randn({40001})};
    for (int size = 0; size < 70; ++size) {
        start.push_back(randn({size}));
    }
    const auto run = [&](const Optimiser& rule) {
        const Tensors x = deepcopy(start);
        return descend(setup(rule, x), x, 6);
    };
    for (const Optimiser& rule : every_rule()) {
        const Tensor expected = [&] {
            const detail::UseGeneralPath general;
            return run(rule);
        }();
        const bool uses_simd = text(rule).find("Adam") != std::string::npos;
        for (const auto target : hwy::SupportedAndGeneratedTargets()) {
            hwy::SetSupportedTargetsForTest(target);
            BOOST_TEST_INFO(rule << " on " << hwy::TargetName(target));
            BOOST_TEST(close(run(rule), expected, 2e-6));
            if (!uses_simd) {
                break;
            }
        }
        hwy::SetSupportedTargetsForTest(0);
    }
}

BOOST_AUTO_TEST_CASE(norms_take_in_every_element_of_many_long_arrays) {
    Tensors x;
    for (int i = 0; i < 70; ++i) {
        x.push_back(randn({i % 2 == 0 ? 512 * (i % 5) : 37 * i}, test::on_device(DType::float64)));
    }
    const Tensor all = cat(x, 0);
    const Tensors y = deepcopy(x);
    Tensors each;
    for (const Tensor& array : x) {
        each.push_back(array - array / sqrt(sum(square(array))));
    }
    BOOST_TEST(
        close(descend(setup(ClipNorm(1, {.global = true}), x), x, 1), all - all / sqrt(sum(square(all))), 1e-13));
    BOOST_TEST(close(descend(setup(ClipNorm(1), y), y, 1), cat(each, 0), 1e-13));
}

BOOST_AUTO_TEST_CASE(every_rule_moves_many_arrays_as_it_moves_one) {
    for (const Optimiser& rule : every_rule()) {
        if (test::mentions(rule.recipe().description, "ClipNorm")) {
            continue;
        }
        // Several tables of arrays. The float32 one keeps them off the CPU's tuned kernel, which takes the long array.
        Tensors many;
        for (int i = 0; i < 70; ++i) {
            many.push_back(randn({1 + i % 7}, test::on_device(DType::float64)));
        }
        const Tensors one{cat(many, 0)};
        Tensors mixed = many;
        mixed.push_back(f32(many[0]));
        const OptimiserState of_mixed = setup(rule, mixed);
        const OptimiserState of_one = setup(rule, one);
        for (int i = 0; i < 7; ++i) {
            for (const auto& [state, x] : {std::pair(of_mixed, mixed), std::pair(of_one, one)}) {
                std::vector<Tensor> gradients;
                std::ranges::transform(x, std::back_inserter(gradients), [](const Tensor& y) { return cos(3 * y); });
                state.updater().apply(gradients);
            }
        }
        BOOST_TEST(close(cat(many, 0), one[0], 1e-10), rule);
    }
}

BOOST_AUTO_TEST_CASE(the_arrays_of_a_state_are_all_that_it_holds) {
    for (const Optimiser& rule : every_rule()) {
        const Tensors x{vector_of({1, -2, 3}), vector_of({4})};
        const OptimiserState state = setup(rule, x);
        descend(state, x, 7);
        const Tensors y = deepcopy(x);
        const OptimiserState restored = setup(rule, y);
        for (std::size_t i = 0; i < x.size(); ++i) {
            for (std::size_t j = 0; j < state.arrays(x[i]).size(); ++j) {
                copyto(restored.arrays(y[i])[j].value, state.arrays(x[i])[j].value);
            }
        }
        BOOST_TEST(close(descend(restored, y, 6), descend(state, x, 6), 0), rule);
    }
    const Tensor x = vector_of({1});
    std::string names;
    for (const StateArray& array : setup(OptimiserChain{ClipGrad(), Momentum()}, x).arrays(x)) {
        names += array.name + ' ';
    }
    BOOST_TEST(names == "0.ClipGrad.delta 1.Momentum.velocity 1.Momentum.eta 1.Momentum.rho ");
}

BOOST_AUTO_TEST_CASE(adjust_freeze_and_thaw_reach_any_part) {
    const Tensors x{vector_of({0}), vector_of({0}), vector_of({0})};
    const Tensors unit(3, vector_of({1}));
    const OptimiserState state = setup(OptimiserChain{ClipGrad(), Momentum(1, {.rho = 0.5})}, x);
    adjust(state, std::tie(x[0], x[2]), 2);
    step(state, x, unit);
    BOOST_TEST(holds(cat(x, 0), {-2, -1, -2}));
    adjust(state, 4);  // the velocity keeps the old rate
    adjust(state, x[1], {.rho = 0, .delta = 0.5});
    freeze(state, x[2]);
    step(state, x, unit);
    BOOST_TEST(holds(cat(x, 0), {-7, -3, -2}));
    BOOST_TEST((state.is_frozen(x[2]) && !state.is_frozen(x[0])));
    freeze(state);
    update(state, x, Gradients());
    thaw(state, x[2]);
    step(state, x, unit);
    BOOST_TEST(holds(cat(x, 0), {-7, -3, -7}));
    thaw(state);
    BOOST_TEST(!state.is_frozen(x[0]));

    const Tensor before = snapshot(state);
    BOOST_TEST(throws<ArgumentError>([&] { adjust(state, {.eta = 1, .beta = {{0.5, 0.5}}}); }, "has no beta1"));
    BOOST_TEST(throws<ArgumentError>([&] { adjust(state, {.eta = 1, .rho = 1}); }, "rho must be in [0, 1), got 1"));
    BOOST_TEST(throws<ArgumentError>([&] { adjust(state, NAN); }, "eta"));
    BOOST_TEST(throws<ArgumentError>([&] { freeze(state, std::tuple{x[0], deepcopy(x[0])}); }, "not in the optimiser"));
    BOOST_TEST(throws<ArgumentError>([&] { freeze(state, Chain{relu}); }, "no parameters"));
    BOOST_TEST((close(snapshot(state), before, 0) && !state.is_frozen(x[0])));

    const Tensors own{vector_of({1})};
    const OptimiserState custom = setup(HeavyBall(), own);
    adjust(custom, {.eta = 0.25});
    BOOST_TEST(holds(descend(custom, own, 1), {0.75}));
}

BOOST_AUTO_TEST_CASE(an_update_that_throws_changes_nothing) {
    const Tensors x{vector_of({1, 2}), vector_of({3})};
    const Tensor good = vector_of({1, 1});
    const OptimiserState state = setup(OptimiserChain{ClipNorm(), Adam()}, x);
    descend(state, x, 2);
    const Tensor before = snapshot(state);
    BOOST_TEST(throws<ShapeError>([&] { step(state, x, {good, good}); }, "the gradient for 1 to be (1), got (2)"));
    BOOST_TEST(throws<ArgumentError>([&] { step(state, x, {good, f64(x[1])}); }, "float64"));
    BOOST_TEST(throws<ArgumentError>([&] { step(state, x, {good, vector_of({NAN})}); }, "not finite"));
    BOOST_TEST(throws<ArgumentError>(
        [&] {
            update(state, x, Gradients({{x[0], good}}));
        },
        "1 of shape (1) was not a target"));
    BOOST_TEST(throws<ArgumentError>([&] { step(state, deepcopy(x), x); }, "Call setup on the model as it is now"));
    BOOST_TEST(close(snapshot(state), before, 0));

    const auto fails = [&](const Optimiser& last, const Tensor& gradient, std::string_view message) {
        const OptimiserState chain = setup(OptimiserChain{Adam(), HeavyBall(), last}, x);
        const Tensor start = snapshot(chain);
        BOOST_TEST(throws<Error>([&] { step(chain, x, {good, gradient}); }, message));
        BOOST_TEST(close(snapshot(chain), start, 0));
    };
    using T = const Tensor&;
    fails(Inline{[](RuleArrays& s, T, T g) { return s["a"] = reshape(g, {2}); }}, x[1], "reshape");
    fails(Inline{[](RuleArrays&, T, T g) { return sum(g); }}, x[1], "the change for 0");
    fails(Inline{[](RuleArrays& s, T, T g) { return s["c"] = g; }}, x[1], "\"c\", which init did not give");
    if (test::device() == Device::cpu()) {  // a GPU learns of it after the earlier rules have run
        fails(ClipNorm(), vector_of({NAN}), "not finite");
    }
}

BOOST_AUTO_TEST_CASE(memory_that_is_shared_or_strided) {
    const Tensor matrix = values({2, 2}, {1, 2, 3, 4});
    const Tensor turned = transpose(matrix);
    step(setup(Descent(1), turned), {turned}, {transpose(values({2, 2}, {10, 20, 30, 40}))});
    BOOST_TEST(holds(matrix, {-9, -18, -27, -36}));
    BOOST_TEST(throws<ArgumentError>(
        [&] {
            (void)setup(Adam(), std::tuple{matrix, turned});
        },
        "0 and 1 are different"));
    BOOST_TEST(throws<ArgumentError>([&] { (void)setup(Adam(), broadcast_to(matrix, {2, 2, 2})); }, "broadcast"));

    const Tensor line = vector_of({1, 2, 3, 4, 5, 6});
    const Tensors parts{slice(line, 0, 4, 6), slice(line, 0, 0, 2), slice(line, 0, 2, 4), slice(line, 0, 1, 2)};
    (void)setup(Adam(), Tensors(parts.begin(), parts.end() - 1));
    BOOST_TEST(throws<ArgumentError>([&] { (void)setup(Adam(), parts); }, "1 and 3 are different"));

    const Tensors x{vector_of({1}), vector_of({10})};
    step(setup(Descent(1), x), x, {x[1], x[0]});
    BOOST_TEST(holds(cat(x, 0), {-9, 9}));

    std::vector<float> mine{1, 2, 3};
    const Tensors borrowed{borrow(mine.data(), {3})};
    descend(setup(Adam(0.5), borrowed), borrowed, 1);
    BOOST_TEST(holds(borrowed[0], {0.5, 1.5, 2.5}));
    BOOST_TEST(throws<ArgumentError>([&] { (void)setup(Adam(), borrow(std::as_const(mine).data(), {3})); }, "const"));

    // A delay line hands its own arrays around, and gives each gradient two steps late.
    const Tensors late{vector_of({1})};
    const Inline delay{
        [](RuleArrays& s, const Tensor&, const Tensor& g) { return std::exchange(s["b"], std::exchange(s["a"], g)); }};
    const OptimiserState state = setup(delay, late);
    BOOST_TEST(holds(descend(state, late, 2), {1}));
    BOOST_TEST(holds(descend(state, late, 3), {-2}));
}

BOOST_AUTO_TEST_CASE(unused_parameters_stay_and_tapes_notice_an_update) {
    const Tensors x{vector_of({1}), vector_of({1})};
    const OptimiserState state = setup(AdamW(0.1, {.lambda = 1}), x);
    const Gradients grads = gradient([](const Tensors& all) { return sum(all[0]); }, x);
    update(state, x, grads);
    BOOST_TEST(holds(cat(x, 0), {0.8, 1}));
    BOOST_TEST(holds(grads[x[0]], {1}));
    const auto overwriting = [&](const Tensor& first) {
        Tensor product = sum(first * first);
        update(state, x, grads);
        return product;
    };
    BOOST_TEST(throws<ArgumentError>([&] { gradient(overwriting, x[0]); }, "overwritten"));
}

BOOST_AUTO_TEST_CASE(accumulating_keeps_one_count_for_all_parameters) {
    const Tensor one = vector_of({1});
    const Tensor none;
    // With n updates for each step, a gradient of 1 is worth 1 / n. The decay shows who took part.
    for (const auto& [n, accumulate] : std::vector<std::pair<int, Optimiser>>{
             {4, AccumGrad(4)}, {4, OptimiserChain{ClipGrad(), AccumGrad(2), Descent(1), AccumGrad(2)}}}) {
        for (const bool tuned : {true, false}) {
            std::optional<detail::UseGeneralPath> general;
            if (!tuned) {
                general.emplace();
            }
            const Tensors x{vector_of({8}), vector_of({8}), vector_of({8}), vector_of({8}), vector_of({8})};
            const OptimiserState state = setup(OptimiserChain{accumulate, WeightDecay(0.5), Descent(1)}, x);
            freeze(state, x[4]);
            step(state, x, {one, one, none, none, one});
            thaw(state);
            step(state, x, {one, none, none, none, one});
            step(state, {x[0]}, {one});
            BOOST_TEST(holds(cat(x, 0), {8, 8, 8, 8, 8}));
            step(state, x, {one, none, one, none, one});
            BOOST_TEST(holds(cat(x, 0), {3, 4 - 1.0 / n, 4 - 1.0 / n, 8, 4 - 2.0 / n}), accumulate);
        }
    }
    const Tensors x{vector_of({0}), vector_of({0})};
    const OptimiserState state = setup(OptimiserChain{HeavyBall(), AccumGrad(2), HeavyBall()}, x);
    step(state, x, {one, none});
    step(state, x, {none, one});
    BOOST_TEST(holds(cat(x, 0), {-0.005, -0.005}));
}

BOOST_AUTO_TEST_CASE(moments_come_with_the_first_update) {
    constexpr std::size_t bytes = 1 << 20;
    const Tensors x{zeros({bytes / 4}, test::on_device()), zeros({bytes / 4}, test::on_device())};
    const auto arrays_in_use = [start = memory_stats(test::device()).bytes_in_use] {
        return (memory_stats(test::device()).bytes_in_use - start + bytes / 2) / bytes;
    };
    const OptimiserState state = setup(Adam(0.5), x);
    BOOST_TEST(arrays_in_use() == 0U);
    freeze(state, x[1]);
    step(state, x, {ones_like(x[0]), ones_like(x[1])});
    BOOST_TEST(arrays_in_use() == 2U);
    thaw(state);
    step(state, x, {ones_like(x[0]), ones_like(x[1])});
    BOOST_TEST(arrays_in_use() == 4U);
    BOOST_TEST(holds(stack({max(x[0]), max(x[1])}), {-1, -0.5}));
}

BOOST_AUTO_TEST_CASE(rules_refuse_numbers_out_of_range) {
    BOOST_TEST(throws<ArgumentError>([] { Descent(-1); }, "Descent: eta must be finite and at least 0, got -1"));
    BOOST_TEST(throws<ArgumentError>([] { Adam(1e-3, {.beta = {0.9, 1}}); }, "beta2"));
    BOOST_TEST(throws<ArgumentError>([] { AdamW(1e-3, {.lambda = NAN}); }, "lambda"));
    BOOST_TEST(throws<ArgumentError>([] { ClipGrad(0); }, "delta must be above 0"));
    BOOST_TEST(throws<ArgumentError>([] { ClipNorm(1, {.p = 0.5}); }, "p must be at least 1"));
    BOOST_TEST(throws<ArgumentError>([] { OAdam(1e-3, {.beta = {1, 0.9}}); }, "OAdam: beta1"));
    BOOST_TEST(throws<ArgumentError>([] { Rprop(1e-3, {.ell = {1.2, 0.5}}); }, "Rprop: ell"));
    BOOST_TEST(throws<ArgumentError>([] { Rprop(1e-3, {.gamma = {NAN, 1}}); }, "Rprop: gamma"));
    BOOST_TEST(throws<ArgumentError>([] { SignDecay(-1); }, "SignDecay: lambda"));
    BOOST_TEST(text(NAdam(), AMSGrad(), OAdam(), AdaBelief(), SignDecay()) ==
               "NAdam(0.001)AMSGrad(0.001)OAdam(0.001)AdaBelief(0.001)SignDecay(0.001)");
    BOOST_TEST(throws<ArgumentError>([] { AccumGrad(0); }, "n must be at least 1"));
    BOOST_TEST(throws<ArgumentError>([] { OptimiserChain(std::vector<Optimiser>()); }, "at least one rule"));
    BOOST_TEST(
        text(Nesterov(), RAdam(), AdaMax(), AdaGrad(), Lion(), WeightDecay(), ClipGrad(), ClipNorm()) ==
        "Nesterov(0.001)RAdam(0.001)AdaMax(0.001)AdaGrad(0.1)Lion(0.001)WeightDecay(0.0005)ClipGrad(10)ClipNorm(10)");
}

BOOST_AUTO_TEST_SUITE_END()
