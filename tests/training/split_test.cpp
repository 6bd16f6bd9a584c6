// The rewrites that reorder sums: a batch split among threads, and the products of a shared weight.
#include <fluxnn/fluxnn.hpp>

#include <set>

#include "support/plans.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(split_test, *test::only_on_the_cpu())

using namespace fluxnn;
using namespace test;

namespace {

/// Checks a plan against its ops, to rounding.
Optimised reordered(const Program& program) {
    seed(3);
    const Tensors expected = program();
    seed(3);
    detail::Planner planner;
    BOOST_TEST(all_close(planned(planner, program), expected, 1e-10));
    return Optimised(planner);
}

template <class Model>
Optimised plan_of_gradient(const Model& start, const Tensor& x) {
    const Model model = f64(start);
    const Tensor input = is_floating(x.dtype()) ? f64(x) : x;
    return reordered([&] {
        const auto [value, grads] = withgradient([&](const Model& m) { return mean(square(m(input) - 1)); }, model);
        Tensors results{value};
        std::ranges::for_each(trainables(model), [&, &grads = grads](const Tensor& p) { results.push_back(grads[p]); });
        return results;
    });
}

bool in_a_part(const Optimised::Stage& stage) { return stage.placement.part != detail::Placement::whole; }

std::size_t split_regions(const Optimised& plan) {
    std::set<std::int32_t> regions;
    for (const Optimised::Stage& stage : plan.stages) {
        if (in_a_part(stage)) {
            regions.insert(stage.placement.region);
        }
    }
    return regions.size();
}

struct SelfAttention {
    MultiHeadAttention attention = MultiHeadAttention(32, {.nheads = 2, .dropout_prob = 0.25});
    Tensor operator()(const Tensor& x) const { return x + attention(x, {.causal = true}).first; }
    FLUXNN_LAYER(SelfAttention, attention)
};

struct Unrolled {
    Dense layer{{24, 24}, tanh};
    Tensor operator()(Tensor h) const {
        for (int step = 0; step < 9; ++step) {
            h = h + 0.1 * layer(h);
        }
        return h;
    }
    FLUXNN_LAYER(Unrolled, layer)
};

}  // namespace

BOOST_AUTO_TEST_CASE(each_thread_keeps_its_samples_from_the_first_op_to_the_last) {
    const Chain model{Embedding({50, 32}), SelfAttention(), LayerNorm(32, gelu),
                      Dropout(0.2),        GRU({32, 24}),   Dense({24, 3})};
    for (const int count : {2, 3, 7, 16}) {
        BOOST_TEST_INFO_SCOPE(count << " threads");
        const Threads threads(count);
        const Optimised plan = plan_of_gradient(model, randint(0, 50, {47, 40}));
        BOOST_TEST(split_regions(plan) == 1U);
        BOOST_TEST(plan.count(led_by<detail::op::Attend>, in_a_part) == count);
        BOOST_TEST(plan.count(led_by<detail::op::Matmul>, in_a_part) == plan.count(led_by<detail::op::Matmul>));
    }
}

BOOST_AUTO_TEST_CASE(batch_norm_crosses_once_each_way) {
    const Threads threads(3);
    const Chain model{Conv({3, 3}, {3, 16}), BatchNorm(16, tanh), Conv({3, 3}, {16, 8})};
    BOOST_TEST(split_regions(plan_of_gradient(model, randn({20, 3, 20, 20}))) == 3U);
}

BOOST_AUTO_TEST_CASE(parts_of_unequal_size_give_the_whole_batchs_moments) {
    const Threads threads(2);
    const Reorder reorder(Reorder::wherever_possible);
    detail::Planner planner;
    const Tensors found = planned(planner, [] {
        const BatchNormalised result =
            batch_norm(tensor({3, 2}, {1.0, 3.3e27, 2.0, 3.3e27, 6.0, 3.3e27}), {}, {}, 1, identity);
        return Tensors{result.mean, result.variance};
    });
    BOOST_TEST(mentions(detail::text(planner), "on each of 2 threads"));
    BOOST_TEST(holds(found[0], {3, 3.3e27}));
    BOOST_TEST(holds(found[1], {14.0 / 3, 0}));
}

