// Each rewrite, where it applies and where it must not, and what a step promises whether or not it is planned.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/on_exit.hpp>
#include <fluxnn/internal/tensors.hpp>

#include <thread>

#include "support/plans.hpp"
#include "support/repeatable.hpp"
#include "support/systems.hpp"
#include "support/targets.hpp"

BOOST_FIXTURE_TEST_SUITE(plan_test, test::Repeatable)

using namespace fluxnn;
using detail::BinaryOp;
using detail::UnaryOp;
using test::computes;
using test::holds;
using test::identical;
using test::led_by;
using test::Optimised;
using test::reduces;
using Reduction = detail::Formula::ReductionKind;
namespace op = detail::op;
using test::mentions;
using test::on_device;
using test::throws;

namespace {

/// Checks that a plan gives what the ops give one by one.
Optimised plan_of(const test::Program& program) {
    const test::Reorder reorder(test::Reorder::never);
    seed(3);
    const Tensors expected = program();
    seed(3);
    detail::Planner planner;
    BOOST_TEST(identical(test::planned(planner, program), expected));
    return Optimised(planner);
}

/// The same for three steps, of which it compares the losses and the model's tensors.
template <class Loss, class M, class... Inputs>
Optimised plan_of_step(const Loss& loss, const M& start, const Optimiser& rule, const Inputs&... inputs) {
    const test::Reorder reorder(test::Reorder::never);
    detail::Planner planner;
    const auto train_with = [&](bool plans) {
        allow_planning(plans);
        const detail::OnExit restore([] { allow_planning(true); });
        seed(3);
        const M model = deepcopy(start);
        TrainStep step(loss, model, setup(rule, model));
        Tensors results{step(inputs...), step(inputs...), step(inputs...)};
        for (const NamedTensor& entry : named_tensors(model)) {
            results.push_back(entry.value);
        }
        BOOST_TEST(mentions(detail::text(step), plans ? " ops as " : "planning is turned off"));
        const M spare = deepcopy(start);
        TrainStep again(loss, spare, setup(rule, spare));
        again(inputs...);
        planner.run(test::device(), {}, [&] { again(inputs...); });
        return results;
    };
    const Tensors expected = train_with(false);
    BOOST_TEST(identical(train_with(true), expected));
    return Optimised(planner);
}

Optimised plan_of_model(const Chain& model, const Tensor& x, const Optimiser& rule = Adam()) {
    return plan_of_step([](const Chain& m, const Tensor& in) { return mean(square(m(in))); }, model, rule, x);
}

struct Residual {
    Chain body{Conv({3, 3}, {16, 16}, {.pad = 1, .bias = false}), BatchNorm(16)};
    Tensor operator()(const Tensor& x) const { return relu(body(x) + x); }
    FLUXNN_LAYER(Residual, body)
};

}  // namespace

BOOST_AUTO_TEST_CASE(unused_work_is_dropped_unless_it_is_kept_or_can_fail) {
    const Tensor x = randn({4, 4}, on_device());
    const Tensor seen = zeros_like(x);
    Tensor kept;
    const Optimised plan = plan_of([&] {
        softmax(x);
        kept = sin(x);
        copyto(seen, cos(x));
        return Tensors{exp(x)};
    });
    BOOST_TEST(plan.count(led_by<op::Softmax>) == 0);
    BOOST_TEST(identical({kept, seen}, {sin(x), cos(x)}));
    detail::Planner planner;
    const Tensor classes = full({4}, 4, on_device(DType::int64));
    BOOST_TEST(
        throws<ArgumentError>([&] { planner.run(x.device(), {}, [&] { logitcrossentropy(x, classes); }); }, "class 4"));
}

