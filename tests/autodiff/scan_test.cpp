// scan against the same steps written as a plain loop.
#include <fluxnn/fluxnn.hpp>

#include "support/placed.hpp"
#include "support/plans.hpp"

BOOST_AUTO_TEST_SUITE(scan_test)

using namespace fluxnn;
using test::close;
using test::holds;
using test::on_device;
using test::throws;

namespace {

using In = const Tensor&;
using Index = std::int64_t;

Tensor wide_noise(const Shape& shape) { return randn(shape, on_device(DType::float64)); }

/// What `scan` means.
struct PlainLoop {
    template <class F, class State>
    auto operator()(const F& f, In xs, State state, const ScanOptions& options = {}) const {
        Tensors ys = unstack(xs, options.axis);
        for (std::size_t i = 0; i < ys.size(); ++i) {
            Tensor& y = ys[options.reverse ? ys.size() - 1 - i : i];
            std::tie(y, state) = f(Tensor(y), state);
        }
        return std::pair{stack(ys, options.axis), state};
    }
};

struct Scan {
    template <class F, class State>
    auto operator()(const F& f, In xs, const State& state, const ScanOptions& options = {}) const {
        return scan(f, xs, state, options);
    }
};

/// Compares `loss(loop, tensors)`, its gradients and the next random draw, op by op and as a plan.
template <class Loss>
void check_like_a_loop(const Loss& loss, const Tensors& tensors) {
    const auto results_with = [&](auto loop) {
        seed(5);
        const auto [value, gradients] = withgradient([&](const Tensors& t) { return loss(loop, t); }, tensors);
        Tensors results{value, loss(loop, tensors), rand({2}, on_device())};
        for (const Tensor& x : tensors) {
            results.push_back(gradients[x]);
        }
        return results;
    };
    const Tensors expected = results_with(PlainLoop());
    detail::Planner planner;
    for (const Tensors& actual : {results_with(Scan()), test::planned(planner, [&] { return results_with(Scan()); })}) {
        for (std::size_t i = 0; i < expected.size(); ++i) {
            BOOST_TEST_INFO("result " << i);
            BOOST_TEST(close(actual[i], expected[i], 1e-11));
        }
    }
}

auto gated(In weight, In bias) {
    return [=](In x, In h) {
        const Tensors gates = chunk(linear(cat({x, h}, 1), weight, bias), 2, 1);
        const Tensor next = h + sigmoid(gates[0]) * (tanh(gates[1]) - h);
        return std::pair{2 * next, next};
    };
}

}  // namespace

BOOST_AUTO_TEST_CASE(sums_known_on_paper) {
    const auto add = [](In x, In total) { return std::pair{total, total + x}; };
    const Tensor x = cast<float>(arange(12, {.device = test::device()}));
    const auto [before, total] = scan(add, x, zeros({}, on_device()), {.axis = 0});
    BOOST_TEST(holds(before, {0, 0, 1, 3, 6, 10, 15, 21, 28, 36, 45, 55}, 0));
    BOOST_TEST(holds(total, {66}, 0));
    const auto fibonacci = [](const std::pair<Tensor, Tensor>& s) {
        return std::pair{s.first, std::pair{s.second, s.first + s.second}};
    };
    const Tensor one = ones({1}, on_device(DType::int64));
    const auto [numbers, last] = scan(fibonacci, 11, std::pair{one, one});
    BOOST_TEST(holds(numbers, {1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89}, 0));
    BOOST_TEST(holds(last.second, {233}, 0));
}

