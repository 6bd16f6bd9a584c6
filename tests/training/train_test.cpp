#include <fluxnn/fluxnn.hpp>

#include <sstream>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(train_test)

using namespace fluxnn;
using test::close;
using test::holds;
using test::mentions;
using test::on_device;
using test::throws;
using test::values;

namespace {

/// Drops half of its inputs in training, and counts those calls.
struct Masked {
    Tensor gain = ones({1});
    Buffer calls = zeros({1});
    Mode mode{};

    Tensor operator()(const Tensor& x) const {
        if (!is_training(mode)) {
            return gain * x;
        }
        copyto(calls, calls + 1);
        return gain * where(rand_like(x) < 0.5, 0, x);
    }
    FLUXNN_LAYER(Masked, gain, calls, mode)
};

Chain small_model() { return to(Chain{Dense({3, 8}, tanh), Masked(), Dense({8, 2})}, test::device()); }

Tensor squared_error(const Chain& model, const Tensor& x, const Tensor& y) { return mean(square(model(x) - y)); }

Tensor all_of(ModelRef model) {
    Tensors parts;
    for (const NamedTensor& entry : named_tensors(model)) {
        parts.push_back(reshape(entry.value, {-1}));
    }
    return cat(parts, 0);
}

const TrainOptions quiet{.progress = {.style = ProgressStyle::none}};

}  // namespace

BOOST_AUTO_TEST_CASE(a_step_equals_withgradient_and_update_whatever_changes_in_between) {
    const Chain start = small_model();
    const auto run = [&](bool whole_steps) {
        seed(5);
        const Chain model = deepcopy(start);
        const OptimiserState state =
            setup(OptimiserChain{AccumGrad(2), ClipNorm(0.5, {.global = true}), AdamW(0.1, {.lambda = 0.1})}, model);
        const std::vector<std::function<void()>> changes{[] {},
                                                         [&] { adjust(state, 0.01); },
                                                         [&] { freeze(state, model[0]); },
                                                         [&] { testmode(model); },
                                                         [&] { thaw(state, model[0].as<Dense>().bias); },
                                                         [&] { testmode(model, false); },
                                                         [&] { loadmodel(model, start); },
                                                         [&] { thaw(state); }};
        TrainStep step(squared_error, model, state);
        Tensors results;
        for (const auto& change : changes) {
            change();
            for (const int samples : {4, 4, 4, 4, 3}) {
                const Tensor x = randn({samples, 3}, on_device());
                const Tensor y = randn({samples, 2}, on_device());
                if (whole_steps) {
                    results.push_back(step(x, y));
                } else {
                    const auto [loss, grads] =
                        withgradient([&](const Chain& m) { return squared_error(m, x, y); }, model);
                    update(state, model, grads);
                    results.push_back(loss);
                }
            }
        }
        return cat({stack(results), all_of(model)}, 0);
    };
    BOOST_TEST(close(run(true), run(false), 0));
}

BOOST_AUTO_TEST_CASE(a_step_draws_new_masks_and_returns_fresh_tensors) {
    const Masked layer = to(Masked(), test::device());
    const auto loss = [](const auto& m, const Tensor& x) { return std::tuple{sum(m.gain), m(x) > 0, m.gain, x}; };
    TrainStep step(loss, layer, setup(Descent(0.125), layer));
    const Tensor x = ones({200}, on_device());
    std::vector<std::tuple<Tensor, Tensor, Tensor, Tensor>> results(5);
    std::ranges::generate(results, [&] { return step(x); });
    copyto(x, 2 * x);
    for (std::size_t i = 1; i < results.size(); ++i) {
        const auto& [value, mask, gain, input] = results[i];
        BOOST_TEST(sum(mask != std::get<1>(results[i - 1])).item<int>() > 50);
        BOOST_TEST(holds(cat({reshape(value, {1}), gain}, 0), {1 - 0.125 * i, 1 - 0.125 * i}));
        BOOST_TEST(holds(sum(input), {200}));
    }
    BOOST_TEST(holds(layer.calls, {5}));
}

BOOST_AUTO_TEST_CASE(frozen_parts_get_no_gradient) {
    const Tensors parameters{values({1}, {1}), values({1}, {1})};
    const OptimiserState state = setup(Descent(1), parameters);
    const auto loss = [](const Tensors& p) {
        return sum(p[0] + custom_gradient(p[1], {p[1]},
                                          [](const Tensor&) -> Tensors { throw ShapeError("pullback", "ran"); }));
    };
    TrainStep step(loss, parameters, state);
    BOOST_TEST(throws<ShapeError>([&] { step(); }, "pullback: ran"));
    freeze(state, parameters[1]);
    step();
    train(loss, parameters, std::vector<std::tuple<>>(2), state, quiet);
    BOOST_TEST(holds(cat(parameters, 0), {-2, 1}));
}

