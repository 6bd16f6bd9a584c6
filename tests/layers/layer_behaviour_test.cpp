// What reference values cannot show: modes, masks, containers, printing and bad input.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/tensors.hpp>
#include <fluxnn/internal/text.hpp>

#include <cmath>
#include <sstream>

#include "support/placed.hpp"

BOOST_AUTO_TEST_SUITE(layer_behaviour_test)

using namespace fluxnn;
using namespace test;

namespace {

using In = const Tensor&;

Tensor indices(const Shape& shape, const std::vector<double>& list) { return values(shape, list, DType::int64); }

/// The layer's output while a tape records.
Tensor in_training(const Layer& layer, In x) {
    Tensor y;
    gradient([&](const Layer& m, In input) { return sum(y = m(input)); }, layer, x);
    return y;
}

Tensor twice(In x) { return 2 * x; }

/// Doubles its input, but claims another slope for its parameter.
struct WrongRule {
    Tensor gain = full({1}, 2);

    Tensor operator()(In x) const {
        return x * custom_gradient(gain, {gain}, [](In dy) { return Tensors{1.001 * dy}; });
    }
    FLUXNN_LAYER(WrongRule, gain)
};

/// Its result depends on how often it has run.
struct Counting {
    Buffer calls = zeros({});

    Tensor operator()(In x) const {
        copyto(calls, calls + 1);
        return x * calls;
    }
    FLUXNN_LAYER(Counting, calls)
};

/// Uses two fields that it does not name.
struct Forgetful {
    Dense named{{2, 2}};
    Tensor gain{};
    std::optional<Dense> extra{};

    Tensor operator()(In x) const { return extra ? (*extra)(x) : gain * named(x); }
    FLUXNN_LAYER(Forgetful, named)
};

struct Inner {
    Dense first{{2, 3}};
    std::vector<Dense> rest{Dense({3, 3}), Dense({4, 3})};

    Tensor operator()(In x) const { return rest[1](rest[0](sqrt(first(x)))); }
    FLUXNN_LAYER(Inner, first, rest)
};

struct Outer {
    Inner inner;

    Tensor operator()(In x) const { return inner(x); }
    FLUXNN_LAYER(Outer, inner)
};

}  // namespace

BOOST_AUTO_TEST_CASE(batch_norm_tracks_only_usable_training_batches) {
    const BatchNorm norm = placed(BatchNorm(1, {.eps = 0, .momentum = 0.5}));
    const Tensor x = values({2, 1}, {1, 5});
    BOOST_TEST(holds(norm(x), {1, 5}));
    BOOST_TEST(holds(in_training(norm, x), {-1, 1}));
    BOOST_TEST(throws<ShapeError>([&] { in_training(norm, noise({1, 1})); }, "more than one value per channel"));
    BOOST_TEST(in_training(norm, noise({0, 1, 3})).shape() == (Shape{0, 1, 3}));
    in_training(norm, values({2, 1}, {1, NAN}));
    trainmode(norm);
    BOOST_TEST(norm(zeros({2, 1}, {.device = Device::shape_only()})).shape() == (Shape{2, 1}));
    BOOST_TEST(holds(norm.running_mean, {1.5}));
    BOOST_TEST(holds(norm.running_var, {4.5}));  // half way from 1 to the unbiased 8
    testmode(norm);
    BOOST_TEST(holds(norm(values({1, 1}, {1.5})), {0}));
}

BOOST_AUTO_TEST_CASE(batch_norm_may_change_mode_under_one_tape) {
    const BatchNorm norm = placed(BatchNorm(1, {.eps = 0}));
    const Tensor x = values({2, 1}, {1, 5});
    const auto both = [&](const BatchNorm& m) {
        testmode(m);
        const Tensor first = sum(m(x));
        trainmode(m);
        return first + sum(m(x));
    };
    BOOST_TEST(holds(gradient(both, norm)[norm.weight], {6}));
}

