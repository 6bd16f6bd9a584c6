// Promises of the public API that belong to no one op or layer. Values are worked out on paper.
#include <fluxnn/fluxnn.hpp>
#include <fluxnn/internal/text.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(contract_test)

using namespace fluxnn;
using namespace test;
using fluxnn::detail::text;

namespace {

/// A model without a call, and with a buffer.
struct Parts {
    Tensor weight = ones({1});
    Buffer offset = ones({1});
    FLUXNN_LAYER(Parts, weight, offset)
};

struct Undeclared {
    Tensor weight;
    Tensor operator()(const Tensor& x) const { return weight * x; }
};

struct Inherits : Dense {
    Tensor more;
};

template <class T>
concept AddsInPlace = requires(T x) { x += x; };

static_assert(!AddsInPlace<Tensor>);
static_assert(!std::is_convertible_v<int, Extents> && std::is_convertible_v<std::vector<int>, Extents>);
static_assert(!std::is_constructible_v<Padding, double> && !std::is_constructible_v<Padding, bool>);
static_assert(std::same_as<Shape, Ints>);
static_assert(std::derived_from<ArgumentError, Error> && std::derived_from<ShapeError, Error> &&
              std::derived_from<DeviceError, Error> && std::derived_from<FileError, Error> &&
              std::derived_from<Error, std::exception>);

// No parameter can hide: these are what the static assertions of Layer and Activation ask for.
static_assert(!DeclaredLayer<Undeclared> && !detail::ParameterFree<Undeclared> && !detail::PlainField<Undeclared>);
static_assert(!DeclaredLayer<Inherits> && !detail::ParameterFree<std::function<Tensor(const Tensor&)>>);
static_assert(detail::ParameterFree<Stateless<Undeclared>> && detail::ParameterFree<TensorFunction>);
static_assert(Model<Parts> && Model<std::tuple<Parts, Dense>>);

std::int64_t calls_of(const Profiler& profiler, std::string_view op) {
    return std::ranges::count(profiler.rows(), op, &Profiler::Row::op);
}

Tensor line(const std::vector<double>& list) { return values({1, 1, list.size()}, list); }

}  // namespace

BOOST_AUTO_TEST_CASE(options_come_in_their_declared_order) {
    const Conv conv({3}, {2, 2},
                    {.stride = 2,
                     .pad = 1,
                     .dilation = 3,
                     .groups = 2,
                     .pad_mode = PadMode::edge,
                     .flip = true,
                     .bias = false,
                     .init = ones32});
    BOOST_TEST(conv.describe() ==
               "Conv({3}, {2, 2}, {.stride = 2, .pad = 1, .dilation = 3, .groups = 2, .pad_mode = PadMode::edge, "
               ".flip = true, .bias = false})");
    const ConvTranspose up(
        {3}, {2, 2},
        {.stride = 2, .pad = 1, .outpad = 1, .dilation = 3, .groups = 2, .flip = true, .bias = false, .init = ones32});
    BOOST_TEST(up.describe() ==
               "ConvTranspose({3}, {2, 2}, {.stride = 2, .pad = 1, .outpad = 1, .dilation = 3, .groups = 2, "
               ".flip = true, .bias = false})");
    const MeanPool pool({3}, {.stride = 2, .pad = 1, .dilation = 3, .ceil_mode = true, .count_include_pad = false});
    BOOST_TEST(pool.describe() ==
               "MeanPool({3}, {.stride = 2, .pad = 1, .dilation = 3, .ceil_mode = true, .count_include_pad = false})");
    const BatchNorm norm(2, {.affine = false, .track_stats = false, .eps = 0.5, .momentum = 0.25, .init = ones32});
    BOOST_TEST(norm.describe() ==
               "BatchNorm(2, {.affine = false, .track_stats = false, .eps = 0.5, .momentum = 0.25})");
}

