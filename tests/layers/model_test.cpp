// Chains, custom layers, conversions, printing and error messages.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/chain.hpp>
#include <fluxnn/conv.hpp>
#include <fluxnn/convert.hpp>
#include <fluxnn/gradient.hpp>
#include <fluxnn/inspect.hpp>
#include <fluxnn/internal/text.hpp>
#include <fluxnn/pool.hpp>
#include <fluxnn/reductions.hpp>
#include <fluxnn/resize.hpp>
#include <fluxnn/softmax.hpp>

#include "support/check.hpp"

BOOST_AUTO_TEST_SUITE(model_test)

using namespace fluxnn;
using namespace test;
using fluxnn::detail::text;

namespace {

struct Gated {
    Dense gate{{2, 2}, sigmoid};
    std::vector<Layer> steps{Dense({2, 3}), relu};
    Tensor gain = ones({1});
    Buffer count = zeros({1});
    Mode mode{};

    std::tuple<Tensor, Tensor> operator()(const Tensor& x) const { return {gain * steps[1](steps[0](x * gate(x))), x}; }
    FLUXNN_LAYER(Gated, gate, steps, gain, count, mode)
};

Chain convnet() {
    return {Conv({3, 3}, {1, 32}, relu, {.pad = SamePad()}),
            MaxPool({2, 2}),
            Conv({2, 3}, {32, 64}, relu, {.stride = 2, .pad = SamePad()}),
            flatten,
            Dense({3136, 10}),
            softmax};
}

}  // namespace

BOOST_AUTO_TEST_CASE(a_chain_is_indexed_sliced_and_named) {
    const Dense first(tensor({1, 2}, {1, 10}), tensor({1}, {100}));
    const Chain chain{named("first", first), named("twice", [](const Tensor& x) { return 2 * x; }),
                      named("rest", Chain{abs, sqrt})};
    const Tensor x = tensor({1, 2}, {8, 2});
    BOOST_TEST(holds(chain(x), {16}));
    BOOST_TEST(holds(chain.slice(0, -1)(x), {256}));
    BOOST_TEST(holds(chain.activations(x)[0], {128}));
    BOOST_TEST(chain["first"].as<Dense>().weight.id() == first.weight.id());
    BOOST_TEST(chain[-1].as<Chain>().size() == 2);
    BOOST_TEST(named_tensors(chain)[1].path == "first.bias");
    BOOST_TEST(Chain(std::vector<Layer>{chain}).size() == 3);
    BOOST_TEST(throws<ArgumentError>([&] { chain[0].as<Conv>(); }, "is a Dense"));
    BOOST_TEST(throws<ArgumentError>([&] { chain[3]; }, "no layer 3"));
    BOOST_TEST(throws<ArgumentError>([&] { Chain{named("a", relu), named("a", relu)}; }, "two layers"));
}

BOOST_AUTO_TEST_CASE(several_outputs_are_the_next_inputs) {
    const Chain chain{Gated(), [](const Tensor& a, const Tensor& b) { return cat({a, b}, 1); }};
    BOOST_TEST(chain(ones({4, 2})).shape() == (Shape{4, 5}));
    BOOST_TEST(outputsize(chain, {4, 2}) == (Shape{4, 5}));
    BOOST_TEST(chain.slice(0, 1).apply({ones({4, 2})}).size() == 2U);
    BOOST_TEST(named_tensors(chain)[2].path == "0.steps.0.weight");
    BOOST_TEST(trainables(chain).size() == 5U);
    BOOST_TEST(throws<ArgumentError>(
        [] {
            Chain{Gated(), relu}(ones({4, 2}));
        },
        "Chain[1] relu: this layer does not take 2 inputs"));
}

BOOST_AUTO_TEST_CASE(conversions_are_independent_and_keep_ties) {
    const Dense shared(tensor({1, 1}, {3}));
    const Chain tied = to(f64(Chain{shared, shared}), device());
    const std::vector<Tensor> parameters = trainables(tied);
    BOOST_TEST(parameters.size() == 1U);
    BOOST_TEST(parameters[0].dtype() == DType::float64);
    BOOST_TEST(holds(
        gradient([](const Chain& m) { return sum(m(values({1}, {1}, DType::float64))); }, tied)[parameters[0]], {6}));

    const Gated original;
    const Gated copy = deepcopy(original);
    copyto(copy.count, ones({1}));
    testmode(copy);
    BOOST_TEST(holds(original.count, {0}));
    BOOST_TEST((original.mode.get() == Mode::Setting::automatic && copy.mode.get() == Mode::Setting::test));
}