BOOST_AUTO_TEST_CASE(what_would_not_pay_is_not_split) {
    const Threads threads(2);
    const Chain narrow{Dense({64, 64}, tanh), Dense({64, 64})};
    BOOST_TEST(split_regions(plan_of_gradient(narrow, randn({500, 64}))) == 1U);
    BOOST_TEST(split_regions(plan_of_gradient(narrow, randn({8, 64}))) == 0U);
    BOOST_TEST(split_regions(plan_of_gradient(Dense({600, 500}), randn({64, 600}))) == 0U);
    BOOST_TEST(split_regions(plan_of_gradient(Conv({3, 3}, {8, 8}), randn({3, 8, 60, 60}))) == 0U);
}

BOOST_AUTO_TEST_CASE(an_error_in_any_part_is_the_whole_batchs_and_changes_nothing) {
    const Threads threads(3);
    const Reorder reorder(Reorder::wherever_possible);
    const Dense model({4, 3});
    const Tensors start = deepcopy(trainables(model));
    Tensor before;
    Tensor after;
    const auto loss = [&](const Dense& m, const Tensor& rows, const Tensor& classes) {
        before = rows + 1;
        const Tensor logits = m(index_select(ones({5, 4}), 0, before));
        after = ignore_derivatives(logits) * 2;
        return logitcrossentropy(logits, classes);
    };
    TrainStep step(loss, model, setup(Adam(), model));
    const auto list = [](const std::vector<double>& entries) { return values({3}, entries, DType::int64); };
    BOOST_TEST(throws<ArgumentError>([&] { step(list({0, 0, 0}), list({0, 8, 9})); }, "class 8"));
    BOOST_CHECK_NO_THROW(after.to_vector<float>());
    BOOST_TEST(throws<ArgumentError>([&] { step(list({0, 1, 6}), list({9, 0, 0})); }, "index 7"));
    BOOST_TEST(holds(before, {1, 2, 7}));
    BOOST_TEST(throws<ArgumentError>([&] { after.to_vector<float>(); }, "failed"));
    BOOST_TEST(identical(trainables(model), start));
    step(list({0, 1, 2}), list({0, 1, 2}));
    BOOST_TEST(mentions(detail::text(step), "on each of 3 threads"));
}

BOOST_AUTO_TEST_CASE(messages_between_parts_are_summed) {
    const Reorder reorder(Reorder::wherever_possible);
    const Tensor nodes = randn({23, 5}, {DType::float64});
    const Tensor edges = randint(0, 23, {2, 61});
    for (const int count : {2, 7}) {
        const Threads threads(count);
        const Optimised plan = reordered([&] {
            const auto pass_on = [&](const Tensor& h) {
                const Tensor messages = tanh(index_select(sin(h), 0, selectdim(edges, 0, 0)));
                return sum(square(h + scatter(ScatterOp::mean, messages, 0, selectdim(edges, 0, 1), 23)));
            };
            return Tensors{gradient(pass_on, nodes)[nodes]};
        });
        BOOST_TEST(plan.count(led_by<detail::op::ScatterAdd>, in_a_part) == 3 * count);
    }
}