BOOST_AUTO_TEST_CASE(dropout_masks) {
    const Tensor x = ones({50, 8, 5, 5}, on_device());
    const Dropout dropout(0.25);
    BOOST_TEST(close(dropout(x), x));
    const Tensor y = in_training(dropout, x);
    BOOST_TEST(holds(mean(f32(y == 0)), {0.25}, 0.015));
    BOOST_TEST(close(y, f32(y != 0) / 0.75));
    BOOST_TEST(!close(in_training(dropout, x), y));
    testmode(dropout);
    BOOST_TEST(close(in_training(dropout, x), x));
    BOOST_TEST(close(Dropout(1, {.active = true})(x), zeros_like(x)));

    const Tensor by_channel = Dropout(0.5, {.dims = {0, 1}, .active = true})(x);
    BOOST_TEST(close(max(by_channel, {2, 3}), min(by_channel, {2, 3})));
    BOOST_TEST(holds(mean(var(by_channel, 0)), {1}, 0.05));
    BOOST_TEST(holds(mean(var(by_channel, 1)), {1}, 0.1));

    const auto seeded = [] { return Dropout(0.5, {.active = true, .rng = Rng(7)}); };
    BOOST_TEST(close(seeded()(f64(channels_last(x))), seeded()(x)));
    BOOST_TEST(close(gradient([&](In in) { return sum(seeded()(in)); }, x)[x], seeded()(x)));
}

BOOST_AUTO_TEST_CASE(alpha_dropout_keeps_the_moments) {
    const Tensor x = noise({40000});
    const Tensor y = in_training(AlphaDropout(0.2), x);
    BOOST_TEST(holds(mean(y), {0}, 0.02));
    BOOST_TEST(holds(var(y), {1}, 0.02));
    // The two values that torch.nn.functional.alpha_dropout makes of 1 at p = 0.2.
    const Tensor of_ones = in_training(AlphaDropout(0.2), ones_like(x));
    BOOST_TEST(holds(stack({min(of_ones), max(of_ones)}), {-1.2361598, 1.1879445}));
    BOOST_TEST(close(AlphaDropout(0.2)(x), x));
    BOOST_TEST(close(in_training(AlphaDropout(1), x), zeros_like(x)));
}

BOOST_AUTO_TEST_CASE(containers_route_their_inputs) {
    const Tensor a = values({1, 2}, {1, -2});
    const Tensor b = values({1, 2}, {10, 20});
    BOOST_TEST(holds(SkipConnection(twice)(a), {3, -6}));
    BOOST_TEST(holds(SkipConnection(twice, std::minus<>())(a), {1, -2}));
    BOOST_TEST(holds(Parallel(Add(), twice, identity, relu)(a), {4, -6}));
    BOOST_TEST(holds(Parallel(Cat(1), {twice, identity})(a, b), {2, -4, 10, 20}));
    BOOST_TEST(holds(Parallel(Add(), {twice})(a, b, b), {42, 76}));
    BOOST_TEST(holds(Maxout(twice, identity)(a), {2, -2}));
    BOOST_TEST(holds(Chain{Parallel([](const Tensors& all) { return all; }, twice, relu), Maxout{Add()}}(a), {3, -4}));
    BOOST_TEST(trainables(SkipConnection(twice, Bilinear({2, 1}))).size() == 2);
    BOOST_TEST(trainables(Maxout([] { return Dense({2, 2}); }, 3)).size() == 6);
    BOOST_TEST(throws<ArgumentError>([&] { Parallel(Add(), twice, twice, twice)(a, b); }, "its 3 layers, got 2"));
    BOOST_TEST(throws<ShapeError>([&] { Maxout(twice, transpose)(a); }, "the output of layer 1"));
    BOOST_TEST(throws<ShapeError>([&] { Parallel(Add(), twice, LayerNorm(3))(a); }, "Parallel[1] LayerNorm(3): "));
}