BOOST_AUTO_TEST_CASE(a_gated_cell_at_any_length_and_in_either_direction) {
    for (const Index length : {1, 3, 8, 9, 20}) {
        for (const bool reverse : {false, true}) {
            BOOST_TEST_CONTEXT("length " << length << ", reverse " << reverse) {
                const Tensors tensors{wide_noise({3, length, 2}), wide_noise({3, 5}), wide_noise({10, 7}),
                                      wide_noise({10})};
                check_like_a_loop(
                    [&](auto loop, const Tensors& t) {
                        const auto [ys, last] = loop(gated(t[2], t[3]), t[0], t[1], {.reverse = reverse});
                        return length == 9   ? sum(sin(last))
                               : length == 8 ? sum(sin(ys))
                                             : sum(sin(ys)) + sum(cos(last));
                    },
                    tensors);
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(steps_may_draw_look_up_and_derive_their_weights) {
    const Tensor ids = randint(0, 6, {2, 13}, {.device = test::device()});
    check_like_a_loop(
        [&](auto loop, const Tensors& t) {
            const auto step = [&](In id, In h) {
                const Tensor row = gather(t[0], 0, unsqueeze(id, 1));
                const Tensor next =
                    tanh(row + matmul(h.is_none() ? row : h, transpose(exp(t[1])) / 9) * rand_like(row));
                return std::pair{dropout(next, 0.3), next};
            };
            return sum(square(loop(step, ids, Tensor()).first));
        },
        {wide_noise({6, 3}), wide_noise({3, 3})});
}

BOOST_AUTO_TEST_CASE(states_may_swap_wait_in_line_or_be_images) {
    check_like_a_loop(
        [](auto loop, const Tensors& t) {
            const auto shift = [](In x, const Tensors& line) {
                return std::pair{line[2] * x, Tensors{x, line[0], line[1]}};
            };
            const auto swap = [](In x, const std::pair<Tensor, Tensor>& s) {
                return std::pair{x, std::pair{s.second * x, s.first}};
            };
            return sum(loop(shift, t[0], Tensors(3, zeros_like(t[1]))).first) +
                   sum(loop(swap, t[0], std::pair{t[1], t[1]}).second.first);
        },
        {wide_noise({2, 21}), wide_noise({2})});
    check_like_a_loop(
        [](auto loop, const Tensors& t) {
            const auto step = [&](In x, In h) {
                const Tensor next = tanh(conv(h, t[2], {.pad = 1}) / 4 + x);
                return std::pair{maxpool(next, {2}), next};
            };
            return sum(sin(loop(step, t[0], t[1], {.axis = 0}).first));
        },
        {wide_noise({9, 2, 3, 4}), wide_noise({2, 3, 4}), wide_noise({3, 3, 3})});
}

BOOST_AUTO_TEST_CASE(loops_and_gradients_nest) {
    const Tensors tensors{wide_noise({2, 9, 8}), wide_noise({2})};
    const auto decay = [](In x, In h) { return std::pair{sin(h), 0.5 * h * cos(x) + x}; };
    check_like_a_loop(
        [&](auto loop, const Tensors& t) {
            return sum(loop([&](In row, In h) { return loop(decay, row, h); }, t[0], t[1]).first);
        },
        tensors);
    check_like_a_loop(
        [&](auto loop, const Tensors& t) {
            const Tensor x = selectdim(t[0], 2, 0);
            return sum(square(gradient([&](In v) { return sum(loop(decay, v, t[1]).first); }, x)[x]));
        },
        tensors);
    check_like_a_loop(
        [&](auto loop, const Tensors& t) {
            const auto descend = [](In x, In h) {
                return std::pair{h, h - 0.1 * gradient([&](In v) { return sum(cos(unsqueeze(v, 1) * x)); }, h)[h]};
            };
            return sum(loop(descend, t[0], t[1]).second);
        },
        tensors);
}

BOOST_AUTO_TEST_CASE(an_output_without_a_gradient_spreads_no_nan) {
    check_like_a_loop(
        [](auto loop, const Tensors& t) {
            return sum(loop([](In x, In h) { return std::pair{sqrt(0 * h), h + x}; }, t[0], t[1]).second);
        },
        {wide_noise({2, 12}), wide_noise({2})});
}

BOOST_AUTO_TEST_CASE(a_gradient_may_die_out_on_its_way_back) {
    check_like_a_loop(
        [](auto loop, const Tensors& t) {
            const auto forget = [](In x, In h) { return std::pair{h, sin(x + ignore_derivatives(h))}; };
            return sum(loop(forget, t[0], t[1]).second) + sum(t[1]);
        },
        {wide_noise({2, 12}), wide_noise({2})});
}

BOOST_AUTO_TEST_CASE(a_step_that_counts_reads_or_draws_on_the_host_is_called_every_time) {
    const Tensor x = wide_noise({1, 12});
    const auto results_with = [&](auto loop) {
        int calls = 0;
        const Rng rng(1);
        const Tensor start = zeros({1}, options_of(x));
        return Tensors{loop(
                           [&](In v, In h) {
                               return std::pair{v * ++calls, h};
                           },
                           x, start)
                           .first,
                       loop(
                           [](In v, In h) {
                               return std::pair{h, v.item<double>() > -1 ? h + v : h};
                           },
                           x, start)
                           .first,
                       loop(
                           [&](In v, In h) {
                               return std::pair{h, rng.bits() % 8 > 0 ? h + v : h};
                           },
                           x, start)
                           .first};
    };
    BOOST_TEST(test::identical(results_with(Scan()), results_with(PlainLoop())));
}

BOOST_AUTO_TEST_CASE(statistics_move_in_every_step) {
    const Tensor x = test::noise({4, 10, 3});
    const auto mean_after = [&](auto loop) {
        const BatchNorm norm = test::placed(BatchNorm(3));
        trainmode(norm);
        loop([&](In v, In h) { return std::pair{norm(v + h), v}; }, x, zeros({4, 3}, on_device()));
        return Tensor(norm.running_mean);
    };
    BOOST_TEST(close(mean_after(Scan()), mean_after(PlainLoop())));
}

BOOST_AUTO_TEST_CASE(a_long_loop_has_the_graph_of_a_short_one) {
    const test::Reorder reorder(test::Reorder::never);
    const Tensors weights{wide_noise({4, 3}), wide_noise({4})};
    const auto size_at = [&](Index length) {
        const Tensor x = wide_noise({2, length, 1});
        int calls = 0;
        const auto loss = [&](const Tensors& w) {
            const auto step = [&](In v, In h) { return ++calls, gated(w[0], w[1])(v, h); };
            return sum(scan(step, x, zeros({2, 2}, options_of(x))).first);
        };
        detail::Planner planner;
        test::planned(planner, [&] { return Tensors{gradient(loss, weights)[weights[0]]}; });
        BOOST_TEST(calls == 3);
        const test::Optimised plan(planner);
        // The weight's gradient is one product over the turns that the first three and the last leave.
        BOOST_TEST(plan.count(test::led_by<detail::op::Matmul>, [&](const auto& stage) {
            return stage.head->inputs[1].shape()[0] == 2 * (length - 4);
        }) == 1);
        return planner.graphs()[0].nodes.size();
    };
    BOOST_TEST(size_at(16) == size_at(100));
}

BOOST_AUTO_TEST_CASE(integers_that_round_to_one_double_stay_apart) {
    constexpr Index large = Index{1} << 60;
    const auto count_up = [](In total) { return std::pair{total, total + (large + 3) - large}; };
    BOOST_TEST(scan(count_up, 20, zeros({1}, on_device(DType::int64))).second.item<Index>() == 60);

    detail::Planner planner;
    for (const Index value : {large, large + 1}) {
        const Tensor x = zeros({1}, on_device(DType::int64));
        const Tensors padded = test::planned(planner, [&] { return Tensors{pad(x, {0, 1}, {.value = value})}; });
        BOOST_TEST(padded[0].to_vector<Index>()[1] == value);
    }
}

BOOST_AUTO_TEST_CASE(a_step_on_shapes_may_read_a_state_that_has_values) {
    const Layer model = [](In x) {
        const auto step = [](In now, In count) { return std::pair{now * count.item<double>(), count + 1}; };
        return scan(step, x, zeros({})).first;
    };
    BOOST_TEST(outputsize(model, {2, 9, 3}) == (Shape{2, 9, 3}));
}

BOOST_AUTO_TEST_CASE(bad_arguments_are_refused) {
    const Tensor x = test::noise({2, 12});
    const auto pass = [](In v, In h) { return std::pair{v, h}; };
    BOOST_TEST(throws<Error>([&] { scan(pass, x, x, {.axis = 2}); }, "axis 2"));
    BOOST_TEST(throws<ShapeError>([&] { scan(pass, slice(x, 1, 0, 0), x); }, "at least one step"));
    BOOST_TEST(throws<ArgumentError>([&] { scan([](In h) { return std::pair{h, h}; }, 0, x); }, "count of steps"));
    BOOST_TEST(throws<ShapeError>(
        [&] {
            scan([](const Tensors& v, In h) { return std::pair{v[0], h}; }, Tensors{x, slice(x, 1, 1)}, x);
        },
        "differ on axis 1"));
    BOOST_TEST(throws<ShapeError>(
        [&] {
            scan([](In v, In h) { return std::pair{h, cat({h, v}, 0)}; }, x, selectdim(x, 1, 0));
        },
        "another shape"));
    const Tensor ids = cat({zeros({1, 11}, on_device(DType::int64)), full({1, 1}, 2, on_device(DType::int64))}, 1);
    const Tensor table = test::noise({2});
    BOOST_TEST(throws<ArgumentError>(
        [&] {
            scan([&](In id, In h) { return std::pair{gather(table, 0, id), h}; }, ids, x);
        },
        "index 2 is out of range"));
}

BOOST_AUTO_TEST_SUITE_END()
