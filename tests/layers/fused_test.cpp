// Whatever runs as one op, against its composed twin, a formula in xtensor, and central differences.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/recurrence.hpp>
#include <fluxnn/xtensor.hpp>

#if __has_include(<xtensor/views/xview.hpp>)
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xview.hpp>
#endif

#include <numbers>

#include "support/dice.hpp"
#include "support/plans.hpp"
#include "support/targets.hpp"

BOOST_AUTO_TEST_SUITE(fused_test)

using namespace fluxnn;
using test::check_against_general;
using test::close;
using test::Dice;
using test::differentiates;
using test::Inputs;
using test::on_device;
using test::on_every_target;
using test::random_inputs;

namespace {

using Array = xt::xarray<double>;

Array array_of(const Tensor& x) { return to_xtensor<double>(x); }

/// a b^T, of matrices.
Array times_transposed(const Array& a, const Array& b) {
    return xt::sum(Array(xt::view(a, xt::all(), xt::newaxis(), xt::all()) * b), {2});
}

Array logistic(const Array& x) { return 1 / (1 + xt::exp(-x)); }

Array row_means(const Array& x) { return xt::mean(x, {1}, xt::keep_dims); }

Array standardised_rows(const Array& x) {
    const Array centred = x - row_means(x);
    return centred / xt::sqrt(row_means(centred * centred) + 1e-5);
}

Array softmax_of_rows(const Array& x) {
    const Array powers = xt::exp(x);
    return powers / row_means(powers) / static_cast<double>(x.shape()[1]);
}

void check_formula(const test::Function& f, const Inputs& inputs, const Array& expected) {
    on_every_target([&](DType dtype) {
        Inputs moved;
        for (const Tensor& x : inputs) {
            moved.push_back(to(cast(x, dtype), test::device()));
        }
        const Tensor y = f(moved);
        BOOST_TEST(close(y, reshape(from_xtensor(expected), y.shape()), dtype == DType::float32 ? 1e-5 : 1e-12));
    });
}

/// From the input, the four parameters and the first state. It gives the outputs and the last state in one row.
template <class L>
Tensor recurrent(const Inputs& t) {
    L layer({t[0].shape()[2], t[2].shape()[1]});
    std::tie(layer.cell.weight_ih, layer.cell.weight_hh) = std::pair(t[1], t[2]);
    std::tie(layer.cell.bias_ih, layer.cell.bias_hh) = std::pair(t[3], t[4]);
    if constexpr (std::same_as<L, LSTM>) {
        const auto [y, state] = layer.with_state(t[0], {t[5], t[5] * 0.5});
        return cat({reshape(y, {-1}), reshape(state.first, {-1}), reshape(state.second, {-1})}, 0);
    } else {
        const auto [y, state] = layer.with_state(t[0], t[5]);
        return cat({reshape(y, {-1}), reshape(state, {-1})}, 0);
    }
}

struct CellCase {
    std::int64_t gates;
    Tensor (*run)(const Inputs&);