BOOST_AUTO_TEST_CASE(defaults_are_fluxs) {
    BOOST_TEST(text(OptimiserChain{Descent(), Momentum(), Nesterov(), RMSProp(), Adam(), AdamW(), RAdam(), AdaMax(),
                                   AdaGrad(), AdaDelta(), Lion(), WeightDecay(), ClipGrad(), ClipNorm()}) ==
               "OptimiserChain{Descent(0.1), Momentum(0.01), Nesterov(0.001), RMSProp(0.001), Adam(0.001), "
               "AdamW(0.001), RAdam(0.001), AdaMax(0.001), AdaGrad(0.1), AdaDelta(), Lion(0.001), WeightDecay(0.0005), "
               "ClipGrad(10), ClipNorm(10)}");
    BOOST_TEST((gelu_tanh == TensorFunction(gelu) && gelu_sigmoid == gelu_tanh && tanh_fast == TensorFunction(tanh)));
    BOOST_TEST(MaxPool({2, 3}).stride() == (Ints{2, 3}));
    BOOST_TEST(DepthwiseConv({3}, {4, 8}).weight.shape() == (Shape{8, 1, 3}));
    BOOST_TEST(ConvTranspose({3}, {4, 6}, {.groups = 2}).weight.shape() == (Shape{4, 3, 3}));
    BOOST_TEST(holds(Dense({3, 2}).bias, {0, 0}));
    BOOST_TEST((zeros({1}).dtype() == DType::float32 && tensor({1}, {1}).dtype() == DType::float32));
    BOOST_TEST((randint(0, 2, {1}).dtype() == DType::int64 && (ones({1}) > 0).dtype() == DType::boolean));
}

BOOST_AUTO_TEST_CASE(every_padding_resolves_to_integers) {
    const auto resolved = [](const Padding& pad) {
        return Conv({4, 3}, {1, 1}, {.stride = 2, .pad = pad, .dilation = {1, 2}}).pad();
    };
    BOOST_TEST(resolved(1) == (Ints{1, 1, 1, 1}));
    BOOST_TEST(resolved({1, 2}) == (Ints{1, 1, 2, 2}));
    BOOST_TEST(resolved({1, 2, 3, 4}) == (Ints{1, 2, 3, 4}));
    BOOST_TEST(resolved(SamePad()) == (Ints{1, 2, 2, 2}));
    BOOST_TEST(resolved(SamePad{.extra = Side::before}) == (Ints{2, 1, 2, 2}));
    BOOST_TEST(resolved(SamePad{.input = {8, 8}}) == (Ints{1, 1, 1, 2}));
    BOOST_TEST(resolved(SamePad{.extra = Side::before, .input = {7, 8}}) == (Ints{2, 1, 2, 1}));
    BOOST_TEST(resolved(CausalPad()) == (Ints{3, 0, 4, 0}));
    BOOST_TEST(throws<ArgumentError>([&] { resolved({1, 2, 3}); }, "pad takes"));

    const ConvTranspose keras({4}, {1, 1}, {.stride = 2, .pad = SamePad{.input = 7}});
    BOOST_TEST((keras.pad() == Ints{1, 1} && keras.outpad() == Ints{0}));
}

BOOST_AUTO_TEST_CASE(windows_on_paper) {
    const Tensor x = line({1, 2, 3});
    BOOST_TEST(holds(Conv(line({1, 10}))(x), {21, 32}));
    BOOST_TEST(holds(CrossCor(line({1, 10}))(x), {21, 32}));
    BOOST_TEST(holds(Conv(line({1, 10}), {}, identity, {.flip = true})(x), {12, 23}));
    BOOST_TEST(holds(MaxPool({3, 3}, {.pad = 1})(values({1, 1, 1, 1}, {-5})), {-5}));
    BOOST_TEST(holds(MeanPool({2}, {.ceil_mode = true})(x), {1.5, 3}));
    BOOST_TEST(holds(MeanPool({2}, {.pad = 1, .ceil_mode = true})(x), {0.5, 2.5}));
    BOOST_TEST(holds(MeanPool({2}, {.pad = 1, .count_include_pad = false})(x), {1, 2.5}));
    BOOST_TEST(holds(AdaptiveMeanPool({2})(x), {1.5, 2.5}));
    BOOST_TEST(Pad({1, 2})(x).shape() == (Shape{1, 1, 6}));
}

BOOST_AUTO_TEST_CASE(functions_are_layers_and_activations) {
    const Tensor x = values({1, 2}, {0, 0});
    BOOST_TEST(holds(Chain{tanh, softmax}(x), {0.5, 0.5}));
    const Tensor shift = values({2}, {1, 2});
    const Chain captures{stateless([=](const Tensor& t) { return t + shift; })};
    BOOST_TEST(holds(captures(x), {1, 2}));
    BOOST_TEST(trainables(captures).empty());

    const Tensor weight = values({1, 2}, {1, 1});
    const Profiler profiler;
    Dense(weight, {}, relu)(x);
    BOOST_TEST(calls_of(profiler, "relu") == 0);
    BOOST_TEST(holds(Dense(weight, {}, cos)(x), {1}));
    BOOST_TEST(calls_of(profiler, "cos") == 1);
}