BOOST_AUTO_TEST_CASE(a_model_prints_as_its_constructors) {
    BOOST_TEST(text(convnet()) == R"(Chain{
  Conv({3, 3}, {1, 32}, relu, {.pad = 1}),  # 320 parameters
  MaxPool({2, 2}),
  Conv({2, 3}, {32, 64}, relu, {.stride = 2, .pad = {0, 1, 1, 1}}),  # 12_352 parameters
  flatten,
  Dense({3136, 10}),                    # 31_370 parameters
  softmax,
}                   # Total: 6 arrays, 44_042 parameters, 172.039 KiB.)");
    BOOST_TEST(text(Gated()) == R"(Gated{
  gate = Dense({2, 2}, sigmoid),        # 6 parameters
  steps = {
    Dense({2, 3}),                      # 9 parameters
    relu,
  },
  gain = float32(1),                    # 1 parameters
  count = float32(1),                   # 0 parameters, plus 1
}                   # Total: 5 trainable arrays, 16 parameters,
                    # plus 1 non-trainable, 1 parameters, 68 bytes.)");
    BOOST_TEST(text(Dense(zeros({1, 2}))) == "Dense({2, 1}, {.bias = false})  # 2 parameters  (all zero)");
    BOOST_TEST(DepthwiseConv({3}, {2, 4}, {.dilation = 2}).describe() == "DepthwiseConv({3}, {2, 4}, {.dilation = 2})");
    BOOST_TEST(CrossCor({3}, {2, 4}, tanh).describe() == "CrossCor({3}, {2, 4}, tanh)");
    BOOST_TEST(ConvTranspose({3}, {1, 2}, {.stride = 2, .pad = SamePad()}).describe() ==
               "ConvTranspose({3}, {1, 2}, {.stride = 2, .pad = 1, .outpad = 1})");
    BOOST_TEST(text(MeanPool({3}, {.stride = 1, .count_include_pad = false})) ==
               "MeanPool({3}, {.stride = 1, .count_include_pad = false})");
    BOOST_TEST(text(Pad({1, 2}, {.mode = PadMode::linear_ramp, .value = {0, 0.5}})) ==
               "Pad({1, 2}, {.mode = PadMode::linear_ramp, .value = {0, 0.5}})");
}

BOOST_AUTO_TEST_CASE(shapes_are_worked_out_without_memory) {
    const Chain model = convnet();
    const MemoryStats before = memory_stats();
    BOOST_TEST(outputsize(model, {1'000'000'000, 1, 28, 28}) == (Shape{1'000'000'000, 10}));
    BOOST_TEST(memory_stats().system_allocations == before.system_allocations);
    std::ostringstream out;
    summary(out, Chain{Dense({5, 2}), Gated()}, {7, 5});
    BOOST_TEST(
        mentions(out.str(), "layer                               # output shape      parameters  non-trainable\n"));
    BOOST_TEST(mentions(out.str(), "  Dense({5, 2}),                    # (7, 2)                    12\n"));
    BOOST_TEST(mentions(out.str(), "    gate = Dense({2, 2}, sigmoid),  # (7, 2)                     6\n"));
    BOOST_TEST(mentions(out.str(), "# (7, 3) (7, 2)\n"));
}

BOOST_AUTO_TEST_CASE(an_error_names_the_layer_and_the_remedy) {
    const Chain model{relu, relu, Conv({3, 3}, {32, 64}, relu, {.pad = 1})};
    BOOST_TEST(throws<ShapeError>(
        [&] {
            model(zeros({128, 14, 14, 32}));
        },
        "Chain[2] Conv({3, 3}, {32, 64}, relu, {.pad = 1}): expected 32 channels on axis 1 of (N, C, H, W), got shape "
        "(128, 14, 14, 32). For N, H, W, C data use permutedims(x, {0, 3, 1, 2})."));
    BOOST_TEST(throws<ShapeError>([&] { model(zeros({32, 4, 4})); }, "expected 4 axes"));
    BOOST_TEST(throws<ArgumentError>([&] { model(f64(zeros({1, 32, 4, 4}))); }, "cannot mix float64 and float32"));
    BOOST_TEST(throws<ShapeError>([] { Conv({5}, {1, 1})(zeros({1, 1, 4})); }, "the kernel spans 5 elements"));
    BOOST_TEST(throws<ShapeError>([] { Dense({8, 1})(zeros({1, 2, 4})); }, "Put flatten before it"));
}