    Inputs inputs(std::int64_t batch, std::int64_t steps, std::int64_t in, std::int64_t width) const {
        return {randn({batch, steps, in}),
                randn({gates * width, in}) / std::sqrt(in),
                randn({gates * width, width}) / std::sqrt(2 * width),
                randn({gates * width}),
                randn({gates * width}),
                randn({batch, width})};
    }
};

constexpr std::array<CellCase, 3> cells{{{1, recurrent<RNN>}, {3, recurrent<GRU>}, {4, recurrent<LSTM>}}};

/// The equations in PyTorch's manual, for one sequence.
Array recurrent_formula(std::int64_t gates, const Inputs& t) {
    const std::int64_t width = t[2].shape()[1];
    const auto gate = [&](const Array& all, int i) -> Array {
        return xt::view(all, xt::all(), xt::range(i * width, (i + 1) * width));
    };
    Array h = array_of(t[5]);
    Array c = h * 0.5;
    std::vector<double> results;
    const auto append = [&](const Array& row) { results.insert(results.end(), row.begin(), row.end()); };
    for (std::int64_t step = 0; step < t[0].shape()[1]; ++step) {
        const Array x = times_transposed(array_of(selectdim(t[0], 1, step)), array_of(t[1])) + array_of(t[3]);
        const Array u = times_transposed(h, array_of(t[2])) + array_of(t[4]);
        const Array both = x + u;
        if (gates == 1) {
            h = xt::tanh(both);
        } else if (gates == 3) {
            const Array z = logistic(gate(both, 1));
            h = (1 - z) * xt::tanh(gate(x, 2) + logistic(gate(both, 0)) * gate(u, 2)) + z * h;
        } else {
            c = logistic(gate(both, 1)) * c + logistic(gate(both, 0)) * xt::tanh(gate(both, 2));
            h = logistic(gate(both, 3)) * xt::tanh(c);
        }
        append(h);
    }
    append(h);
    if (gates == 4) {
        append(c);
    }
    return xt::adapt(results);
}

/// Large enough that a function runs as a plan of its own.
const Shape large{130, 129};  // NOLINT(bugprone-throwing-static-initialization)

}  // namespace

BOOST_AUTO_TEST_CASE(a_function_gives_the_bits_of_its_ops) {
    const Tensor weight = randn({large[1]}, on_device());
    const std::vector<test::Function> functions{
        [](const Inputs& t) { return gelu(t[0]) + swish(t[1]); },
        [](const Inputs& t) { return mish(t[0]) * softplus(t[1]); },
        [](const Inputs& t) { return elu(t[0]) - hardswish(t[1]) * leakyrelu(t[0]); },
        [](const Inputs& t) { return mse(t[0], t[1]) + mae(t[0], t[1]) + huber_loss(t[0], t[1]); },
        [](const Inputs& t) { return logitbinarycrossentropy(t[0], sigmoid(t[1])); },
        [](const Inputs& t) { return dropout(t[0], 0.3, {.rng = Rng(1)}) * t[1]; },
        [&](const Inputs& t) { return layer_norm(t[0], weight, selectdim(t[1], 0, 0)); },
        [](const Inputs& t) {
            return group_norm(reshape(t[0], {5, 26, 129}), 2, slice(selectdim(t[1], 0, 0), 0, 0, 26));
        }};
    const Inputs inputs{randn(large, on_device()), randn(large, on_device())};
    for (const test::Function& f : functions) {
        const Inputs fused = test::value_and_gradients(f, inputs);
        allow_planning(false);
        const detail::OnExit restore([] { allow_planning(true); });
        BOOST_TEST(test::identical(fused, test::value_and_gradients(f, inputs)));
    }
}

BOOST_AUTO_TEST_CASE(activations_and_losses) {
    const Inputs t{randn(large) * 3, rand(large)};
    const Array x = array_of(t[0]);
    const Array y = array_of(t[1]);
    const Array soft = xt::log1p(xt::exp(x));
    const std::vector<std::pair<test::Function, Array>> cases{
        {[](const Inputs& in) { return swish(in[0]); }, x * logistic(x)},
        {[](const Inputs& in) { return softplus(in[0]); }, soft},
        {[](const Inputs& in) { return mish(in[0]); }, x * xt::tanh(soft)},
        {[](const Inputs& in) { return gelu_erf(in[0]); }, x * (1 + xt::erf(x / std::numbers::sqrt2)) / 2},
        {[](const Inputs& in) { return mse(in[0], in[1]); }, xt::mean((x - y) * (x - y))},
        {[](const Inputs& in) { return logitbinarycrossentropy(in[0], in[1]); }, xt::mean(soft - x * y)}};
    for (const auto& [f, expected] : cases) {
        check_formula(f, t, expected);
        check_against_general(f, t);
    }
}