BOOST_AUTO_TEST_CASE(repeated_work_is_shared_unless_its_input_or_draw_differs) {
    const Tensor x = randn({4, 4}, on_device());
    BOOST_TEST(plan_of([&] { return Tensors{softmax(2 * x) + softmax(2 * x)}; }).count(led_by<op::Softmax>) == 1);
    BOOST_TEST(plan_of([&] { return Tensors{softmax(2 * x) + softmax(3 * x)}; }).count(led_by<op::Softmax>) == 2);
    BOOST_TEST(plan_of([&] { return Tensors{rand_like(x) - rand_like(x)}; }).count(led_by<op::Random>) == 2);
    const Optimised plan = plan_of([&] {
        const Tensor y = deepcopy(x);
        const Tensor before = softmax(y);
        copyto(slice(y, 0, 0, 1), slice(x, 0, 1, 2));
        return Tensors{before - softmax(y)};
    });
    BOOST_TEST(plan.count(led_by<op::Softmax>) == 2);
}

BOOST_AUTO_TEST_CASE(element_wise_ops_and_a_reduction_are_one_pass) {
    const Tensor x = randn({50, 300}, on_device());
    const Tensor row = randn({300}, on_device());
    const Tensor column = randn({50, 1}, on_device());
    const auto formula = [&] { return where(x > column, exp(x * row), 0.5) - column; };
    BOOST_TEST(plan_of([&] { return Tensors{formula()}; }).count() == 1);
    const Optimised reduced = plan_of([&] { return Tensors{sum(formula(), {0})}; });
    BOOST_TEST(reduced.count() == 1);
    BOOST_TEST(reduced.count(computes(UnaryOp::exp), reduces(Reduction::sum)) == 1);
    // These need all of an earlier result, or meet it in another order.
    BOOST_TEST(plan_of([&] { return Tensors{x - sum(formula())}; }).count() == 2);
    BOOST_TEST(plan_of([&] { return Tensors{1 + transpose(formula())}; }).count() == 2);
    BOOST_TEST(plan_of([&] { return Tensors{exp(row) * x}; }).count() == 2);
}

BOOST_AUTO_TEST_CASE(a_formula_follows_a_product_or_a_convolution, *test::only_on_the_cpu()) {
    const Tensor x = randn({8, 16, 20, 20});
    const Conv conv({3, 3}, {16, 16}, sin, {.pad = 1});
    const Dense dense({20, 90}, sin);
    BOOST_TEST(plan_of([&] {
                   return Tensors{2 * conv(x)};
               }).count(led_by<op::Convolve>, computes(UnaryOp::sin), computes(BinaryOp::multiply)) == 1);
    BOOST_TEST(plan_of([&] {
                   return Tensors{sum(dense(x))};
               }).count(led_by<op::Matmul>, computes(UnaryOp::sin), reduces(Reduction::sum)) == 1);
    const Optimised plan = plan_of([&] { return Tensors{cos(slice(linear(x, dense.weight), 3, 1))}; });
    BOOST_TEST(
        (plan.count(computes(UnaryOp::cos)) == 1 && plan.count(led_by<op::Matmul>, computes(UnaryOp::cos)) == 0));
}

BOOST_AUTO_TEST_CASE(a_backward_formula_recomputes_cheap_values_of_large_tensors) {
    const auto plan_for = [](std::int64_t size) {
        const Tensor x = randn({size}, on_device());
        return plan_of([&] {
            const auto f = [](const Tensor& v) { return sum(softmax(v * sigmoid(v), {0})); };
            return Tensors{gradient(f, x)[x]};
        });
    };
    BOOST_TEST(plan_for(1 << 18).count(computes(UnaryOp::sigmoid)) == 2);
    BOOST_TEST(plan_for(100).count(computes(UnaryOp::sigmoid)) == 1);
}