BOOST_AUTO_TEST_CASE(tied_weights_get_one_summed_update) {
    const Dense layer(values({1, 1}, {2}));
    const Chain model{layer, layer};
    const OptimiserState state = setup(Descent(0.1), model);
    BOOST_TEST(state.parameters().size() == 1U);
    TrainStep step([](const Chain& m, const Tensor& x) { return sum(m(x)); }, model, state);
    BOOST_TEST(holds(step(values({1, 1}, {3})), {12}));
    BOOST_TEST(holds(layer.weight, {2 - 0.1 * 2 * 2 * 3}));
}

BOOST_AUTO_TEST_CASE(a_step_that_fails_leaves_the_parameters_and_the_next_one_works) {
    const Chain model = small_model();
    testmode(model);
    const OptimiserState state = setup(Adam(), model);
    const Tensor before = all_of(model);
    const Tensor x = ones({2, 3}, on_device());
    const Tensor y = ones({2, 2}, on_device());
    TrainStep step(squared_error, model, state);
    TrainStep reading([](const Chain& m, const Tensor& in) { return sum(m(in)) * sum(in).item<float>(); }, model,
                      state);
    BOOST_TEST(throws<ArgumentError>([&] { step(x, y / 0); }, "the loss is not finite"));
    BOOST_TEST(throws<ArgumentError>([&] { reading(x); }, "cannot read values"));
    BOOST_TEST(throws<ShapeError>([&] { step(y, y); }, "Dense"));
    BOOST_TEST(throws<ArgumentError>([&] { TrainStep(squared_error, deepcopy(model), state); }, "0.weight"));
    BOOST_TEST(close(all_of(model), before, 0));
    const auto first = step(x, y).item<double>();
    BOOST_TEST(step(x, y).item<double>() < first);
}

BOOST_AUTO_TEST_CASE(a_steady_step_asks_the_system_for_no_memory) {
    const Chain model = small_model();
    TrainStep step(squared_error, model, setup(OptimiserChain{ClipNorm(), Adam()}, model));
    const Tensor x = ones({2, 3}, on_device());
    const Tensor y = ones({2, 2}, on_device());
    const auto after_steps = [&] {
        for (int i = 0; i < 5; ++i) {
            step(x, y);
        }
        return memory_stats(test::device());
    };
    const MemoryStats early = after_steps();
    const MemoryStats late = after_steps();
    BOOST_TEST(late.system_allocations == early.system_allocations);
    BOOST_TEST(late.bytes_in_use == early.bytes_in_use);
}

BOOST_AUTO_TEST_CASE(train_makes_one_pass_under_a_schedule) {
    const Tensor w = values({1}, {0});
    const OptimiserState state = setup(Descent(), w);
    const DataLoader data(values({5}, {1, 1, 2, 2, 4}), {.batchsize = 2});
    const auto loss = [](const Tensor& weight, const Tensor& x) { return mean(weight * x); };
    std::ostringstream out;
    const TrainSummary summary =
        train(loss, w, data, state,
              {.schedule = ExponentialDecay(2, 0.5), .first_step = 1, .progress = {.label = "fit", .out = &out}});
    BOOST_TEST(holds(w, {-1 - 0.5 * 2 - 0.25 * 4}));
    BOOST_TEST(summary.loss == (2 * 0 + 2 * -2 + 1 * -8) / 5.0);
    BOOST_TEST((summary.steps == 3 && summary.samples == 5));
    BOOST_TEST(mentions(out.str(), "fit  3/3  loss -2.400  "));
    data.seek(1, 2);
    train(loss, w, data, state, {.progress = {.out = &out}});
    BOOST_TEST(mentions(out.str(), "\n1/1  loss -12.00  "));
    BOOST_TEST(throws<ArgumentError>([&] { train(loss, w, Tensors(), state, quiet); }, "no batches"));
}

BOOST_AUTO_TEST_CASE(train_leaves_the_last_finite_parameters) {
    const auto loss = [](const Tensor& weight, const Tensor& x) { return sum(sqrt(weight + x)); };
    for (const DType dtype : {DType::float32, DType::float64}) {
        // The first batch takes the weight from 1 to 0. The square root has no value below 0, and no slope at 0.
        for (const auto& [bad, message] :
             {std::pair{-1.0, "the loss is not finite"}, {0.0, "a gradient is not finite"}}) {
            const Tensor w = values({1}, {1}, dtype);
            const Tensors data{values({1}, {0}, dtype), values({1}, {bad}, dtype), values({1}, {4}, dtype)};
            BOOST_TEST(throws<ArgumentError>([&] { train(loss, w, data, setup(Descent(2), w), quiet); },
                                             std::string(message)));
            BOOST_TEST(holds(w, {0}, 0));
        }
    }
    const Tensor w = values({2}, {1, 1});
    BOOST_TEST(throws<ShapeError>(
        [&] {
            train(loss, w, Tensors{w, values({3}, {1, 1, 1})}, setup(Adam(), w), quiet);
        },
        "train stopped after 1 batch: "));
}