BOOST_AUTO_TEST_CASE(norms) {
    const test::Function layer = [](const Inputs& t) { return layer_norm(t[0], t[1], t[2]); };
    const test::Function group = [](const Inputs& t) { return group_norm(t[0], 3, t[1], t[2]); };
    for (const std::int64_t batch : {2, 41}) {
        const Inputs t{randn({batch, 6, 7, 11}) + 2, randn({6}), randn({6}), randn({11}), randn({11})};
        const Array rows = standardised_rows(array_of(reshape(t[0], {-1, 11})));
        check_formula(layer, {t[0], t[3], t[4]}, rows * array_of(t[3]) + array_of(t[4]));
        check_against_general(layer, {t[0], t[3], t[4]});
        Array groups = standardised_rows(array_of(reshape(t[0], {batch * 3, -1})));
        groups.reshape(std::vector<std::int64_t>{batch, 6, 77});
        for (const Tensor& x : {t[0], channels_last(t[0])}) {
            check_formula(group, {x, t[1], t[2]}, groups * array_of(unsqueeze(t[1], 1)) + array_of(unsqueeze(t[2], 1)));
            check_against_general(group, {x, t[1], t[2]});
        }
    }
    BOOST_TEST(differentiates(layer, random_inputs({{2, 5}, {5}, {5}})));
    BOOST_TEST(differentiates(group, random_inputs({{2, 6, 2}, {6}, {6}})));
}

BOOST_AUTO_TEST_CASE(recurrent_layers) {
    for (const CellCase& cell : cells) {
        const Inputs one = cell.inputs(1, 6, 3, 19);
        check_formula(cell.run, one, recurrent_formula(cell.gates, one));
        for (int seed = 0; seed < 8; ++seed) {
            const Dice dice(seed);
            BOOST_TEST_INFO_SCOPE(cell.gates << " gates, seed " << seed);
            check_against_general(cell.run, cell.inputs(dice.pick({1, 2, 7, 29}), dice.between(1, 5), dice.pick({1, 5}),
                                                        dice.pick({1, 7, 16, 37, 70})));
        }
        BOOST_TEST(differentiates(cell.run, to(f64(cell.inputs(2, 3, 2, 2)), test::device())));
    }
}

BOOST_AUTO_TEST_CASE(a_recurrence_with_lengths_is_that_of_each_sequence_alone) {
    const std::vector<std::int64_t> lengths{4, 1, 3};
    const Inputs t = random_inputs({{3, 4, 20}, {20, 5}, {3, 5}, {3, 5}});
    const Tensor ends = to(tensor<std::int64_t>({3}, lengths), test::device());
    for (const bool backwards : {false, true}) {
        const auto together = [&](const Inputs& in) {
            const detail::Recurred out =
                detail::recur({detail::CellKind::lstm, in[0], in[1], {}, in[2], in[3], ends, backwards}, true);
            return cat({out.outputs, unsqueeze(out.hidden, 1), unsqueeze(out.memory, 1)}, 1);
        };
        const auto alone = [&](const Inputs& in) {
            const auto turned = [&](const Tensor& x) { return backwards ? reverse(x, 1) : x; };
            Tensors all;
            for (std::int64_t i = 0; i < 3; ++i) {
                const auto own = [&](const Tensor& x) { return slice(x, 0, i, i + 1); };
                const Tensor x = turned(slice(own(in[0]), 1, 0, lengths[i]));
                const detail::Recurred out =
                    detail::recur({detail::CellKind::lstm, x, in[1], {}, own(in[2]), own(in[3])}, true);
                all.push_back(cat({turned(out.outputs), zeros({1, 4 - lengths[i], 5}, on_device(DType::float64)),
                                   unsqueeze(out.hidden, 1), unsqueeze(out.memory, 1)},
                                  1));
            }
            return cat(all, 0);
        };
        const Inputs actual = test::value_and_gradients(together, t);
        const Inputs expected = test::value_and_gradients(alone, t);
        for (std::size_t i = 0; i < actual.size(); ++i) {
            BOOST_TEST(close(actual[i], expected[i], 1e-12));
        }
    }
}