BOOST_AUTO_TEST_CASE(a_sequence_may_be_run_in_pieces) {
    const GRU gru = placed(GRU({3, 4}));
    const Tensor x = noise({2, 5, 3});
    const auto [start, state] = gru.with_state(slice(x, 1, 0, 2));
    BOOST_TEST(close(cat({start, gru(slice(x, 1, 2), state)}, 1), gru(x)));
    BOOST_TEST(close(gru.cell(selectdim(x, 1, 2), state).first, selectdim(gru(x), 1, 2)));
    BOOST_TEST(close(gru.with_state(noise({2, 0, 3}), state).second, state));
}

BOOST_AUTO_TEST_CASE(attention_masks) {
    const auto attention = placed(MultiHeadAttention({3, {4, 6}, 5}, {.nheads = 2, .dropout_prob = 0.5}));
    const Tensor x = noise({2, 2, 3});
    BOOST_TEST(holds(make_causal_mask(x), {1, 0, 1, 1}));
    BOOST_TEST(close(attention(x, {.mask = make_causal_mask(x)}).first, attention(x, x, {.causal = true}).first));
    BOOST_TEST(close(sum(attention(x).second, -1), ones({2, 2, 2})));

    const Tensor nothing = zeros({1, 1}, on_device(DType::boolean));
    trainmode(attention);
    const auto [total, grads] = withgradient([&](In in) { return sum(attention(in, {.mask = nothing}).first); }, x);
    BOOST_TEST(holds(total, {0}));
    BOOST_TEST(close(grads[x], zeros_like(x)));
    BOOST_TEST(holds(mean(f32(attention(noise({4, 20, 3})).second == 0)), {0.5}, 0.03));
    BOOST_TEST(throws<ShapeError>([&] { attention(x, {.mask = noise({2, 2, 2}) > 0}); }, "(2, 2) or (2, 2, 2, 2)"));
    BOOST_TEST(throws<ArgumentError>([&] { attention(x, {.mask = noise({2, 2})}); }, "the mask"));
    BOOST_TEST(throws<ShapeError>([&] { attention(x, noise({1, 2, 3})); }, "keys (N, S, 3)"));
}

BOOST_AUTO_TEST_CASE(empty_batches_pass_and_nothing_is_read_on_the_host) {
    const Chain model = placed(Chain{BatchNorm(4), InstanceNorm(4), GroupNorm(4, 2), LayerNorm(2), Dropout(0.5),
                                     AlphaDropout(0.5), Scale({2}), Bilinear({2, 2}), RNN({2, 2}), LSTM({2, 2}),
                                     GRU({2, 2}), MultiHeadAttention(2, {.nheads = 1}), [](In y, In) { return y; }});
    for (const int count : {0, 3}) {
        const Tensor x = noise({count, 4, 2});
        const detail::Scoped forbid(detail::context.forbids_reads, true);
        BOOST_TEST(in_training(model, x).shape() == x.shape());
    }
}

BOOST_AUTO_TEST_CASE(embedding) {
    const Embedding table = placed(Embedding({5, 3}, {.init = ones32, .padding_idx = 2}));
    BOOST_TEST(holds(table(indices({2}, {4, 2})), {1, 1, 1, 0, 0, 0}));
    BOOST_TEST(outputsize(Chain{table, LSTM({3, 4})}, {2, 7}) == (Shape{2, 7, 4}));
    BOOST_TEST(throws<ArgumentError>([&] { table(indices({2}, {0, 5})); }, "index 5 is out of range"));
    BOOST_TEST(throws<ArgumentError>([&] { table(indices({1}, {-1})); }, "index -1 is out of range"));
    BOOST_TEST(throws<ArgumentError>([&] { table(noise({2})); }, "int64"));
}