BOOST_AUTO_TEST_CASE(a_chain_of_one_chain_is_that_chain) {
    const Chain inner{Dense({1, 1}), relu};
    BOOST_TEST(named_tensors(Chain{inner})[0].path == "0.weight");
    BOOST_TEST(named_tensors(Chain{named("body", inner)})[0].path == "body.0.weight");
    BOOST_TEST(named_tensors(Chain{relu, inner})[0].path == "1.0.weight");
    const OptimiserChain rules{ClipGrad(), Adam()};
    BOOST_TEST(text(OptimiserChain(std::vector<Optimiser>{rules})) == text(rules));
}

BOOST_AUTO_TEST_CASE(a_copy_of_a_layer_shares_parameters_statistics_and_mode) {
    const BatchNorm original = to(BatchNorm(1, {.momentum = 1}), device());
    const Chain copy{original};
    const Chain independent = to(copy, device());
    trainmode(copy);
    copy(values({2, 1}, {1, 3}));
    copyto(copy[0].as<BatchNorm>().weight, tensor({1}, {5}));
    BOOST_TEST(holds(cat({original.weight, original.running_mean, original.running_var}, 0), {5, 2, 2}));
    BOOST_TEST(is_training(original.mode));
    const auto& other = independent[0].as<BatchNorm>();
    BOOST_TEST(holds(cat({other.weight, other.running_mean, other.running_var}, 0), {1, 0, 1}));
    BOOST_TEST(!is_training(other.mode));
}

BOOST_AUTO_TEST_CASE(an_independent_model_has_its_own_generators_but_for_the_default_one) {
    const Dropout own(0.5, {.active = true, .rng = Rng(1)});
    const Tensor x = ones({64}, on_device());
    own(x);
    const std::vector<Dropout> copy = deepcopy(std::vector{own, own, Dropout(0.5)});
    BOOST_TEST((copy[0].rng != own.rng && copy[0].rng == copy[1].rng && copy[2].rng == Rng()));
    BOOST_TEST(close(copy[0](x), own(x), 0));
}

BOOST_AUTO_TEST_CASE(a_tuple_of_models_is_converted_trained_and_saved_but_a_buffer_is_not_trained) {
    const auto make = [] { return to(f64(std::tuple{Parts(), Parts()}), device()); };
    const auto pair = make();
    const auto loss = [](const auto& both) {
        return sum(std::get<0>(both).weight * std::get<0>(both).offset + 2 * std::get<1>(both).weight);
    };
    update(setup(Descent(1), pair), pair, gradient(loss, pair));
    copyto(std::get<1>(pair).offset, tensor<double>({1}, {7}));

    const TemporaryFolder folder;
    save(folder.path() / "pair", pair);
    const TensorMap stored = read_safetensors(folder.path() / "pair").tensors;
    BOOST_TEST(holds(cat({stored.at("0.weight"), stored.at("0.offset"), stored.at("1.weight")}, 0), {0, 1, -1}));
    const auto loaded = make();
    load(folder.path() / "pair", loaded);
    BOOST_TEST(holds(std::get<1>(loaded).offset, {7}));
}

BOOST_AUTO_TEST_CASE(conversions_of_a_tensor_are_differentiable) {
    const Tensor x = tensor({2}, {1, 2});
    const auto f = [](const Tensor& t) { return sum(square(f32(cpu(deepcopy(to(f64(t), device())))))); };
    const Tensor slope = gradient(f, x)[x];
    BOOST_TEST(holds(slope, {2, 4}));
    BOOST_TEST((slope.dtype() == DType::float32 && slope.device() == Device::cpu()));
}

BOOST_AUTO_TEST_CASE(like_keeps_the_type_device_and_layout) {
    const Tensor x = channels_last(zeros({1, 2, 3}, on_device(DType::float64)));
    for (const Tensor& y : {zeros_like(x), ones_like(x), full_like(x, 2), rand_like(x), randn_like(x)}) {
        BOOST_TEST((y.shape() == x.shape() && y.dtype() == x.dtype() && y.device() == x.device()));
        BOOST_TEST(y.layout() == Layout::channels_last);
    }
    BOOST_TEST(holds(flatten(channels_last(values({1, 2, 2}, {1, 2, 3, 4}))), {1, 2, 3, 4}));
}

BOOST_AUTO_TEST_CASE(a_gpu_is_there_or_an_error_says_why_not) {
    if (gpu_available()) {
        BOOST_TEST(gpu(Dense({1, 1})).weight.device() == Device::cuda());
        BOOST_TEST(throws<DeviceError>([] { gpu(ones({1})) + ones({1}); }, "to(x, device)"));
    } else {
        BOOST_TEST(throws<DeviceError>([] { Device::cuda(); }, "Device::cuda: "));
        BOOST_TEST(throws<DeviceError>([] { gpu(ones({1})); }, "Device::cuda: "));
        BOOST_TEST(throws<DeviceError>([] { static_cast<void>(gpu(Dense({1, 1}))); }, "Device::cuda: "));
    }
}