BOOST_AUTO_TEST_CASE(attention_follows_its_formula) {
    const Inputs t{randn({1, 9, 5}), randn({1, 21, 5}), randn({1, 21, 3}), randn({9, 21})};
    const Array logits =
        times_transposed(array_of(selectdim(t[0], 0, 0)), array_of(selectdim(t[1], 0, 0))) / std::sqrt(5);
    const Array scores = softmax_of_rows(logits + array_of(t[3]));
    const auto attend = [](const Inputs& in) {
        return dot_product_attention(in[0], in[1], in[2], {}, {.bias = in[3]});
    };
    check_formula([&](const Inputs& in) { return attend(in).first; }, t,
                  times_transposed(scores, array_of(transpose(selectdim(t[2], 0, 0)))));
    check_formula([&](const Inputs& in) { return attend(in).second; }, t, scores);
    BOOST_TEST(differentiates(
        [](const Inputs& in) {
            return dot_product_attention(in[0], in[1], in[2], {.nheads = 2}, {.causal = true}).first;
        },
        random_inputs({{2, 3, 4}, {2, 3, 4}, {2, 3, 2}})));
}

BOOST_AUTO_TEST_CASE(attention_with_masks_and_dropout) {
    for (int seed = 0; seed < 40; ++seed) {
        const Dice dice(seed);
        BOOST_TEST_INFO_SCOPE("seed " << seed);
        const std::int64_t batch = dice.between(1, 3);
        const std::int64_t heads = dice.between(1, 3);
        const std::int64_t queries = dice.pick({1, 5, 33, 130});
        const std::int64_t keys = dice.pick({1, 7, 64, 131});
        const std::int64_t features = heads * dice.pick({1, 5, 16});
        const Tensor bias = dice.flip() ? randn({1, heads, queries, keys}) : Tensor();
        const Tensor mask = dice.flip() ? rand({queries, keys}) < 0.7 : Tensor();
        const Tensor key_mask = dice.flip() ? rand({batch, keys}) < 0.7 : Tensor();
        const bool causal = dice.flip();
        const std::int64_t offset = causal ? dice.pick({0, 0, 3}) : 0;
        const double dropout_prob = dice.pick({0.0, 0.25});
        const bool reads_scores = dice.between(0, 3) == 0;
        check_against_general(
            [&](const Inputs& t) {
                const auto near = [&](const Tensor& x) { return x.is_none() ? x : to(x, t[0].device()); };
                const auto [y, scores] = dot_product_attention(t[0], t[1], t[2], {heads, dropout_prob, Rng(seed)},
                                                               {bias.is_none() ? bias : near(cast(bias, t[0].dtype())),
                                                                near(mask), causal, offset, near(key_mask)});
                return reads_scores ? cat({reshape(y, {-1}), reshape(scores, {-1})}, 0) : y;
            },
            {randn({batch, queries, features}), randn({batch, keys, features}),
             randn({batch, keys, heads * dice.pick({1, 19})})});
    }
}

BOOST_AUTO_TEST_CASE(functions_do_what_their_layers_do) {
    const Tensor x = randn({2, 4, 3, 3}, on_device());
    const auto up = to(ConvTranspose({3, 2}, {4, 6}, {.stride = 2, .pad = 1, .groups = 2}), test::device());
    BOOST_TEST(close(conv_transpose(x, up.weight, {.stride = 2, .pad = 1, .groups = 2}), up(x)));
    BOOST_TEST(
        test::holds(upsample(test::values({1, 1, 2}, {1, 2}), UpsampleMode::nearest, {.scale = 2}), {1, 1, 2, 2}));
    const Tensor dropped = dropout(ones({100'000}, on_device()), 0.2);
    BOOST_TEST(test::holds(max(dropped), {1.25}));
    BOOST_TEST(test::holds(mean(dropped), {1}, 0.005));
    BOOST_TEST(test::throws<ArgumentError>([&] { dropout(x, 1.5); }));
    BOOST_TEST(test::throws<Error>([&] { group_norm(x, 3); }, "group_norm"));
    BOOST_TEST(test::throws<ShapeError>([&] { layer_norm(x, ones({4}, on_device())); }, "layer_norm"));
}

BOOST_AUTO_TEST_SUITE_END()
