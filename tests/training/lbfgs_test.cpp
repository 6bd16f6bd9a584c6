// A model as one vector, and minimising over it.
#include <fluxnn/fluxnn.hpp>

#include <fstream>
#include <nlohmann/json.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(lbfgs_test)

using namespace fluxnn;
using namespace test;

namespace {

Tensor doubles(const std::vector<double>& list) { return values({list.size()}, list, DType::float64); }

Tensor rosenbrock(const Tensor& x) {
    const Tensor head = slice(x, 0, 0, -1);
    return sum(100 * square(slice(x, 0, 1) - square(head)) + square(1 - head));
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_model_is_rebuilt_from_a_vector_with_its_ties_and_gradients) {
    const Dense tied(values({2, 2}, {1, 2, 3, 4}), values({2}, {5, 6}));
    const Chain model{tied, to(BatchNorm(2), device()), tied};
    const auto [flat, rebuild] = destructure(model);
    BOOST_TEST(holds(flat, {1, 2, 3, 4, 5, 6, 1, 1, 0, 0}));

    const Tensor doubled = 2 * flat;
    const Chain other = rebuild(doubled);
    copyto(doubled, flat);
    BOOST_TEST(holds(other[2].as<Dense>().weight, {2, 4, 6, 8}));
    BOOST_TEST(trainables(other).size() == 4U);
    BOOST_TEST(holds(tied.weight, {1, 2, 3, 4}));

    // The layer is used twice, as w (w x), so with x = 1 the sum is w².
    const Dense twice(values({1, 1}, {3}), Tensor());
    const auto parts = destructure(Chain{twice, twice});
    const auto loss = [&](const Tensor& p) { return sum(parts.second(p)(ones({1, 1}, on_device()))); };
    const auto slope = [&](const Tensor& p) { return sum(gradient(loss, p)[p]); };
    BOOST_TEST(holds(slope(parts.first), {6}));
    BOOST_TEST(holds(gradient(slope, parts.first)[parts.first], {2}));
    const auto penalty = [](const Dense& m) { return sum(square(destructure(m).first)); };
    BOOST_TEST(holds(gradient(penalty, tied)[tied.bias], {10, 12}));

    const auto mixed = destructure(Tensors{values({1}, {1}), doubles({2})});
    BOOST_TEST((mixed.first.dtype() == DType::float64 && mixed.second(mixed.first)[0].dtype() == DType::float32));
    BOOST_TEST(throws<ShapeError>([&] { mixed.second(doubles({1, 2, 3})); }, "Restructure"));
    BOOST_TEST(throws<ArgumentError>([&] { mixed.second(f32(mixed.first)); }, "float64"));
}

BOOST_AUTO_TEST_CASE(iterations_follow_pytorch) {
    const nlohmann::json file = nlohmann::json::parse(std::ifstream(data_file("optimisers.json")));
    const auto bowl = [](const Tensors& parts) {
        const Tensor x = cat(parts, 0);
        return sum((arange(8, options_of(x)) + 1) * x * x) / 2 + (exp(sum(x)) + exp(-sum(x))) / 2;
    };
    for (const int iterations : {1, 2, 8}) {
        const Tensors x{doubles(file["start"][0]), doubles(file["start"][1])};
        const LBFGSSummary summary = lbfgs(bowl, x, {.iterations = iterations, .history = 3});
        BOOST_TEST(holds(cat(x, 0), file["lbfgs"][std::to_string(iterations)], 1e-12));
        BOOST_TEST((summary.iterations == iterations && !summary.converged));
    }
}

BOOST_AUTO_TEST_CASE(every_step_down_rosenbrocks_valley_meets_the_strong_wolfe_conditions) {
    for (const std::vector<double>& start : {std::vector{-1.2, 1.0}, {30.0, -20.0, 0.0}}) {
        const Tensor x = doubles(start);
        Tensor before = deepcopy(x);
        const auto check = [&](const LBFGSSummary& now) {
            const auto slope_at = [&](const Tensor& p) {
                return sum(gradient(rosenbrock, p)[p] * (x - before)).item<double>();
            };
            BOOST_TEST(now.loss <= rosenbrock(before).item<double>() + 1e-4 * slope_at(before));
            BOOST_TEST(std::abs(slope_at(x)) <= -0.9 * slope_at(before));
            before = deepcopy(x);
        };
        const LBFGSSummary summary = lbfgs(rosenbrock, x, {.iterations = 300, .change_tolerance = 0, .report = check});
        BOOST_TEST((summary.converged && summary.gradient <= 1e-7));
        BOOST_TEST(close(x, ones_like(x), 1e-6));
    }
}

BOOST_AUTO_TEST_CASE(the_search_backs_out_of_nan_and_stops_at_the_precision) {
    // The first step, of 1, leaves the logarithm's domain. The minimum is at 0.01.
    const Tensor x = doubles({0.5});
    lbfgs([](const Tensor& p) { return sum(100 * p - log(p)); }, x);
    BOOST_TEST(holds(x, {0.01}));

    const Tensor y = values({2}, {-1.2, 1});
    const LBFGSSummary summary = lbfgs([](const Tensor& p) { return rosenbrock(p) + 1; }, y,
                                       {.iterations = 1000, .gradient_tolerance = 0, .change_tolerance = 0});
    BOOST_TEST(summary.iterations < 100);
    BOOST_TEST(holds(y, {1, 1}, 2e-3));
    BOOST_TEST(summary.loss == (rosenbrock(y) + 1).item<double>());
}

BOOST_AUTO_TEST_CASE(a_failure_leaves_the_last_finished_iteration) {
    const Tensor x = doubles({-1.2, 1});
    Tensor finished;
    const auto failing = [&](const Tensor& p) { return finished.is_none() ? rosenbrock(p) : reshape(p, {3}); };
    const LBFGSOptions options{.report = [&](const LBFGSSummary&) { finished = deepcopy(x); }};
    BOOST_TEST(throws<ShapeError>([&] { lbfgs(failing, x, options); }, "reshape"));
    BOOST_TEST(close(x, finished, 0));
    BOOST_TEST(throws<ArgumentError>([&] { lbfgs([](const Tensor& p) { return sum(log(p - 9)); }, x); }, "not finite"));
    BOOST_TEST(throws<ArgumentError>([&] { lbfgs([&](const Tensor&) { return sum(finished); }, x); }, "no parameter"));
    BOOST_TEST(
        throws<ArgumentError>([&] { lbfgs([](const Tensor& p) { return sum(p * rand_like(p)); }, x); }, "testmode"));
    BOOST_TEST(throws<ArgumentError>([&] { lbfgs(rosenbrock, x, {.history = 0}); }, "history"));
}

BOOST_AUTO_TEST_SUITE_END()