BOOST_AUTO_TEST_CASE(progress_is_a_bar_or_plain_lines) {
    const auto shown = [](ProgressStyle style, const std::string& label, bool finish) {
        std::ostringstream out;
        {
            ProgressBar bar(2, {.label = label, .style = style, .out = &out, .interval = 0});
            bar.step(values({}, {1}), 1);
            bar.step(values({1}, {3}), 3);
            if (finish) {
                bar.finish();
            }
        }
        return out.str();
    };
    const std::string lines = shown(ProgressStyle::automatic, "a", true);
    BOOST_TEST((lines.starts_with("a  1/2  loss 1.000  ") && lines.find_first_of("\r\x1b") == std::string::npos));
    BOOST_TEST(mentions(lines, " left\na  2/2  loss 2.500  "));
    BOOST_TEST(mentions(lines, " samples/s  in 0:"));
    const std::string bar = shown(ProgressStyle::bar, "", false);
    BOOST_TEST((bar.starts_with("\r[=====") && bar.find('\n') == bar.size() - 1));
    BOOST_TEST(mentions(bar, "     ] 1/2"));
    BOOST_TEST(
        shown(ProgressStyle::bar, std::string(78, 'x') + "é", true).starts_with('\r' + std::string(78, 'x') + '\x1b'));
    BOOST_TEST(shown(ProgressStyle::none, "a", true).empty());

    ProgressBar many(0, quiet.progress);
    for (int i = 0; i <= 2500; ++i) {
        many.step(full({}, i, on_device()), 2);
    }
    BOOST_TEST(many.finish().loss == 1250);
    BOOST_TEST(throws<ShapeError>([&] { many.step(ones({2}), 1); }, "one number"));
}

BOOST_AUTO_TEST_CASE(loadmodel_mixes_parameters_and_statistics) {
    const Masked target{values({1}, {1}), values({1}, {10})};
    const Masked source{tensor<double>({1}, {5}), tensor<double>({1}, {50})};
    loadmodel(target, source, {.mix = 0.25});
    BOOST_TEST(holds(all_of(target), {2, 20}));
    copyto(target.gain, values({1}, {NAN}));
    loadmodel(target, source);
    BOOST_TEST(holds(all_of(target), {5, 50}));

    const Tensor a = values({1}, {0});
    const Tensor b = values({1}, {8});
    loadmodel(std::tuple{a, a}, std::tuple{b, deepcopy(b)}, {.mix = 0.5});
    loadmodel(std::tuple{a, b}, std::tuple{b, a});
    BOOST_TEST(throws<ArgumentError>([&] { loadmodel(std::tuple{a, a}, std::tuple{b, a}); }, "0 and 1 are tied"));
    BOOST_TEST(throws<ShapeError>(
        [&] {
            loadmodel(std::tuple{a, b}, std::tuple{b, ones({2})});
        },
        "1 is (1) in the destination, but (2)"));
    BOOST_TEST(throws<ArgumentError>([&] { loadmodel(Tensors{a}, Tensors{b, b}); }, "the source has 1, but"));
    BOOST_TEST(throws<ArgumentError>([&] { loadmodel(Tensors{a, b}, Tensors{b}); }, "the destination has 1, but"));
    BOOST_TEST(throws<ArgumentError>([&] { loadmodel(a, arange(1)); }, "int64"));
    BOOST_TEST(throws<ArgumentError>([&] { loadmodel(a, b, {.mix = 2}); }, "mix"));
    BOOST_TEST(holds(cat({a, b}, 0), {8, 4}));
}

BOOST_AUTO_TEST_CASE(the_average_of_a_constant_is_that_constant) {
    const Tensor constants = cat({randn({1000}, test::on_device()), test::values({3}, {INFINITY, -INFINITY, 3e38})}, 0);
    for (const double mix : {1e-5, 1e-3, 0.3, 0.9}) {
        const Tensor average = deepcopy(constants);
        loadmodel(average, constants, {.mix = mix});
        BOOST_TEST(test::close(average, constants, 0));

        const BatchNorm norm = to(BatchNorm(1000, {.momentum = mix}), test::device());
        const Tensor means = to(f32(randint(-1000, 1000, {1000})) / 64, test::device());
        copyto(norm.running_mean, means);
        trainmode(norm);
        norm(stack({means - 1, means + 1}));
        BOOST_TEST(test::close(norm.running_mean, means, 0));
    }
    const Tensor far = test::values({2}, {-3e38, INFINITY});
    loadmodel(far, test::values({2}, {3e38, 1}), {.mix = 0.25});
    BOOST_TEST(test::holds(far, {-1.5e38, INFINITY}));
}

