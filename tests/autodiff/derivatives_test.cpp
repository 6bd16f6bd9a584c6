// Jacobians and Hessians, worked out on paper.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/derivatives.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

#include "support/gradients.hpp"
#include "support/plans.hpp"

BOOST_AUTO_TEST_SUITE(derivatives_test)

using namespace fluxnn;
using namespace test;
using In = const Tensor&;

BOOST_AUTO_TEST_CASE(rows_are_outputs_and_columns_are_inputs) {
    const Tensor a = values({3, 2}, {1, 2, 3, 4, 5, 6});
    const Tensor x = values({2}, {1, 2});
    BOOST_TEST(close(jacobian([&](In v) { return matmul(a, v); }, x), a));
    BOOST_TEST(close(jacobian([](In v) { return sum(square(v)); }, a), 2 * reshape(a, {1, 6})));
    BOOST_TEST(holds(jacobian([](In v) { return slice(transpose(v), 1, 0, 1); }, transpose(slice(a, 0, 0, 2))),
                     {1, 0, 0, 0, 0, 1, 0, 0}));
    BOOST_TEST(close(jacobian([&](In) { return 2 * a; }, x), zeros({6, 2})));
    BOOST_TEST(jacobian([](In v) { return slice(v, 0, 0, 0); }, x).shape() == (Shape{0, 2}));
}

BOOST_AUTO_TEST_CASE(the_hessian_of_rosenbrocks_function) {
    const auto rosenbrock = [](In v) {
        return 100 * square(slice(v, 0, 1) - square(slice(v, 0, 0, 1))) + square(1 - slice(v, 0, 0, 1));
    };
    const Tensor x = values({2}, {1, 1});
    BOOST_TEST(close(hessian(rosenbrock, x), values({2, 2}, {802, -400, -400, 200})));
    BOOST_TEST(holds(hessian([](In v) { return sum(v); }, x), {0, 0, 0, 0}));
    detail::Planner planner;
    BOOST_TEST(identical(planned(planner, [&] { return Inputs{hessian(rosenbrock, x)}; }), {hessian(rosenbrock, x)}));
}

BOOST_AUTO_TEST_CASE(they_can_be_differentiated) {
    const Function f = [](const Inputs& x) { return jacobian([&](In v) { return tanh(matmul(x[0], v)); }, x[1]); };
    BOOST_TEST(differentiates(f, random_inputs({{2, 3}, {3}})));
}

BOOST_AUTO_TEST_CASE(bad_functions_are_refused) {
    const Tensor x = values({2}, {1, 2});
    BOOST_TEST(throws<ArgumentError>([&] { jacobian([](In v) { return v * rand_like(v); }, x); }, "testmode"));
    BOOST_TEST(throws<ArgumentError>([&] { jacobian([](In v) { return v > 0; }, x); }, "jacobian: expected float32"));
    BOOST_TEST(throws<ArgumentError>([&] { jacobian({}, x); }, "jacobian: the function is empty"));
    BOOST_TEST(throws<ShapeError>([&] { hessian(square, x); }, "hessian: expected the function to return one number"));
}

BOOST_AUTO_TEST_SUITE_END()