BOOST_AUTO_TEST_CASE(batch_norm_joins_the_convolution_and_the_residual, *test::only_on_the_cpu()) {
    const Optimised plan = plan_of_model({Residual(), Residual()}, randn({8, 16, 20, 20}));
    BOOST_TEST(plan.count(led_by<op::Convolve>, reduces(Reduction::variance)) == 2);
    BOOST_TEST(plan.count(computes(BinaryOp::subtract), computes(BinaryOp::add), computes(UnaryOp::relu)) == 2);
    BOOST_TEST(plan.count(led_by<op::Convolve>, computes(BinaryOp::add), computes(BinaryOp::relu_gradient),
                          reduces(Reduction::sum)) == 1);
    const Chain apart{Conv({1}, {4, 4}), [](const Tensor& x) { return slice(x, 2, 1); }, BatchNorm(4)};
    BOOST_TEST(plan_of_model(apart, randn({8, 4, 20})).count(led_by<op::Convolve>, reduces(Reduction::variance)) == 0);
}

BOOST_AUTO_TEST_CASE(a_pools_gradient_takes_in_a_relu_that_feeds_nothing_else) {
    const Tensor x = randn({4, 1, 12, 12}, on_device());
    const auto takes_in_a_relu = [](const Optimised::Stage& stage) {
        return led_by<op::PoolGradient>(stage) && !stage.head->call().inputs[2].is_none();
    };
    const auto pooled = [&](const Activation& activation, const Layer& pool) {
        return plan_of_model(to(Chain{Conv({3, 3}, {1, 5}, activation), pool}, x.device()), x).count(takes_in_a_relu);
    };
    BOOST_TEST(pooled(relu, MaxPool({2, 2})) == 1);
    BOOST_TEST(pooled(relu, MaxPool({3, 3}, {.stride = 2})) == 1);
    BOOST_TEST(pooled(tanh, MaxPool({2, 2})) == 0);
    BOOST_TEST(pooled(relu, MeanPool({2, 2})) == 0);
    BOOST_TEST(pooled(relu, SkipConnection(MaxPool({3, 3}, {.stride = 1, .pad = 1}), Add())) == 0);
}

BOOST_AUTO_TEST_CASE(an_embedding_is_updated_from_its_touched_rows, *test::only_on_the_cpu()) {
    const Chain model{Embedding({5000, 37})};
    const Tensor words = cat({randint(0, 5000, {60}), tensor<std::int64_t>({4}, {0, 4999, 7, 7})}, 0);
    for (const Optimiser& rule : std::vector<Optimiser>{Adam(), Momentum(), OptimiserChain{AccumGrad(2), AdamW()}}) {
        const Optimised plan = plan_of_model(model, words, rule);
        BOOST_TEST(plan.count(led_by<op::SumRows>) == 1);
        BOOST_TEST(plan.arena_bytes < 5000 * 37);
    }
    BOOST_TEST(plan_of_model(model, words, OptimiserChain{ClipNorm(), Adam()}).count(led_by<op::SumRows>) == 0);
    const auto tied = [](const Chain& m, const Tensor& x) { return mean(linear(m(x), m[0].as<Embedding>().weight)); };
    BOOST_TEST(plan_of_step(tied, model, Adam(), words).count(led_by<op::SumRows>) == 0);
}

BOOST_AUTO_TEST_CASE(a_large_gradient_is_checked_as_it_is_made, *test::only_on_the_cpu()) {
    const Chain model{Dense({200, 100}), Dense({100, 2})};
    BOOST_TEST(plan_of_model(model, randn({8, 200})).count(led_by<op::Matmul>, reduces(Reduction::max)) == 1);
    const Tensor before = deepcopy(model[1].as<Dense>().bias);
    TrainStep step([](const Chain& m, const Tensor& x) { return sum(m(x)) + sum(sqrt(0 * m[0].as<Dense>().weight)); },
                   model, setup(Adam(), model));
    BOOST_TEST(throws<ArgumentError>([&] { step(ones({8, 200})); }, "that of 0.weight"));
    BOOST_TEST(identical({model[1].as<Dense>().bias}, {before}));
}