BOOST_AUTO_TEST_CASE(accuracy_refuses_a_target_that_marks_no_class) {
    for (const double mark : {0.0, std::nan("")}) {
        BOOST_TEST(test::throws<ArgumentError>(
            [&] {
                accuracy(ones({2, 2}), tensor({2, 2}, {1.0, 0.0, mark, 0.0}));
            },
            "marks no class"));
    }
}

BOOST_AUTO_TEST_CASE(accuracy_takes_classes_or_one_hot_targets) {
    const Tensor scores = values({4, 2}, {1, 0, 0, 1, 0, 1, NAN, 0});
    const auto classes = [](const std::vector<double>& list) { return values({list.size()}, list, DType::int64); };
    BOOST_TEST(accuracy(scores, classes({0, 1, 0, 0})) == 0.5);
    BOOST_TEST(accuracy(scores, values({4, 2}, {1, 0, 0, 1, 0, 1, 1, 0})) == 0.75);
    BOOST_TEST(accuracy(unsqueeze(scores, 0), unsqueeze(classes({0, 0, 0, 0}), 0), {.axis = -1}) == 0.25);
    BOOST_TEST(std::isnan(accuracy(values({0, 2}, {}), classes({}))));
    BOOST_TEST(throws<ArgumentError>([&] { accuracy(scores, classes({0, 1, 2, 0})); }, "class 2 is out of range"));
    BOOST_TEST(throws<ArgumentError>([&] { accuracy(scores, f32(classes({0, 1, 0, 0}))); }, "int64"));
    BOOST_TEST(throws<ShapeError>([&] { accuracy(scores, classes({0})); }, "classes of shape (4)"));
    BOOST_TEST(throws<ShapeError>([&] { accuracy(values({1, 1}, {3}), classes({0})); }, "at least 2 classes"));
}

BOOST_AUTO_TEST_CASE(early_stopping_counts_calls_without_a_better_score) {
    const auto stops_at = [](const std::vector<double>& scores, const EarlyStoppingOptions& options) {
        auto stop = early_stopping([&](int i) { return values({}, {scores.at(i)}); }, 2, options);
        int i = 0;
        while (!stop(i)) {
            ++i;
        }
        return i;
    };
    BOOST_TEST(stops_at({5, 6, 4, 4, NAN}, {}) == 4);
    BOOST_TEST(stops_at({5, 6, 4, 4}, {.maximise = true}) == 3);
    BOOST_TEST(stops_at({5, 4}, {.init_score = 1}) == 1);
    BOOST_TEST(stops_at({5, 4.5, 3.5, 3, 2.75}, {.min_dist = 1}) == 4);
    EarlyStopping stop(1);
    BOOST_TEST((!stop(3.0) && stop.improved() && stop(3.0) && !stop.improved()));
    BOOST_TEST(throws<ArgumentError>([] { EarlyStopping(0); }, "delay"));
}

BOOST_AUTO_TEST_CASE(patience_and_plateau_count_calls_in_a_row) {
    const auto answers = [](auto trigger, const std::vector<double>& scores) {
        std::string all;
        for (const double score : scores) {
            all += trigger(score) ? 'y' : '-';
        }
        return all;
    };
    const auto is_high = [](double score) { return score > 1; };
    const auto as_tensor = [](double score) { return values({}, {score}); };
    BOOST_TEST(answers(patience(is_high, 2), {2, 0, 2, 2, 2, 0}) == "---yy-");
    BOOST_TEST(answers(plateau(as_tensor, 2), {0, 0, 0, 1, NAN, NAN, NAN}) == "--y----");
    BOOST_TEST(answers(plateau(std::identity(), 2, {.init_score = 3, .min_dist = 1}), {2.5, 3, 4, 4, 3.5}) == "-y--y");
    BOOST_TEST(throws<ArgumentError>([&] { patience(is_high, 0); }, "patience: the number of calls"));
    BOOST_TEST(throws<ArgumentError>([&] { plateau(as_tensor, 1, {.min_dist = 0}); }, "plateau: min_dist"));
}

BOOST_AUTO_TEST_CASE(throttle_drops_the_calls_that_come_too_soon) {
    int total = 0;
    const auto add = [&](int amount) { total += amount; };
    auto once = throttle(add, 1e9);
    auto always = throttle(add, 0);
    BOOST_TEST((once(1) && !once(10) && always(100) && always(1000) && total == 1101));
    BOOST_TEST(throws<ArgumentError>([&] { throttle(add, -1); }, "throttle"));
}

BOOST_AUTO_TEST_SUITE_END()