BOOST_AUTO_TEST_CASE(an_empty_batch_gives_an_empty_result_and_zero_gradients) {
    const Chain model = to(convnet(), device());
    const Tensor x = zeros({0, 1, 28, 28}, on_device());
    BOOST_TEST(model(x).shape() == (Shape{0, 10}));
    const Gradients grads = gradient([&](const Chain& m) { return sum(m(x)); }, model);
    for (const Tensor& parameter : trainables(model)) {
        BOOST_TEST(close(grads[parameter], zeros_like(parameter), 0));
    }
}

// Worked out on paper from the definitions of PyTorch's interpolate, pixel_shuffle and lp_pool1d.
BOOST_AUTO_TEST_CASE(resampling_and_global_pools) {
    const Tensor line = values({1, 1, 3}, {0, 6, 18});
    BOOST_TEST(holds(Upsample({.size = 5})(line), {0, 0, 6, 6, 18}));
    BOOST_TEST(holds(Upsample(UpsampleMode::linear, {.size = 5})(line), {0, 3, 6, 12, 18}));
    BOOST_TEST(
        holds(Upsample(UpsampleMode::linear, {.scale = 2, .align_corners = false})(line), {0, 1.5, 4.5, 9, 15, 18}));
    const Tensor image = values({1, 1, 2, 2}, {0, 2, 4, 6});
    BOOST_TEST(holds(Upsample(UpsampleMode::bilinear, {.scale = 1.5})(image), {0, 1, 2, 2, 3, 4, 4, 5, 6}));
    BOOST_TEST(holds(gradient(
                         [](const Tensor& x) {
                             return sum(Upsample({.scale = {1, 3}})(x));
                         },
                         image)[image],
                     {3, 3, 3, 3}));
    BOOST_TEST(holds(PixelShuffle(2)(channels_last(values({1, 4, 1, 2}, {0, 1, 2, 3, 4, 5, 6, 7}))),
                     {0, 2, 1, 3, 4, 6, 5, 7}));
    BOOST_TEST(close(GlobalMeanPool()(image), values({1, 1, 1, 1}, {3})));
    BOOST_TEST(close(GlobalMaxPool()(line), values({1, 1, 1}, {18})));
    const Tensor pairs = values({1, 1, 4}, {3, -4, 0, 0});
    BOOST_TEST(holds(LPPool({2}, 2)(pairs), {5, 0}));
    BOOST_TEST(
        holds(gradient([](const Tensor& x) { return sum(LPPool({2}, 2)(x)); }, pairs)[pairs], {0.6, -0.8, 0, 0}));
}

BOOST_AUTO_TEST_CASE(lppool_sums_only_the_real_cells_of_a_window_that_is_cut_short) {
    const Tensor line = values({1, 1, 3}, {3, 4, 12});
    const LPPool pairs({2}, 2, {.ceil_mode = true});
    BOOST_TEST(holds(pairs(line), {5, 12}));
    BOOST_TEST(holds(gradient([&](const Tensor& x) { return sum(pairs(x)); }, line)[line], {0.6, 0.8, 1}));
    BOOST_TEST(holds(LPPool({3}, 1, {.stride = 2, .pad = {1, 0}, .ceil_mode = true})(line), {7, 16}));
    BOOST_TEST(holds(
        LPPool({2}, 1, {.stride = 3, .dilation = 2, .ceil_mode = true})(values({1, 1, 5}, {1, 2, 4, 8, 16})), {5, 8}));
    BOOST_TEST(holds(LPPool({1}, 1, {.stride = 3, .ceil_mode = true})(line), {3}));
    BOOST_TEST(holds(LPPool({2, 2}, 1, {.ceil_mode = true})(ones({1, 1, 3, 3}, on_device())), {4, 2, 2, 1}));
}

BOOST_AUTO_TEST_SUITE_END()