BOOST_AUTO_TEST_CASE(values_share_the_arena_by_lifetime) {
    const Tensor x = randn({100, 100}, on_device());
    const Optimised plan = plan_of([&] {
        Tensor y = x;
        for (int i = 0; i < 20; ++i) {
            y = softmax(y);
        }
        return Tensors{y};
    });
    BOOST_TEST((plan.arena_bytes >= 2 * 40'000 && plan.arena_bytes < 3 * 40'000));
}

BOOST_AUTO_TEST_CASE(nested_gradients_are_planned, *test::only_on_the_cpu()) {
    const auto loss = [](const Chain& m, const Tensor& x) {
        return mean(square(gradient([&](const Tensor& v) { return sum(m(v)); }, x)[x] - cos(x)));
    };
    const Optimised plan = plan_of_step(loss, Chain{Dense({1, 16}, tanh), Dense({16, 1})}, Adam(), rand({64, 1}));
    BOOST_TEST((plan.count(led_by<op::Matmul>, computes(BinaryOp::tanh_gradient)) > 0));
}

BOOST_AUTO_TEST_CASE(a_captured_number_and_a_moving_batch_change_no_plan) {
    const Tensor w = zeros({1}, on_device());
    const Tensor data = arange(40, on_device());
    double weight = 0;
    TrainStep step([&](const Tensor& v, const Tensor& x) { return weight * sum(v * x); }, w, setup(Descent(1), w));
    double expected = 0;
    for (int i = 0; i < 40; ++i) {
        weight = 2 + i;
        step(slice(data, 0, i, i + 1));
        expected -= weight * i;
        BOOST_TEST(mentions(detail::text(step), " ops as "));
    }
    BOOST_TEST(holds(w, {expected}, 0));
}

BOOST_AUTO_TEST_CASE(changing_shapes_give_what_plain_steps_give) {
    const Chain start = to(Chain{Conv({3}, {2, 4}, swish, {.pad = 1}), BatchNorm(4), GlobalMeanPool()}, test::device());
    const auto loss = [](const Chain& m, const Tensor& x) { return sum(square(m(x) - 1)); };
    const Chain by_steps = deepcopy(start);
    const Chain by_hand = deepcopy(start);
    TrainStep step(loss, by_steps, setup(Adam(), by_steps));
    const OptimiserState state = setup(Adam(), by_hand);
    for (int i = 0; i < 60; ++i) {
        const Tensor x = randn({2, 2, 3 + i % 20}, on_device());
        step(x);
        update(state, by_hand, gradient([&](const Chain& m) { return loss(m, x); }, by_hand));
    }
    BOOST_TEST(identical(trainables(by_steps), trainables(by_hand)));
}

BOOST_AUTO_TEST_CASE(a_long_unrolled_loop_is_planned_only_in_part, *test::only_on_the_cpu()) {
    const test::Reorder reorder(test::Reorder::never);
    const Dense layer({3, 3}, tanh);
    // The plan ends in the forward pass, and then in the backward one.
    for (const int turns : {9000, 3000}) {
        const test::Program program = [&] {
            const auto loss = [&](const Dense& m) {
                Tensor h = ones({2, 3});
                for (int turn = 0; turn < turns; ++turn) {
                    h = h + 0.001 * m(h);
                }
                return sum(h);
            };
            return Tensors{gradient(loss, layer)[layer.weight]};
        };
        detail::Planner planner;
        BOOST_TEST(identical(test::planned(planner, program), program()));
        BOOST_TEST_REQUIRE(planner.graphs().size() == 1U);
        BOOST_TEST(planner.graphs()[0].nodes.size() == 16384U);
    }
}

BOOST_AUTO_TEST_CASE(a_bad_index_names_its_layer, *test::only_on_the_cpu()) {
    const Chain model{[](const Tensor& x) { return cast<std::int64_t>(2 * x); }, Embedding({4, 2})};
    TrainStep step([](const Chain& m, const Tensor& x) { return sum(m(x)); }, model, setup(Adam(), model));
    step(ones({3}));
    BOOST_TEST(
        throws<ArgumentError>([&] { step(full({3}, 2)); }, "Chain[1] Embedding({4, 2}): index 4 is out of range"));
    BOOST_CHECK_NO_THROW(step(ones({3})));
    BOOST_TEST(!mentions(detail::text(step), "once the host has seen"));
}