BOOST_AUTO_TEST_CASE(layers_print_as_their_constructors) {
#define CHECK_PRINTS(...) BOOST_TEST((__VA_ARGS__).describe() == #__VA_ARGS__)
    CHECK_PRINTS(BatchNorm(8));
    CHECK_PRINTS(BatchNorm(8, gelu, {.affine = false, .track_stats = false, .eps = 0.001, .momentum = 0.2}));
    CHECK_PRINTS(InstanceNorm(8, {.affine = true}));
    CHECK_PRINTS(GroupNorm(8, 2, swish, {.eps = 0.1}));
    CHECK_PRINTS(LayerNorm(8));
    CHECK_PRINTS(LayerNorm({4, 8}, elu, {.affine = false}));
    CHECK_PRINTS(Dropout(0.1));
    CHECK_PRINTS(Dropout(0.5, {.dims = {0, 1}}));
    CHECK_PRINTS(AlphaDropout(0.1));
    CHECK_PRINTS(Embedding({10, 4}, {.padding_idx = 0}));
    CHECK_PRINTS(Scale({3, 1, 1}, leakyrelu, {.bias = false}));
    CHECK_PRINTS(Bilinear({3, 5}));
    CHECK_PRINTS(Bilinear({{3, 4}, 5}, tanh, {.bias = false}));
    CHECK_PRINTS(RNN({3, 4}));
    CHECK_PRINTS(RNN({3, 4}, identity, {.bias = false}));
    CHECK_PRINTS(RNNCell({3, 4}, relu));
    CHECK_PRINTS(LSTM({3, 4}));
    CHECK_PRINTS(LSTMCell({3, 4}));
    CHECK_PRINTS(GRU({3, 4}));
    CHECK_PRINTS(GRUCell({3, 4}, {.bias = false}));
    CHECK_PRINTS(GRUv3Cell({3, 4}));
    CHECK_PRINTS(GRUv3({3, 4}, {.layers = 2, .bidirectional = true, .dropout = 0.1, .bias = false}));
    CHECK_PRINTS(EmbeddingBag({10, 4}));
    CHECK_PRINTS(EmbeddingBag({10, 4}, {.reduction = BagReduction::max, .padding_idx = 0}));
    CHECK_PRINTS(WeightNorm(Dense({3, 4}, relu)));
    CHECK_PRINTS(WeightNorm(LSTM({3, 4}), "weight_hh_l0", {.axis = std::nullopt}));
    CHECK_PRINTS(MultiHeadAttention(16));
    CHECK_PRINTS(MultiHeadAttention({{3, 4, 5}, {4, 6}, 7}, {.nheads = 2, .bias = true, .dropout_prob = 0.1}));
    CHECK_PRINTS(Cat(1));
#undef CHECK_PRINTS
    BOOST_TEST(detail::text(SkipConnection(mish)) == "SkipConnection{\n  layers = mish,\n  connection = Add(),\n}");
    BOOST_TEST(mentions(detail::text(BatchNorm(8)), "16 parameters, plus 16"));
}

BOOST_AUTO_TEST_CASE(constructors_refuse_bad_options) {
    BOOST_TEST(throws<ArgumentError>([] { BatchNorm(0); }, "BatchNorm"));
    BOOST_TEST(throws<ArgumentError>([] { BatchNorm(2, {.eps = -1}); }, "eps"));
    BOOST_TEST(throws<ArgumentError>([] { InstanceNorm(2, {.momentum = 1.5}); }, "momentum"));
    BOOST_TEST(throws<ArgumentError>([] { GroupNorm(2, 8); }, "GroupNorm(channels, groups)"));
    BOOST_TEST(throws<ArgumentError>([] { GroupNorm(2, 0); }, "0 equal groups"));
    BOOST_TEST(throws<ArgumentError>([] { LayerNorm({2, -1}); }, "LayerNorm"));
    BOOST_TEST(throws<ArgumentError>([] { Dropout(NAN); }, "between 0 and 1"));
    BOOST_TEST(throws<ArgumentError>([] { AlphaDropout(-0.1); }, "between 0 and 1"));
    BOOST_TEST(throws<ArgumentError>([] { Embedding({3, 2}, {.padding_idx = 3}); }, "padding_idx 3"));
    BOOST_TEST(throws<ShapeError>([] { Embedding(ones({3})); }, "(vocabulary, features)"));
    BOOST_TEST(throws<ShapeError>([] { Scale(ones({3}), ones({2})); }, "the bias"));
    BOOST_TEST(throws<ArgumentError>([] { Bilinear({{1, 2, 3}, 4}); }, "one or two input sizes"));
    BOOST_TEST(throws<ShapeError>([] { Bilinear(ones({2, 3})); }, "(out, in1, in2)"));
    BOOST_TEST(throws<ArgumentError>([] { LSTM({3, 0}); }, "LSTM"));
    BOOST_TEST(throws<Error>([] { LSTM({3, std::int64_t{1} << 62}); }));
    BOOST_TEST(throws<ArgumentError>([] { MultiHeadAttention(12); }, "nheads = 8"));
    BOOST_TEST(throws<ArgumentError>([] { MultiHeadAttention({{8, 8}, 8, 8}); }, "1 or 3 input sizes"));
    BOOST_TEST(throws<ArgumentError>([] { Parallel(Add(), std::vector<Layer>()); }, "number of layers"));
    BOOST_TEST(throws<ArgumentError>([] { Maxout([] { return Dense({1, 1}); }, 0); }, "number of layers"));
}

