// Slips and extreme values with which training would go on, and learn nothing or the wrong thing.
#include <fluxnn/fluxnn.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(silent_faults_test)

using namespace fluxnn;
using namespace test;

namespace {

using In = const Tensor&;

struct HalfNamed {
    Dense first{{2, 2}};
    Dense second{{2, 2}};
    Tensor operator()(In x) const { return second(first(x)); }
    FLUXNN_LAYER(HalfNamed, first)
};

struct Named {
    Dense body{{2, 2}};
    Dense head{{2, 2}};
    Tensor operator()(In x) const { return head(body(x)); }
    FLUXNN_LAYER(Named, body, head)
};

struct Caching {
    Dense layer{{2, 2}};
    mutable Tensor table;
    mutable Tensor last_input;
    Tensor operator()(In x) const {
        last_input = x;
        table = table.is_none() ? sin(f32(arange(2))) : table;
        return layer(x) + table;
    }
    FLUXNN_LAYER(Caching, layer)
};

}  // namespace

BOOST_AUTO_TEST_CASE(a_field_that_is_not_named_is_refused_before_any_update) {
    const HalfNamed model;
    const Tensor before = deepcopy(model.first.weight);
    const OptimiserState state = setup(Adam(), model);
    const auto loss = [](const HalfNamed& m) { return sum(m(ones({1, 2}))); };
    BOOST_TEST(throws<ArgumentError>([&] { TrainStep(loss, model, state)(); }, "FLUXNN_LAYER"));
    BOOST_TEST(throws<ArgumentError>([&] { update(state, model, gradient(loss, model)); }, "FLUXNN_LAYER"));
    BOOST_TEST(throws<ArgumentError>([&] { lbfgs(loss, model); }, "FLUXNN_LAYER"));
    BOOST_TEST(close(model.first.weight, before, 0));
}

BOOST_AUTO_TEST_CASE(a_step_notices_that_a_layer_was_replaced) {
    Named model;
    TrainStep step([](const Named& m) { return sum(m(ones({1, 2}))); }, model, setup(Adam(), model));
    step();
    model.head = Dense({2, 2});
    BOOST_TEST(throws<ArgumentError>([&] { step(); }, "head"));

    const auto loss = [](const Chain& m) { return sum(m(ones({1, 2}))); };
    const Dense kept({2, 2});
    Chain chain{kept, relu};
    TrainStep of_chain(loss, chain, setup(Adam(), chain));
    chain[0] = Dense({2, 2});
    BOOST_TEST(throws<ArgumentError>([&] { of_chain(); }, "part 0 was replaced"));

    // A model may go before its step, and a copy of it may change.
    std::optional<Chain> gone = Chain{kept, Dense({2, 2})};
    TrainStep survivor(loss, *gone, setup(Adam(), *gone));
    Chain copy = *gone;
    gone.reset();
    copy[1] = relu;
    BOOST_CHECK_NO_THROW(survivor());
}

BOOST_AUTO_TEST_CASE(a_cache_is_no_unnamed_field) {
    const Caching model;
    const Tensors batches{ones({1, 2})};
    const OptimiserState state = setup(Adam(), model);
    const auto loss = [](const Caching& m, In x) { return sum(m(x)); };
    for (int epoch = 0; epoch < 2; ++epoch) {
        BOOST_TEST(train(loss, model, batches, state, {.progress = {.style = ProgressStyle::none}}).steps == 1);
    }
}

BOOST_AUTO_TEST_CASE(loadmodel_refuses_the_weights_of_another_kind_of_layer) {
    BOOST_TEST(throws<ArgumentError>([] { loadmodel(GRU({2, 2}), GRUv3({2, 2})); }, "GRUv3 in the source"));
}

BOOST_AUTO_TEST_CASE(three_axes_need_the_class_axis_named) {
    const Tensor x = ones({2, 3, 3});
    const Tensor classes = zeros({2, 3}, {.dtype = DType::int64});
    for (const std::function<void()>& call : std::vector<std::function<void()>>{
             [&] { softmax(x); }, [&] { logsoftmax(x); }, [&] { crossentropy(x, x); }, [&] { kldivergence(x, x); },
             [&] { logitcrossentropy(x, classes); }, [&] { focal_loss(x, x); }, [&] { label_smoothing(x, 0.1); },
             [&] { onehotbatch(classes, 3); }, [&] { onecold(x); }, [&] { sample_categorical(x); },
             [&] { accuracy(x, classes); }, [&] { ConfusionMatrix(3).add(x, classes); }}) {
        BOOST_TEST(throws<ArgumentError>(call, "{.axis = -1}"));
    }
    BOOST_TEST(holds(softmax(ones({1, 2, 1, 1})), {0.5, 0.5}));
}