BOOST_AUTO_TEST_CASE(integer_arithmetic_is_one_formula, *test::only_on_the_cpu()) {
    const Tensor places = tensor({3, 2}, {0.5, 1.5, -2.5, 3.5, 7.25, -9.75});
    const Tensor corners = tensor<std::int64_t>({2, 1, 2}, {0, 0, 1, 1});
    const test::Program program = [&] {
        const Tensor cells = cast<std::int64_t>(places) * 3 + corners;
        return Tensors{where(cells > 20, -cells, remainder(cells, 8) + trunc_divide(cells, 4) * 100)};
    };
    const Optimised plan = plan_of(program);
    BOOST_TEST(plan.count(computes(BinaryOp::add), computes(BinaryOp::fmod), computes(BinaryOp::divide)) == 1);
    BOOST_TEST(plan.stages.size() == 2U);  // one for each size: the places and the cells
    // The cells are 0, 3, -6, 9, 21 and -27, and then one more.
    BOOST_TEST(holds(program()[0], {0, 3, -98, 201, -21, -595, 1, 104, -97, 202, -22, -594}, 0));
}

BOOST_AUTO_TEST_CASE(an_update_skips_the_rows_that_it_would_leave_as_they_are, *test::only_on_the_cpu()) {
    const auto loss = [](const Embedding& m, const Tensor& x) { return sum(square(m(x * 3) - 1)); };
    for (const Optimiser& rule : {Optimiser(Descent()), Optimiser(AdaGrad()), Optimiser(Momentum())}) {
        const Optimised plan = plan_of_step(loss, Embedding({9000, 7}), rule, randint(0, 3000, {5000}));
        BOOST_TEST(plan.count(led_by<op::SumRows>) == 1);
    }
}

BOOST_AUTO_TEST_CASE(the_host_may_take_part_in_a_step) {
    const Tensor w = ones({2}, on_device());
    const auto loss = [](const Tensor& v) {
        const Tensor doubled = 2 * v;
        std::vector<float> local{3, 4};
        const Tensor lent = to(borrow(local.data(), {2}), v.device()) + doubled;
        local = {0, 0};
        return sum(lent + to(tensor({2}, {1, 1}), v.device()) * v);
    };
    BOOST_TEST(holds(TrainStep(loss, w, setup(Descent(1), w))(), {13}));
    BOOST_TEST(holds(w, {-2, -2}));
}

BOOST_AUTO_TEST_CASE(another_thread_is_told_that_a_recorded_tensor_has_no_values, *test::only_with_threads()) {
    const Tensor w = ones({2}, on_device());
    test::Outcome refused(false);
    const auto loss = [&](const Tensor& v) {
        const Tensor doubled = 2 * v;
        std::thread([&] { refused = throws<ArgumentError>([&] { exp(doubled); }, "allow_planning(false)"); }).join();
        return sum(doubled);
    };
    BOOST_TEST(holds(TrainStep(loss, w, setup(Descent(), w))(), {4}));
    BOOST_TEST(refused);
}

BOOST_AUTO_TEST_CASE(a_step_that_reaches_no_parameter_says_so) {
    const Tensor w = ones({2}, on_device());
    TrainStep step([](const Tensor& v) { return sum(ignore_derivatives(v)); }, w, setup(Adam(), w));
    BOOST_TEST(throws<ArgumentError>([&] { step(); }, "depends on no parameter"));
}