BOOST_AUTO_TEST_CASE(bad_input_names_the_layer) {
    const Tensor x = noise({2, 5, 5, 3});
    BOOST_TEST(throws<ShapeError>([&] { placed(BatchNorm(3))(x); }, "BatchNorm(3): expected 3 channels on axis 1"));
    BOOST_TEST(throws<ShapeError>([&] { placed(GroupNorm(3, 1))(x); }, "permutedims(x, {0, 3, 1, 2})"));
    BOOST_TEST(throws<ArgumentError>([&] { placed(BatchNorm(5))(f64(x)); }, "BatchNorm(5): "));
    BOOST_TEST(throws<ShapeError>([&] { InstanceNorm(3)(noise({2, 3, 1})); }, "more than one spatial element"));
    BOOST_TEST(throws<ShapeError>([&] { placed(LayerNorm({5, 5}))(x); }, "ends in (5, 5)"));
    BOOST_TEST(throws<Error>([&] { Dropout(0.5, {.dims = 4})(x); }, "Dropout(0.5, {.dims = {4}}): "));
    BOOST_TEST(throws<ShapeError>([&] { placed(Scale(4))(x); }, "Scale(4): "));
    BOOST_TEST(throws<ShapeError>([&] { placed(Bilinear({3, 1}))(x, noise({1, 3})); }, "same leading axes"));
    BOOST_TEST(throws<ShapeError>([&] { placed(LSTM({3, 2}))(noise({5, 3})); }, "LSTM({3, 2}): expected (N, T, 3)"));
    BOOST_TEST(throws<ShapeError>([&] { placed(GRUCell({3, 2}))(noise({5, 3}), noise({4, 2})); }, "(5, 2) or (2)"));
}

BOOST_AUTO_TEST_CASE(gradcheck_fixes_masks_and_state_and_changes_nothing) {
    const Rng own(3);
    const Chain model =
        placed(Chain{Dense({3, 4}), BatchNorm(4, tanh), Dropout(0.3), Dropout(0.3, {.rng = own}), rrelu, Counting()});
    const Tensor x = noise({5, 3});
    const std::uint64_t draws = Rng().state().draws;
    const GradcheckReport report = gradcheck(model, x);
    BOOST_TEST(report.passed, report);
    BOOST_TEST(holds(model[1].as<BatchNorm>().running_var, {1, 1, 1, 1}));
    BOOST_TEST(own.state().draws == 0);
    BOOST_TEST(Rng().state().draws == draws);
}