BOOST_AUTO_TEST_CASE(a_scan_is_split_only_if_its_samples_stay_apart) {
    const Dense mix = f64(Dense({5, 5}, tanh));
    const Tensors given{randn({7, 30, 5}, {DType::float64}), randn({5}, {DType::float64}),
                        randn({7, 5}, {DType::float64})};
    using Step = std::function<Tensor(const Tensor&)>;
    for (const Step& more : std::vector<Step>{[](const Tensor& h) { return h; },
                                              [](const Tensor& h) {
                                                  return h * sum(rand({7, 5, 2}, options_of(h)), {2});
                                              },
                                              [](const Tensor& h) { return h - mean(h, {0}); },
                                              [](const Tensor& h) { return reverse(h, 0); }}) {
        const auto results = [&](detail::Reordering how, int count) {
            const Reorder reorder(how);
            const Threads threads(count);
            seed(1);
            const auto loss = [&](const Dense& m, const Tensors& t) {
                const auto advance = [&](const Tensor& x, const Tensor& h) {
                    const Tensor next = more(m(h * t[1] + x) * t[2]);
                    return std::pair{sum(next, {1}), next};
                };
                return mean(square(scan(advance, t[0], zeros_like(t[2])).first));
            };
            const auto [value, grads] = withgradient(loss, mix, given);
            return Tensors{value,           grads[mix.weight], grads[mix.bias],
                           grads[given[0]], grads[given[1]],   grads[given[2]]};
        };
        for (const int count : {2, 3, 16}) {
            BOOST_TEST(all_close(results(Reorder::wherever_possible, count), results(Reorder::never, 1), 1e-11));
        }
    }
}

BOOST_AUTO_TEST_CASE(a_shared_weights_gradient_is_one_product) {
    const Reorder reorder(Reorder::wherever_possible);
    const auto of_the_weight = [](const Optimised::Stage& stage) { return stage.shape == Shape{24, 24}; };
    for (const int count : {1, 3}) {
        const Threads threads(count);
        const Optimised plan = plan_of_gradient(Unrolled(), randn({7, 24}));
        BOOST_TEST(plan.count(led_by<detail::op::Matmul>, of_the_weight) == count);
        BOOST_TEST(plan.count(led_by<detail::op::Copy>) == count);  // its transpose, made once
    }
}

BOOST_AUTO_TEST_CASE(a_weight_that_changes_between_its_uses_is_read_as_it_then_is) {
    const Tensor x = randn({5, 6}, {DType::float64});
    const Tensor weight = zeros({6, 6}, {DType::float64});
    reordered([&] {
        Tensor h = x;
        for (int step = 0; step < 12; ++step) {
            if (step % 5 == 0) {
                copyto(weight, randn_like(weight));
            }
            h = linear(h, weight, {}, tanh);
        }
        return Tensors{h};
    });
}

// More lengths than get plans, and more graphs than are kept, so that every way of running a step takes part.
BOOST_AUTO_TEST_CASE(a_resumed_run_gives_the_same_bits_whatever_its_shapes) {
    const Threads threads(2);
    const Chain start{Dense({32, 32}, tanh), Dense({32, 1})};
    const Tensor data = randn({900, 32});
    const TemporaryFolder folder;
    const auto run = [&](int first, int end) {
        const Chain model = deepcopy(start);
        const OptimiserState state = setup(Adam(), model);
        if (first > 0) {
            load(folder.path() / "run", model, state);
        }
        int step_number = first;
        const auto loss = [&](const Chain& m, const Tensor& x) {
            Tensor y = m(x);
            for (int i = 0; i < step_number % 7; ++i) {
                y = sin(y);
            }
            return mean(y);
        };
        TrainStep step(loss, model, state);
        for (; step_number < end; ++step_number) {
            step(slice(data, 0, 0, 700 + 10 * (step_number % 13)));
        }
        save(folder.path() / "run", model, state);
        return trainables(model);
    };
    const Tensors unbroken = run(0, 60);
    run(0, 23);
    BOOST_TEST(identical(run(23, 60), unbroken));
}

BOOST_AUTO_TEST_CASE(shapes_that_are_gone_make_room_for_new_ones) {
    detail::UsualShapes usual;
    for (std::uint64_t hash = 0; hash < 9; ++hash) {
        BOOST_TEST(usual.admit(hash) == (hash < 8));
    }
    int refused = 0;
    while (refused < 2000 && !usual.admit(8)) {
        ++refused;
    }
    BOOST_TEST(refused == 1016);  // the first has then been idle for 1,025 steps
    BOOST_TEST(detail::UsualShapes::from_text(usual.to_text()).to_text() == usual.to_text());
    BOOST_TEST(detail::UsualShapes::from_text("5 1 6 x").to_text() == "5 1");
}

BOOST_AUTO_TEST_SUITE_END()