BOOST_AUTO_TEST_CASE(no_update_lets_a_gradient_that_is_not_finite_through) {
    const Chain model = to(Chain{named("head", Dense(zeros({1, 1}), zeros({1})))}, test::device());
    const Tensor x = ones({1, 1}, on_device());
    const auto root = [](const Chain& m, const Tensor& in) { return sum(sqrt(m(in))); };
    const OptimiserState state = setup(Adam(), model);
    BOOST_TEST(throws<ArgumentError>([&] { TrainStep(root, model, state)(x); }, "that of head."));
    BOOST_TEST(throws<ArgumentError>(
        [&] { update(state, model, gradient([&](const Chain& m) { return root(m, x); }, model)); },
        "a gradient is not finite"));
    BOOST_TEST(holds(model(x), {0}, 0));
    // Clipping makes an infinite gradient finite.
    TrainStep(root, model, setup(OptimiserChain{ClipGrad(2), Descent(1)}, model))(x);
    BOOST_TEST(holds(model(x), {-4}, 0));
}

BOOST_AUTO_TEST_CASE(a_failed_step_leaves_the_optimiser_as_it_was) {
    const auto train_past = [](const std::vector<double>& factors) {
        const Tensor w = ones({3}, on_device());
        TrainStep step([](const Tensor& v, const Tensor& x) { return sum(v * v * x); }, w,
                       setup(OptimiserChain{AccumGrad(2), ClipNorm(1), Adam()}, w));
        for (const double factor : factors) {
            const auto take = [&] { step(full({3}, factor, on_device())); };
            if (std::isnan(factor)) {
                BOOST_TEST(throws<ArgumentError>(take, "not finite"));
            } else {
                take();
            }
        }
        return w;
    };
    BOOST_TEST(identical({train_past({1, NAN, 2, 3, NAN, -9})}, {train_past({1, 2, 3, -9})}));
}

BOOST_AUTO_TEST_CASE(what_a_failed_step_did_not_compute_cannot_be_read, *test::only_on_the_cpu()) {
    const Tensor w = ones({1, 3});
    Tensor before;
    Tensor after;
    const auto loss = [&](const Tensor& v, const Tensor& classes) {
        before = ignore_derivatives(v) * 2;
        Tensor value = logitcrossentropy(v + before, classes);
        after = ignore_derivatives(value) + 1;
        return value;
    };
    TrainStep step(loss, w, setup(Adam(), w));
    BOOST_TEST(throws<ArgumentError>([&] { step(test::values({1}, {7}, DType::int64)); }, "7"));
    BOOST_TEST(holds(before, {2, 2, 2}));
    BOOST_TEST(throws<ArgumentError>([&] { after.item<float>(); }, "failed"));
}

BOOST_AUTO_TEST_CASE(a_borrowed_view_of_a_tensor_is_read_before_that_is_overwritten, *test::only_on_the_cpu()) {
    const Tensor owner = ones({5});
    const Tensor view = borrow(detail::elements<float>(owner), {5});
    const Tensor other = full({5}, 3);
    detail::Planner planner;
    const Tensors results = test::planned(planner, [&] {
        const Tensor doubled = view * 2;
        copyto(owner, other);
        return Tensors{doubled + other, view * 2};
    });
    BOOST_TEST(identical(results, {full({5}, 5), full({5}, 6)}));
}

BOOST_AUTO_TEST_CASE(the_profiler_times_fused_kernels, *test::only_on_the_cpu()) {
    const Chain model{Dense({4, 4}, sin)};
    TrainStep step([](const Chain& m, const Tensor& x) { return sum(m(x)); }, model, setup(Adam(), model));
    const Profiler profiler;
    step(ones({3, 4}));
    const std::vector<Profiler::Row> rows = profiler.rows();
    const auto fused =
        std::ranges::find_if(rows, [](const Profiler::Row& row) { return row.op.starts_with("linear + sin"); });
    BOOST_TEST_REQUIRE((fused != rows.end()));
    BOOST_TEST((fused->calls == 1 && fused->flops == 2 * 3 * 4 * 4 && !fused->backward));
}

BOOST_AUTO_TEST_SUITE_END()