BOOST_AUTO_TEST_CASE(gradcheck_finds_a_wrong_rule) {
    const GradcheckReport report = gradcheck(placed(Chain{tanh, WrongRule()}), noise({4}));
    BOOST_TEST(!report);
    BOOST_TEST(mentions(detail::text(report), "at element 0 of 1.gain"));
    BOOST_TEST(std::abs(report.analytic / report.numeric - 1.001) < 1e-6);
    BOOST_TEST(!gradcheck(Chain{sqrt}, values({3}, {1, -1, 1})));  // NaN is no agreement
    BOOST_TEST(throws<ArgumentError>([] { gradcheck(Chain{f32}, indices({1}, {1})); }, "no floating input"));
}

BOOST_AUTO_TEST_CASE(gradcheck_finds_a_tensor_that_is_not_named) {
    const Tensor x = noise({3, 2});
    const auto verdict = [&](const Layer& layer) { return detail::text(gradcheck(placed(layer), x)); };
    BOOST_TEST(mentions(verdict(Forgetful{.gain = noise({2})}), "names, float32(2) (after Forgetful.named)"));
    BOOST_TEST(mentions(verdict(Chain{tanh, Forgetful{.gain = f64(noise({2}))}}), "float64(2) in Chain[1]"));
    BOOST_TEST(mentions(verdict(Forgetful{.extra = placed(Dense({2, 5}))}), "float32(5, 2) in Dense({2, 5})"));
    BOOST_TEST(!gradcheck(placed(Forgetful{.gain = noise({2})}), x));
    const Dense captured = placed(f64(Dense({2, 2})));
    BOOST_TEST(gradcheck(stateless([&](In in) { return captured(in); }), x).passed);
}

BOOST_AUTO_TEST_CASE(an_error_inside_a_custom_layer_gives_the_path) {
    const Outer model = placed(Outer());
    const Tensor x = noise({5, 2});
    const auto loss = [](const Outer& m, In in) { return sum(m(in)); };
    const std::string_view place = "Outer.inner.rest.1 Dense({4, 3}): ";
    BOOST_TEST(throws<ShapeError>([&] { Layer{model}(x); }, place));
    BOOST_TEST(throws<ShapeError>([&] { gradient(loss, model, x); }, place));
    BOOST_TEST(throws<ShapeError>([&] { TrainStep(loss, model, setup(Adam(), model))(x); }, place));
    BOOST_TEST(throws<ShapeError>([&] { outputsize(model, {5, 2}); }, place));
    BOOST_TEST(throws<ShapeError>([&] { Chain{relu, model}(x); }, "Chain.1.inner.rest.1 Dense({4, 3}): "));
    BOOST_TEST(throws<ShapeError>(
        [&] {
            Chain{named("body", Chain{model.inner.rest[1]}), named("end", relu)}(x);
        },
        "Chain[\"body\"] Chain[0] Dense({4, 3}): "));
}

BOOST_AUTO_TEST_CASE(a_nan_is_traced_to_its_op_and_layer) {
    const Chain model{named("flip", Dense(values({1, 1}, {-1}))), named("root", sqrt)};
    const auto loss = [](const Chain& m, In x) { return sum(0 * m(x)); };
    const Tensor one = values({1, 1}, {1});
    const OptimiserState state = setup(Descent(), model);
    const auto train_on = [&](In x) {
        train(loss, model, Tensors{-one, x}, state, {.progress = {.style = ProgressStyle::none}});
    };
    {
        const DetectAnomaly guard;
        BOOST_TEST(throws<ArgumentError>([&] { model(one); }, "Chain[\"root\"] DetectAnomaly: sqrt made a NaN"));
        BOOST_TEST(throws<ArgumentError>([&] { train_on(one); }, "after 1 batch: Chain[\"root\"] DetectAnomaly: sqrt"));
        BOOST_TEST(throws<ArgumentError>([&] { train_on(0 * one); }, "Chain[\"root\"] sqrt, the gradient of sqrt: "));
        BOOST_TEST(throws<ArgumentError>([&] { model(values({1, 1}, {NAN})); }, "look at the data"));
        Outer custom = placed(Outer());
        custom.inner.first.bias = full({3}, -100, on_device());
        BOOST_TEST(throws<ArgumentError>([&] { Layer{custom}(noise({1, 2})); }, "(after Outer.inner.first) "));

        // Gaps in data may be moved and masked.
        const Tensor gaps = values({2}, {NAN, 1});
        BOOST_TEST(holds(reverse(where(isnan(gaps), 0, gaps), {0}), {1, 0}));
        const DetectAnomaly suspended(false);
        BOOST_TEST(holds(model(one), {NAN}));
    }
    BOOST_TEST(holds(model(one), {NAN}));
    BOOST_TEST(holds(model[0].as<Dense>().weight, {-1}));
}

