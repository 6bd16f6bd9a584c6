#include <fluxnn/arithmetic.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/products.hpp>
#include <fluxnn/profiler.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/shapes.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(tape_test)

using namespace fluxnn;
using namespace test;

BOOST_AUTO_TEST_CASE(targets_that_are_unused_or_unknown) {
    const Tensor x = values({2}, {1, 2});
    const Tensor unused = values({1}, {3});
    const auto [value, grads] = withgradient(
        [](const Tensor& a, const Tensor&) {
            return std::tuple{sum(a * a), a + 1, 7};
        },
        x, unused);
    BOOST_TEST(holds(std::get<0>(value), {5}));
    BOOST_TEST(holds(std::get<1>(value), {2, 3}));
    BOOST_TEST(holds(grads[x], {2, 4}));
    BOOST_TEST(holds(grads[unused], {0}));
    BOOST_TEST((grads.used(x) && !grads.used(unused)));
    BOOST_TEST(throws<ArgumentError>([&, &all = grads] { all[deepcopy(x)]; }, "not among the targets"));
    BOOST_TEST(throws<ShapeError>([&] { gradient([](const Tensor& a) { return a; }, x); }, "one number"));
    BOOST_TEST(throws<ArgumentError>([] { gradient([](const Tensor& a) { return sum(a); }, arange(2)); }, "int64"));
}

BOOST_AUTO_TEST_CASE(each_gradient_has_its_own_memory) {
    const Tensor a = values({2}, {1, 2});
    const Tensor b = values({2}, {3, 4});
    const Gradients grads = gradient([](const Tensor& p, const Tensor& q) { return sum(p + q); }, a, b);
    copyto(grads[a], b);
    BOOST_TEST(holds(grads[b], {1, 1}));
}

BOOST_AUTO_TEST_CASE(calls_nest_three_deep) {
    using F = std::function<Tensor(const Tensor&)>;
    const auto derivative = [](const F& f) -> F { return [f](const Tensor& t) { return gradient(f, t)[t]; }; };
    const F fourth_power = [](const Tensor& t) { return square(square(t)); };
    BOOST_TEST(holds(derivative(derivative(derivative(fourth_power)))(values({}, {2})), {48}));
}

BOOST_AUTO_TEST_CASE(ignoring_derivatives) {
    const Tensor x = values({}, {3});
    BOOST_TEST(!is_training());
    const auto f = [](const Tensor& t) {
        BOOST_TEST(is_training());
        BOOST_TEST(!ignore_derivatives([] { return is_training(); }));
        return t * ignore_derivatives(t) + ignore_derivatives([&] { return t * t; }) +
               ignore_derivatives([&] { return t; });
    };
    BOOST_TEST(holds(gradient(f, x)[x], {3}));
}

BOOST_AUTO_TEST_CASE(a_custom_rule_is_the_only_one_and_is_checked) {
    const Tensor x = values({2}, {1, 2});
    const auto with_rule = [&](const Pullback& rule) {
        return gradient([&](const Tensor& t) { return sum(custom_gradient(t * t, {t}, rule)); }, x)[x];
    };
    BOOST_TEST(holds(with_rule([](const Tensor& dy) { return std::vector{dy * 5}; }), {5, 5}));
    BOOST_TEST(holds(with_rule([](const Tensor&) { return std::vector{Tensor()}; }), {0, 0}));
    BOOST_TEST(
        throws<ShapeError>([&] { with_rule([](const Tensor& dy) { return std::vector{sum(dy)}; }); }, "input 0"));
    BOOST_TEST(
        throws<ArgumentError>([&] { with_rule([](const Tensor& dy) {
                                        return std::vector{dy, dy};
                                    }); }, "2 gradients"));
}

BOOST_AUTO_TEST_CASE(overwriting_is_an_error_and_the_next_call_works) {
    const Tensor x = values({2}, {1, 2});
    const Tensor factor = values({2}, {3, 4});
    const auto overwrites_saved = [&](const Tensor& t) {
        const Tensor y = t * factor;
        copyto(slice(factor, 0, 1), values({1}, {5}));
        return sum(y);
    };
    const auto overwrites_result = [&](const Tensor& t) {
        const Tensor y = t + 1;
        copyto(y, factor);
        return sum(y);
    };
    BOOST_TEST(throws<ArgumentError>([&] { gradient(overwrites_saved, x); }, "overwritten"));
    BOOST_TEST(throws<ArgumentError>([&] { gradient(overwrites_result, x); }, "overwritten"));
    BOOST_TEST(!is_training());
    BOOST_TEST(holds(gradient([&](const Tensor& t) { return sum(t * factor); }, x)[x], {3, 5}));
}