BOOST_AUTO_TEST_CASE(a_huge_gradient_leaves_parameters_and_moments_finite) {
    for (const Optimiser& rule :
         std::vector<Optimiser>{Descent(), Momentum(), Nesterov(), RMSProp(), RMSProp(0.001, {.centred = true}), Adam(),
                                AdamW(), RAdam(), AdaMax(), AdaGrad(), AdaDelta(), AMSGrad(), NAdam(), AdaBelief()}) {
        for (const std::int64_t size : {1, 100'000}) {
            for (const double slope : {1e15, 1e18, 1e21, 3e38}) {
                BOOST_TEST_INFO_SCOPE(rule << " with " << size << " slopes of " << slope);
                const Tensor w = zeros({size}, on_device());
                const OptimiserState state = setup(rule, w);
                TrainStep step([](In v, In g) { return sum((v - ignore_derivatives(v)) * g); }, w, state);
                for (const double sign : {1, 1, -1}) {
                    throws<ArgumentError>([&] { step(full({size}, sign * slope, on_device())); });
                }
                BOOST_TEST(min(isfinite(w)).item<bool>());
                for (const StateArray& array : state.arrays(w)) {
                    BOOST_TEST(min(isfinite(f64(array.value))).item<bool>(), array.name);
                }
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(a_step_reads_borrowed_memory_when_the_loss_does) {
    std::vector<float> host(2);
    const Tensor target = borrow(host.data(), {2});
    const Tensor w = zeros({2});
    const auto loss = [&](In v) {
        std::ranges::fill(host, 1.0F);
        const Tensor first = mse(v, target);
        std::ranges::fill(host, 3.0F);
        return first + mse(v, target);
    };
    BOOST_TEST(holds(TrainStep(loss, w, setup(Descent(0.1), w))(), {1 + 9}));
    BOOST_TEST(holds(w, {0.4, 0.4}));
}

BOOST_AUTO_TEST_CASE(an_average_moves_by_steps_below_its_precision) {
    const Tensor average = full({1000}, 0.998);
    const Tensor source = ones({1000});
    for (int i = 0; i < 10'000; ++i) {
        loadmodel(average, source, {.mix = 1e-5});
    }
    BOOST_TEST(holds(mean(1 - f64(average)) / 0.002, {std::exp(-0.1)}, 1e-3));
}

BOOST_AUTO_TEST_CASE(lbfgs_finds_a_minimum_in_any_units) {
    const Tensor farads = tensor<double>({1}, {1e-10});
    const Tensor seconds = f64(arange(50)) * 2e-8;
    const Tensor volts = exp(-seconds / 4.7e-7);
    const LBFGSSummary fit = lbfgs([&](In c) { return mse(exp(-seconds / (1e3 * c)), volts); }, farads);
    BOOST_TEST(fit.converged);
    BOOST_TEST(holds(farads * 1e10, {4.7}, 1e-4));

    const Tensor x = tensor<double>({1}, {0});
    BOOST_TEST(lbfgs([](In p) { return 1e-12 * sum(square(p - 3)); }, x).converged);
    BOOST_TEST(holds(x, {3}, 1e-4));
    BOOST_TEST((lbfgs([](In p) { return sum(exp(p)); }, x, {.iterations = 2}).stop == LBFGSStop::iterations));
}

BOOST_AUTO_TEST_CASE(a_plan_names_the_update) {
    const Tensor w = ones({2});
    TrainStep step([](In v) { return sum(square(v)); }, w, setup(Adam(), w));
    step();
    std::ostringstream out;
    out << step;
    BOOST_TEST(mentions(out.str().substr(out.str().rfind('\n')), "\n  update "));
}

BOOST_AUTO_TEST_SUITE_END()