BOOST_AUTO_TEST_CASE(looking_for_nan_changes_no_result) {
    const Chain model{Conv({3}, {2, 4}, {.pad = CausalPad()}), BatchNorm(4, gelu), transpose, LSTM({4, 3}), transpose};
    const Tensor x = randn({2, 2, 6});
    const auto trained = [&] {
        const Chain copy = placed(model);
        TrainStep step([](const Chain& m, In in) { return sum(m(in)); }, copy, setup(Momentum(), copy));
        step(to(x, device()));
        return step(to(x, device()));
    };
    const Tensor expected = trained();
    const DetectAnomaly guard;
    BOOST_TEST(close(trained(), expected, 1e-5));
    BOOST_TEST(close(Predictor(model, x.shape())(x), model(x), 1e-5));
    BOOST_TEST(close(Streamer(model, x.shape(), {.axis = 2})(x), model(x), 1e-5));
}

BOOST_AUTO_TEST_CASE(shapes_of_several_inputs) {
    const Parallel model(Cat(-1), Dense({3, 4}), Chain{Embedding({9, 5})});
    const InputOptions types{.dtypes = {DType::float32, DType::int64}};
    BOOST_TEST(outputsize(model, {{7, 3}, {7}}, types) == (Shape{7, 9}));
    BOOST_TEST(outputsize(model, {Shape{7, 3}, Shape{7}}) == (Shape{7, 9}));
    BOOST_TEST(outputsize(Cat(0), {{3}, {4}}) == Shape{7});
    BOOST_TEST(outputsize(relu, {}) == Shape{});
    std::ostringstream out;
    summary(out, model, {{7, 3}, {7}});
    BOOST_TEST(mentions(out.str(), "# (7, 5)                   45\n"));
    BOOST_TEST(throws<ArgumentError>([&] { outputsize(model, {7, 3}, types); }, "one for each"));
}

BOOST_AUTO_TEST_CASE(autosize_gives_each_maker_the_shape_that_arrives) {
    const auto norm = [](const Shape& in) { return BatchNorm(in[1]); };
    const auto dense = [](const auto& in) { return Dense({in[-1], 10}); };
    const Conv conv({5, 5}, {1, 8});
    const Chain model = autosize({1, 1, 28, 28}, {conv, norm, relu, MaxPool({2, 2}), flatten, dense});
    BOOST_TEST(detail::text(model) ==
               detail::text(Chain{conv, BatchNorm(8), relu, MaxPool({2, 2}), flatten, Dense({8 * 12 * 12, 10})}));
    BOOST_TEST(model[0].as<Conv>().weight.id() == conv.weight.id());
    BOOST_TEST(placed(model)(noise({3, 1, 28, 28})).shape() == (Shape{3, 10}));
    BOOST_TEST(autosize({{1, 3}, {1, 4}}, {Cat(1), dense})[1].as<Dense>().weight.shape() == (Shape{10, 7}));
    BOOST_TEST(throws<ShapeError>([&] { autosize({1, 3, 28, 28}, {conv, dense}); }, "Conv({5, 5}, {1, 8}): "));
    const auto swallow = [](In /*x*/) { return Tensors(); };
    BOOST_TEST(throws<ArgumentError>([&] { autosize({1, 3}, {swallow, dense}); }, "layer 0 returned no tensor"));
}