BOOST_AUTO_TEST_CASE(a_million_ops_run_and_are_freed) {
    const Tensor x = tensor<double>({}, {0});
    const std::size_t before = memory_stats().bytes_in_use;
    const auto long_sum = [](const Tensor& t) {
        Tensor total = t;
        for (int i = 0; i < 1'000'000; ++i) {
            total = total + t;
        }
        return total;
    };
    BOOST_TEST(holds(gradient(long_sum, x)[x], {1'000'001}, 0));
    BOOST_TEST(memory_stats().bytes_in_use == before);
}

BOOST_AUTO_TEST_CASE(a_gradient_does_not_pass_through_copyto_in_silence) {
    const Tensor x = values({2}, {1, 2});
    const auto slope = [&](const std::function<Tensor(const Tensor&, const Tensor&)>& f, const Tensor& rows) {
        return gradient([&](const Tensor& a) { return f(a, rows); }, x)[x];
    };
    const auto fresh = [] { return zeros({2, 2}, on_device()); };
    const auto write_and_use = [](const Tensor& a, const Tensor& rows) {
        copyto(selectdim(rows, 0, 0), a * a);
        return sum(transpose(rows)) + sum(a);
    };
    BOOST_TEST(throws<ArgumentError>([&] { slope(write_and_use, fresh()); }, "cat, stack or where"));
    const auto pass_on = [&](const Tensor& a, const Tensor& rows) {
        Tensor total = zeros({}, on_device());
        copyto(selectdim(rows, 0, 0), a);
        copyto(total, sum(rows));
        return total;
    };
    BOOST_TEST(throws<ArgumentError>([&] { slope(pass_on, fresh()); }, "copyto has no gradient"));

    BOOST_TEST(holds(slope(write_and_use, Buffer(fresh())), {1, 1}));
    const auto as_constants = [](const Tensor& a, const Tensor& rows) {
        const Tensor other_row = selectdim(rows, 0, 1);
        ignore_derivatives([&] { copyto(other_row, a); });
        copyto(selectdim(rows, 0, 0), a);
        sum(rows);  // which the result does not use
        const Tensor unseen = sum((other_row + 0) * a) + sum(ignore_derivatives(rows));
        copyto(rows, ones_like(rows));
        return unseen + sum(rows * a);
    };
    BOOST_TEST(holds(slope(as_constants, fresh()), {3, 4}));
}

BOOST_AUTO_TEST_CASE(the_profiler_shows_that_no_unwanted_gradient_is_computed) {
    const Tensor x = ones({4, 3}, on_device());
    const Tensor weight = ones({2, 3}, on_device());
    const Profiler profiler;
    gradient([&](const Tensor& w) { return sum(linear(x, w)); }, weight);
    std::array<double, 2> flops{};
    for (const Profiler::Row& line : profiler.rows()) {
        flops.at(line.backward ? 1 : 0) += line.flops;
    }
    BOOST_TEST(flops[0] == 2 * 4 * 3 * 2);
    BOOST_TEST(flops[1] == 2 * 4 * 3 * 2);
    BOOST_TEST(mentions(detail::text(profiler), "linear                  forward   (4, 2)"));
}

BOOST_AUTO_TEST_CASE(under_an_outer_tape_each_slice_costs_only_its_own_size) {
    constexpr int rows = 256;
    const Tensor x = ones({rows, 256}, test::on_device());
    const Tensor index = arange(rows, {.device = test::device()});
    // The sum of x³, a row at a time.
    const auto cubes = [&](const Tensor& v) {
        Tensor total = sum(0 * v);
        for (int i = 0; i < rows; ++i) {
            const Tensor row = i % 2 == 0 ? selectdim(v, 0, i) : gather(v, 0, reshape(selectdim(index, 0, i), {1, 1}));
            total = total + sum(row * row * row);
        }
        return total;
    };
    const Profiler profiler;
    const Tensor second = gradient([&](const Tensor& v) { return sum(gradient(cubes, v)[v]); }, x)[x];
    BOOST_TEST(test::close(second, 6 * x));
    std::int64_t fills = 0;
    for (const auto& entry : profiler.rows()) {
        fills += entry.op == "fill" || entry.op == "place" ? entry.calls : 0;
    }
    BOOST_TEST((fills > 0 && fills < 10), fills);
}

BOOST_AUTO_TEST_SUITE_END()