BOOST_AUTO_TEST_CASE(training_mode_lasts_while_a_tape_records) {
    const Dropout drops_all(1);
    const Tensor x = values({}, {1});
    const auto under_a_tape = [&](const Layer& layer) {
        return withgradient([](const Layer& m, const Tensor& t) { return m(t); }, layer, x).value;
    };
    BOOST_TEST(holds(drops_all(x), {1}));
    BOOST_TEST(holds(under_a_tape(drops_all), {0}));
    const auto teacher = [&](const Tensor& t) { return ignore_derivatives([&] { return drops_all(t); }); };
    BOOST_TEST(holds(under_a_tape(stateless(teacher)), {1}));
    testmode(drops_all);
    BOOST_TEST(holds(under_a_tape(drops_all), {1}));
    trainmode(drops_all);
    BOOST_TEST(holds(drops_all(x), {0}));
    testmode(drops_all, false);
    BOOST_TEST(holds(stack({drops_all(x), under_a_tape(drops_all)}), {1, 0}));
}

BOOST_AUTO_TEST_CASE(a_custom_rule_is_differentiated_again) {
    const auto cube = [](const Tensor& t) {
        const Tensor result = ignore_derivatives([&] { return t * t * t; });
        return custom_gradient(result, {t}, [=](const Tensor& dy) { return Tensors{3 * dy * t * t}; });
    };
    const Tensor x = values({}, {2});
    BOOST_TEST(holds(gradient([&](const Tensor& t) { return gradient(cube, t)[t]; }, x)[x], {12}));
}

BOOST_AUTO_TEST_CASE(a_constructor_or_op_that_throws_draws_no_numbers) {
    BOOST_TEST(throws<ArgumentError>([] { randint(0, 300, {1}, {.dtype = DType::uint8}); }, "cannot hold"));
    BOOST_TEST(throws<ArgumentError>([] { randperm(300, {.dtype = DType::uint8}); }, "cannot hold"));
    BOOST_TEST(throws<ArgumentError>([] { BatchNorm(4, {.momentum = 2, .init = randn32}); }, "momentum"));
    BOOST_TEST(throws<ArgumentError>([] { GroupNorm(4, 3, {.init = randn32}); }, "groups"));
    BOOST_TEST(throws<ArgumentError>([] { ConvTranspose({1}, {1, 1}, {.outpad = 1}); }, "outpad"));
    BOOST_TEST(throws<ArgumentError>([] { Embedding({2, 2}, {.padding_idx = 2}); }, "padding_idx"));
    BOOST_TEST(throws<ArgumentError>([] { MultiHeadAttention(4); }, "nheads"));
    BOOST_TEST(throws<ArgumentError>([] { glorot_uniform({2}, {.gain = HUGE_VAL}); }, "gain"));
    BOOST_TEST(Rng().state().draws == 0U);
}

BOOST_AUTO_TEST_CASE(shapes_are_worked_out_in_test_mode_and_change_nothing) {
    const Chain model{BatchNorm(3), Dropout(0.5)};
    trainmode(model);
    // In training, a batch of one is an error.
    BOOST_TEST(outputsize(model, {1, 3}) == (Shape{1, 3}));
    BOOST_TEST(is_training(model[0].as<BatchNorm>().mode));
    BOOST_TEST(Rng().state().draws == 0U);
    const auto reads = [](const Tensor& x) { return x * sum(x).item<float>(); };
    BOOST_TEST(throws<ArgumentError>([&] { outputsize(reads, {2}); }, "no values"));
}

BOOST_AUTO_TEST_CASE(a_gradient_through_a_bare_shape_has_no_values) {
    const Tensor x = rand({4, 2}, on_device());
    const BatchNorm norm = to(BatchNorm(2), device());
    const Tensor bare = zeros({4, 2}, {.device = Device::shape_only()});
    const Gradients grads = gradient([&](const BatchNorm& m) { return sum(m(x) * bare); }, norm);
    BOOST_TEST(grads[norm.weight].device() == Device::shape_only());
    BOOST_TEST(throws<DeviceError>([&] { update(setup(Descent(), norm), norm, grads); }, "shape_only"));
}

BOOST_AUTO_TEST_SUITE_END()