BOOST_AUTO_TEST_CASE(modules_finds_each_layer_of_a_type_once) {
    const Outer custom;
    const Chain model{custom, Dropout(0.1), SkipConnection(custom.inner.rest[0]), Dense({3, 7}), Dropout(0.2)};
    const std::vector<Dense> found = modules<Dense>(model);
    BOOST_REQUIRE(found.size() == 4);
    BOOST_TEST(found[0].weight.id() == custom.inner.first.weight.id());
    BOOST_TEST(found[3].weight.shape() == (Shape{7, 3}));
    BOOST_TEST(modules<Dropout>(model).at(1).p == 0.2);
    BOOST_TEST(modules<Inner>(model).size() == 1);
    BOOST_TEST(modules<Conv>(model).empty());
}

BOOST_AUTO_TEST_CASE(a_long_chain_finds_its_layers_by_name) {
    std::vector<NamedLayer> layers;
    layers.reserve(301);
    for (int i = 0; i < 300; ++i) {
        layers.push_back(named("axis" + std::to_string(i), Cat(i)));
    }
    const Chain tail = Chain(layers).slice(100);
    for (int i = 100; i < 300; ++i) {
        BOOST_TEST(tail["axis" + std::to_string(i)].as<Cat>().axis == i);
    }
    BOOST_TEST(throws<ArgumentError>([&] { tail["axis99"]; }, "no layer is named"));
    layers.push_back(layers[17]);
    BOOST_TEST(throws<ArgumentError>([&] { Chain{layers}; }, "two layers are named \"axis17\""));
}

BOOST_AUTO_TEST_CASE(a_gradient_of_bare_tensors_needs_a_layers_mode_to_be_set) {
    const Chain model = placed(Chain{BatchNorm(1, {.eps = 0}), Dropout(0.5)});
    const Tensor x = values({2, 1}, {1, 5});
    const auto saliency = [&] { return gradient([&](In in) { return sum(model(in)); }, x)[x]; };
    BOOST_TEST(throws<ArgumentError>(saliency, "testmode(model)"));
    BOOST_TEST(throws<ArgumentError>([&] { jacobian(model, x); }, "trainmode(model)"));
    BOOST_TEST(holds(model[0].as<BatchNorm>().running_mean, {0}));

    // Inside a model's own gradient, as in a gradient penalty, it trains.
    gradient([&](const Chain&) { return sum(square(saliency())); }, model);
    BOOST_TEST(holds(model[0].as<BatchNorm>().running_mean, {0.3}));

    const BatchNorm fresh = placed(BatchNorm(1, {.eps = 0}));
    testmode(fresh);
    BOOST_TEST(holds(gradient([&](In in) { return sum(fresh(in)); }, x)[x], {1, 1}));
}

BOOST_AUTO_TEST_CASE(a_causal_mask_on_cached_keys_needs_its_offset) {
    const Tensor keys = zeros({1, 3, 1}, on_device());
    const Tensor query = slice(keys, 1, 2);
    const Tensor v = values({1, 3, 1}, {1, 10, 100});
    BOOST_TEST(throws<ArgumentError>([&] { dot_product_attention(query, keys, v, {}, {.causal = true}); }, ".offset"));
    BOOST_TEST(holds(dot_product_attention(query, keys, v, {}, {.causal = true, .offset = 2}).first, {37}));
    BOOST_TEST(holds(dot_product_attention(query, keys, v, {}, {.causal = true, .offset = 0}).first, {1}));
}

BOOST_AUTO_TEST_CASE(a_normalised_weight_of_zeros_learns) {
    const Chain model = placed(Chain{WeightNorm(Dense({2, 1}, {.bias = false, .init = zeros32}))});
    const Tensor x = values({2, 2}, {1, 0, 0, 1});
    const Tensor y = values({2, 1}, {3, -1});
    TrainStep step([&](const Chain& m) { return mse(m(x), y); }, model, setup(Descent(0.1), model));
    for (int i = 0; i < 300; ++i) {
        step();
    }
    BOOST_TEST(close(model(x), y, 1e-3));
}

BOOST_AUTO_TEST_SUITE_END()
